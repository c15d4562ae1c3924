"""Read a protocol's stages. `_StageReader.stage` is the outline, and its parts follow in that order."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from luckproof.designs.design_schema import CALL_KEYS, MAX_CELL_ROUNDS, MAX_CELLS
from luckproof.designs.drawing import Draw
from luckproof.designs.measures import Measure, with_shares
from luckproof.designs.stages import DeclaredStage, Source, Use, place_of
from luckproof.designs.steps import ROUND, STATE, Step
from luckproof.designs.wording import Entry, Wording, require_free_name
from luckproof.designs.worlds import Factors, combinations
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json
from luckproof.protocol.templates import Expression
from luckproof.protocol.validation import did_you_mean, require_known

_RULES_AND_TABLES = (
    "all freeze freeze_files stamp tables fit report confirmatory pilot rehearsal power publish "
    "worlds replies estimates robustness registered_estimates registered_robustness"
)


def read_stages(wording: Wording) -> list[DeclaredStage]:
    stages: dict[str, DeclaredStage] = {}
    for entry in wording.keys["stages"]:
        name = entry.get("name")
        if name.lower() in (*_RULES_AND_TABLES.split(), *wording.language.later_tables):
            cause = f"`{name}` is one of luckproof's own rules or tables."
            raise entry["name"].error(cause, "Choose another name.")
        require_free_name(name.lower(), [other.lower() for other in stages], entry["name"].where)
        stages[name] = _StageReader(entry, stages).stage()
    return list(stages.values())


class _StageReader:
    def __init__(self, entry: Entry, earlier: Mapping[str, DeclaredStage]) -> None:
        self.entry, self.earlier, self.wording = entry, earlier, entry.wording
        self.factors, self.dealt = entry.wording.factors, entry.wording.worlds.dealt
        # The state may stand in for a factor that `cross` leaves out, so that a loop can share texts.
        varied = [*entry.get("cross", self.factors), *self.dealt]
        kept = [name for name in self.factors if name in varied or name not in entry[STATE]]
        self.crossable = [name for name in kept if name not in self.dealt]
        self.names = [*kept, *self.wording.texts]
        """The names that are taken in the stage."""
        self.round = [ROUND] if "rounds" in entry else []
        """`round` in a list if the stage is a loop, and else an empty list."""

    def stage(self) -> DeclaredStage:
        entry = self.entry
        self._require_call_keys_in_one_place()
        self._take_names_of_the_loop()

        # What is known before the first round.
        uses = [self._use(name, given) for name, given in entry["uses"].items()]
        draws = self._draws()
        offered = ["world", *self.factors, *entry.get("uses")]
        for name, given in entry[STATE].items():
            given.take_name(name, self.names)
        state = entry[STATE].expressions(offered + _drawn_once(draws))

        # What each round asks, and what is made of its answers.
        offered += [*draws, *state, *self.round]
        judge, factor = _answerer(entry["by"])
        steps = self._steps(offered, factor)
        answers = [name for step in steps for name in step.answers]
        until = entry["until"].optional_expression(offered + answers)
        measures = self._measures(steps, draws, offered)
        sources = [*uses, *self._continued_stages(steps)]

        # The cells come last, since by default a stage crosses the factors that all of the above use.
        where = entry["where"].optional_expression(self.crossable)
        expressions: list[Expression | None] = [pick for use in uses for pick in use.picks]
        expressions += [draw.expression for draw in draws.values()]
        expressions += [one for measure in measures.values() for one in (measure.expression, measure.when)]
        expressions += [*state.values(), until, where]
        factors = self._crossed(self._needed_factors(expressions, draws, steps, sources))
        stage = DeclaredStage(
            name=entry.get("name"),
            factors=factors,
            dealt=self.dealt,
            cells=self._cells(factors, where),
            samples=entry.get("samples") or max((source.stage.samples for source in sources), default=1),
            by=judge,
            uses=uses,
            sources=sources,
            draws=draws,
            rounds=entry.get("rounds"),
            until=until,
            state=state,
            steps=steps,
            measures=measures,
        )

        # What can be checked only on the whole.
        if "by" in entry and not sources:
            way_out = "Name an earlier answer under `uses`."
            raise entry["by"].error("a judge needs something to judge.", way_out)
        for source in sources:
            self._require_earlier_cells(source, stage.cells)
        for step in steps:
            self._link(step, stage)
            _require_tool_turns_after_calls(step)
        self._require_distinct_columns(stage)
        return stage

    def _require_call_keys_in_one_place(self) -> None:
        """Checks that the keys of a call stand in the stage, or else in each of its steps."""
        entry = self.entry
        if "steps" in entry:
            for key, schema in CALL_KEYS.items():
                if entry.get(key) != schema.get("default"):
                    raise entry[key].error("the stage has `steps`.", "Move this key into one of them.")
        elif "plan" in self.wording.keys and "answers" not in entry and "command" not in entry:
            # Without a plan, a pilot only shows the replies.
            has_call = "messages" in entry or "function" in entry
            raise entry["answers" if has_call else "messages"].error("missing.", "Add it.")

    def _take_names_of_the_loop(self) -> None:
        entry = self.entry
        if "until" in entry and "rounds" not in entry:
            raise entry["until"].error("it might never be true, so the loop needs a limit.", "Add `rounds`.")
        for name, key in ((ROUND, "rounds"), (STATE, STATE)):
            if entry.get(key):
                if name in self.factors or name in self.wording.texts:
                    raise entry[key].error(f"this needs the name `{name}`.", "Rename that factor or text.")
                self.names.append(name)

    def _use(self, name: str, entry: Entry) -> Use:
        entry.take_name(name, self.names)
        source, _, answer = entry.get("from").partition(".")
        if source not in self.earlier:
            is_later = any(stage.get("name") == source for stage in self.wording.keys["stages"])
            hint = "Move that stage above this one." if is_later else did_you_mean(source, self.earlier)
            raise entry["from"].error(f"`{source}` is no earlier stage.", f"Write STAGE.ANSWER. {hint}")
        stage = self.earlier[source]
        known = [*stage.answers, *stage.measures, *stage.draws, *stage.state]
        require_known(answer, known, f"the stage `{source}` has no answer `{answer}`.", entry["from"].where)
        stage.used_later.add(answer)
        at = {}
        for factor, pick in entry["at"].items():
            require_known(factor, stage.factors, f"`{source}` does not cross `{factor}`.", pick.where)
            if pick.value in stage.factors[factor] and pick.value not in self.factors:
                pick = replace(pick, value=repr(pick.value))  # A level, and no expression.
            at[factor] = pick.expression(self.factors)
        return Use(name, stage, entry, at, entry["when"].optional_expression(self.factors), answer)

    def _draws(self) -> dict[str, Draw]:
        draws: dict[str, Draw] = {}
        for name, entry in self.entry["draws"].items():
            entry.take_name(name, self.names)
            known = [*self.factors, *self.round]
            for factor in entry.get("per"):
                require_known(factor, known, f"`{factor}` is no factor.", entry["per"].where)
            earlier = [*draws, ROUND] if ROUND in entry["per"] else _drawn_once(draws)
            draws[name] = Draw(name, entry, ["world", *self.factors, *earlier])
        return draws

    def _steps(self, offered: list[str], by_factor: str | None) -> list[Step]:
        """Reads the steps. A stage without any is its own single step. `by_factor` is the stage's."""
        steps: list[Step] = []
        for entry in list(self.entry["steps"]) or [self.entry]:
            answerer: tuple[str | None, str | None] = None, by_factor
            if entry is not self.entry:
                require_free_name(entry.get("name"), [step.name for step in steps], entry["name"].where)
                if "by" in entry:
                    answerer = _answerer(entry["by"])
            step = Step(entry, offered, self.names, self.entry.get(STATE))
            step.by, step.by_factor = answerer
            steps.append(step)
            offered = [*offered, *step.answers]
        return steps

    def _measures(self, steps: list[Step], draws: dict[str, Draw], offered: list[str]) -> dict[str, Measure]:
        answers = {name: answer for step in steps for name, answer in step.answers.items()}
        drawn = {name: draw.levels for name, draw in draws.items() if draw.levels}
        skippable = {name for step in steps if step.when for name in step.answers}
        measures = {}
        for name, entry in with_shares(self.entry["measures"], answers):
            measure = measures[name] = Measure(name, entry, answers, offered, drawn)
            if measure.at_end and "rounds" not in self.entry:
                raise entry["at"].error("only a stage with `rounds` has an end.", "Remove this.")
            if any(name in stage.measures for stage in self.earlier.values()):
                raise entry.error("an earlier stage has a measure of this name.", "Rename one.")
            # An answer, or a part of the state, may be its own measure.
            is_its_own = measure.text.strip() == name and name in (*answers, *self.entry.get(STATE))
            if not is_its_own:
                self.entry["measures"][name].take_name(name, self.names)
            may_be_past_the_end = "until" in self.entry and not measure.at_end
            if measure.when or measure.answers & skippable or may_be_past_the_end:
                measure.applies = f"{name}_applies"
        return measures

    def _continued_stages(self, steps: Sequence[Step]) -> list[Source]:
        """The earlier stages that a step continues. A step of the same name hides a stage."""
        names = {step.continues for step in steps} - {step.name for step in steps}
        entry = self.entry["continues"]
        return [Source(name, stage, entry, {}, None) for name, stage in self.earlier.items() if name in names]

    def _needed_factors(
        self,
        expressions: list[Expression | None],
        draws: dict[str, Draw],
        steps: list[Step],
        sources: list[Source],
    ) -> dict[str, str]:
        """Each factor whose level the stage needs, with a place that needs it."""
        variables = self.wording.variables_of(expressions)
        for step in steps:
            variables |= step.steering | step.shown
        needed = {name: variables[name].place_of(name) for name in self.crossable if name in variables}
        for draw in draws.values():
            needed |= {name: draw.entry.where for name in draw.per if name in self.crossable}
        needed |= {step.by_factor: self.entry.where for step in steps if step.by_factor}
        for source in sources:
            needed |= {name: source.entry.where for name in source.stage.factors if name not in source.at}
        return needed

    def _crossed(self, needed: Mapping[str, str]) -> Factors:
        """The factors that `cross` names, or else those that are needed."""
        entry = self.entry["cross"]
        cross = self.entry.get("cross", [name for name in self.factors if name in needed])
        for name in cross:
            require_known(name, self.factors, f"`{name}` is no factor.", entry.where)
            if name not in self.crossable:
                cause = f"`{name}` is dealt out between worlds, so no world has both levels."
                raise entry.error(cause, "Remove it here.")
        for name, where in needed.items():
            if name not in cross:
                stage = self.entry.get("name")
                cause = f"it needs a level of `{name}`, which the stage `{stage}` does not cross."
                raise InputError(cause, where, "Add it to `cross`, or in `uses` pick a level with `at`.")
        return {name: self.factors[name] for name in cross}

    def _cells(self, factors: Factors, where: Expression | None) -> dict[str, Json]:
        entry, size = self.entry, math.prod(map(len, factors.values()))
        if size > MAX_CELLS:
            raise entry["cross"].error(f"{size:,} cells are over the limit of {MAX_CELLS:,} a stage.")
        size *= entry.get("rounds", 1)
        if size > MAX_CELL_ROUNDS:
            cause = f"cells times rounds are {size:,}, and the limit is {MAX_CELL_ROUNDS:,}."
            raise entry["rounds"].error(cause)
        cells = {place_of(cell, factors): cell for cell in combinations(factors) if not where or where(cell)}
        if not cells:
            raise entry["where"].error("it leaves out every cell.")
        return cells

    def _require_earlier_cells(self, source: Source, cells: Mapping[str, Json]) -> None:
        """Checks that every cell that this stage takes from an earlier one is run there."""
        picking = self.wording.variables_of(source.picks)
        hands = combinations({name: levels for name, levels in self.dealt.items() if name in picking})
        if len(cells) * len(hands) > 10 * MAX_CELLS:
            raise source.entry.error("it depends on too many dealt levels.")
        for (place, cell), hand in itertools.product(cells.items(), hands):
            wanted = source.place(cell | hand)
            if wanted is not None and wanted not in source.stage.cells:
                cause = f"the cell {place} would use {source.stage.name} at {wanted}, which is not run."
                way_out = "Correct `at`, or leave that cell out with `when` or `where`."
                raise source.entry.error(cause, way_out)

    def _link(self, step: Step, stage: DeclaredStage) -> None:
        """Finds the step that this one continues, and checks that it can."""
        if not (name := step.continues):
            return
        entry, steps = step.entry["continues"], {other.name: other for other in stage.steps}
        cause = f"`{name}` is no earlier stage, and no step of this one."
        require_known(name, [*self.earlier, *steps], cause, entry.where)
        its_stage = stage if name in steps else self.earlier[name]
        before = steps[name] if name in steps else its_stage.steps[-1]
        if bool(before.command) != bool(step.command):
            cause = "a `command` goes on from a home, and any other call from a conversation."
            raise entry.error(cause, f"Quote the answer of `{name}` in a template instead.")
        if name in steps and not stage.rounds and stage.steps.index(before) >= stage.steps.index(step):
            raise entry.error("without `rounds`, only an earlier step or stage can be continued.")
        if (before.by_factor or before.by or its_stage.by) != (step.by_factor or step.by or stage.by):
            cause = f"another endpoint answers `{name}`, and a conversation stays with one."
            raise entry.error(cause, "Quote its answer in a template instead.")
        if not before.writes:
            raise entry.error(f"`{name}` only scores texts, so it has no reply to go on from.")
        step.follows, before.is_continued = before, True
        has_fallback = any(one.source == "tool_call" and one.if_missing for one in before.answers.values())
        step.may_follow_no_call = has_fallback and self.wording.language.goes_on_without_a_call

    def _require_distinct_columns(self, stage: DeclaredStage) -> None:
        """Refuses a clash among the columns that are named after a step, a measure or a factor."""
        added = [f"{part}_call" for part in stage.parts]
        added += [measure.applies for measure in stage.measures.values() if measure.applies]
        added += stage.own_columns.values()
        for name in added:
            if name in self.names or added.count(name) > 1:
                cause = f"two columns of its table would be named `{name}`."
                raise self.entry.error(cause, "Rename one of them.")


def _drawn_once(draws: Mapping[str, Draw]) -> list[str]:
    return [name for name, draw in draws.items() if ROUND not in draw.per]


def _answerer(entry: Entry) -> tuple[str | None, str | None]:
    """What `by` names: an endpoint, or else a factor whose levels are endpoints."""
    by, wording = entry.value, entry.wording
    ids = [endpoint.id for endpoint in wording.protocol.endpoints]
    if by is None or by in ids:
        return by, None
    require_known(by, [*ids, *wording.factors], f"`{by}` is no endpoint.", entry.where)
    if by in wording.worlds.dealt:
        raise entry.error(f"`{by}` is dealt out between worlds.", "Remove it from `worlds.deal`.")
    factor = wording.keys["factors"][by]
    for text in map(level, wording.factors[by]):
        if text not in ids:
            rule = f"`by: {by}` sends each cell to the endpoint that its level names"
            way_out = f"{did_you_mean(text, ids)} For the whole panel, write `{by}: $endpoint`."
            raise factor.error(f"{rule}, and `{text}` is no endpoint.", way_out)
    if len(wording.factors[by]) < 2:
        cause = f"`by: {by}` needs two endpoints or more to choose from."
        raise factor.error(cause, "Add one, or give its id in `by`.")
    return None, by


def _require_tool_turns_after_calls(step: Step) -> None:
    entry = step.entry["messages"]
    roles = [role for role, _ in step.messages if role != "system"]
    follows_tools = step.follows and step.follows.tools.templates and not step.command
    not_results = roles[1:] if follows_tools else roles  # Only the first turn after a call is its result.
    if "tool" in not_results:
        way_out = "Put it first, once, and let `continues` name a stage or step that offers `tools`."
        raise entry.error("a `tool` turn is the result of the call just made.", way_out)
    if follows_tools and roles[:1] != ["tool"]:
        cause = f"`{step.continues}` offers tools, and providers want a result for each call."
        raise entry.error(cause, "Begin with a `tool` turn.")
    if follows_tools and step.scores:
        raise step.entry["answers"].error("a text cannot be scored in a conversation with tools.")
