"""The registration in words: one Markdown page, fit to paste into OSF's preregistration form."""

import asyncio
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from luckproof.analysis.plan.plan_text import describe_plan, listed
from luckproof.analysis.plan.terms import ROUND, Cell, Contrast, Measure, Plan
from luckproof.pipeline.describing.reply_text import joined, request_parts
from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.protocols import Endpoint
from luckproof.records.registration.bitcoin import CONFIRMATIONS
from luckproof.records.registration.deposits import required_server
from luckproof.records.registration.gate import FIXED_WORLDS
from luckproof.records.registration.manifest import OtherRun, PowerAnalysis
from luckproof.report.changes import replication_sentence
from luckproof.report.numbers import counted
from luckproof.report.paper import describe_models, parameters_text, plain, web_markdown

_APART = ("Decision rules", "Missing data")
_BLINDING = (
    "No blinding is involved in this study. A model sees only what its prompts hold, and the frozen plan "
    "decides the analysis."
)
_RETRIES = (
    "A call is sent again only after a fault on the way, such as a timeout, as often as the run's settings "
    "allow. A reply is recorded once, and never asked for again."
)
# A factor that is dealt out between worlds has only one of its levels in each.
_MOST_WORLDS = 256
_MOST_NUMBERS = 8
_INTRODUCTION = (
    "These come from an example seed. Where a prompt holds a model's earlier reply, a placeholder stands "
    "for it. The cells of the confirmatory contrasts come first, and then enough other prompts to show "
    "every level of every factor."
)


def registration_document(run: Experiment, extras: Json) -> str:
    """The registration as a document, under the headings of the OSF Preregistration form, version 3.

    Vaccaro's template for experiments with AI agents (arXiv 2606.11217) adds the models with their decoding,
    retries, pilots and verbatim prompts.
    """
    pool = [e for e in run.protocol.subjects if e.kind != "simulated"] or run.protocol.subjects
    plan = _as_text(describe_plan(run.plan) | describe_models(run.plan, len(pool) > 1))
    design, panel = _as_text(run.describe()), _panel(run, extras.get("weights") or {})
    form = {
        "Study Information": {"Description": plan.pop("Question"), "Hypotheses": plan.pop("Hypotheses")},
        "Design Plan": {
            "Study type": "Experiment. Its subjects are the models under Data collection procedures.",
            "Blinding": _BLINDING,
            "Study design": _headed({name: text for name, text in design.items() if name != "Parsing"}),
            "Randomization": _randomization(run),
        },
        "Sampling Plan": {
            "Existing Data": "Registration prior to creation of data.",
            "Explanation of existing data": _earlier_runs(extras, run.protocol.keys.get("replicates")),
            "Data collection procedures": _headed(
                {"Models and decoding": f"\n\n{panel}", "Retries": _RETRIES}
            ),
            "Sample size": _sample_size(run),
            "Sample size rationale": _power(extras.get("power")),
            "Stopping rule": "The number is fixed, and the run does not stop early on a result.",
        },
        "Variables": {
            "Manipulated variables": _manipulated(run.plan),
            "Measured variables": "\n\n".join(filter(None, [_measured(run.plan), design.get("Parsing")])),
            "Indices": "Each contrast is a weighted sum of a measure's cell means, as under Hypotheses.",
        },
        "Analysis Plan": {
            "Statistical models": _headed({name: text for name, text in plan.items() if name not in _APART}),
            "Transformations": "None, beyond the measures' definitions and any model's coding.",
            "Inference criteria": plan["Decision rules"],
            "Data exclusion": "No answer is excluded as an outlier. One that cannot be read is missing.",
            "Missing data": plan["Missing data"],
            "Exploratory analysis": "Cell means, descriptive contrasts and subgroups by `by` get no verdict.",
        },
        "Other": {
            "Timestamp": _timestamp(run, extras.get("beacon_height")),
            "Frozen files": "\n".join(f"- {_code(path)}" for path in sorted(run.materials.used)),
        },
    }
    protocol = run.protocol
    authors = f" Authors: {web_markdown(', '.join(protocol.authors))}." if protocol.authors else ""
    parts = [
        f"# {web_markdown(protocol.title)}\n\nThis is the registration of protocol `{protocol.name}`."
        f"{authors} It is generated from the frozen files listed under Other, which have the last word."
    ]
    for page, answers in form.items():
        parts += [f"## {page}", *(f"### {question}\n\n{answer}" for question, answer in answers.items())]
    return "\n\n".join([*parts, "## Example prompts", example_prompts(run)]) + "\n"


def _headed(paragraphs: Mapping[str, str]) -> str:
    return "\n\n".join(f"**{web_markdown(name)}.** {text}" for name, text in paragraphs.items())


def _randomization(run: Experiment) -> str:
    dealt = dict.fromkeys(factor for measure in run.plan.measures for factor in measure.uncrossed)
    text = "A crossed factor needs none, since every world is tried at each of its levels."
    return f"{text} The seed assigns {web_markdown(', '.join(dealt))}." if dealt else text


def _manipulated(plan: Plan) -> str:
    levels: dict[str, dict[str, None]] = {}
    for measure in plan.measures:
        for factor, values in measure.levels.items():
            levels.setdefault(factor, {}).update(dict.fromkeys(values))
    lines = (f"- {web_markdown(f'{factor}: {listed(list(values))}')}" for factor, values in levels.items())
    return "\n".join(lines) or "None."


def _measured(plan: Plan) -> str:
    return "\n".join(
        f"- {web_markdown(f'{measure.name}: “{measure.label}”, in {measure.table}')}"
        + (f", from {measure.least:g} to {measure.most:g}" if measure.has_range else "")
        for measure in plan.measures
    )


def _as_text(sections: Mapping[str, str]) -> dict[str, str]:
    """The sections with their markup escaped, since they quote the authors' question, labels and columns."""
    return {name: "\n\n".join(map(web_markdown, text.split("\n\n"))) for name, text in sections.items()}


def _code(text: str) -> str:
    return f"`{text}`" if text.isprintable() and not {"`", "<"} & set(text) else web_markdown(text)


def _panel(run: Experiment, weights: Mapping[str, Any]) -> str:
    rows = ["| Endpoint | Model | Worlds | Parameters |", "|---|---|---|---|"]
    judges = {judge for stage in run.design.stages for ids in stage.judged_by.values() for judge in ids}
    for endpoint in run.protocol.endpoints:
        model = _code(endpoint.model) + (" (simulated control)" if endpoint.kind == "simulated" else "")
        if endpoint.only_judges:
            model += " (only a judge)" if endpoint.id in judges else " (only answers for the others)"
        if endpoint.id in weights:
            model += f", weights {plain(weights[endpoint.id])}"
        parameters = web_markdown(_parameters(endpoint)).replace("\\|", "|")
        cells = (endpoint.id, model, str(len(run.design.worlds_of(endpoint))), parameters)
        rows.append(f"| {' | '.join(' '.join(cell.replace('|', '&#124;').split()) for cell in cells)} |")
    if weights:
        rows += ["", "Where a local model's chat template writes the date, it gets this registration's."]
    return "\n".join(rows)


def _parameters(endpoint: Endpoint) -> str:
    parts = [parameters_text(endpoint.params, endpoint.stage_params)]
    if endpoint.restrict_answer:
        parts.append("the answer is restricted to the allowed choices")
    if endpoint.keep_cut_off:
        parts.append("a reply that is cut off is used as it stands")
    return "; ".join(parts)


def _sample_size(run: Experiment) -> str:
    per_world = ", ".join(
        f"{'up to ' if stage.calls_in else ''}{stage.calls_per_world} for {stage.name}"
        for stage in run.design.stages
    )
    total = sum(map(run.planned_calls, run.protocol.endpoints))
    return (
        f"Each endpoint takes the number of worlds shown under Data collection procedures. "
        f"Calls per world and endpoint: {per_world}. "
        f"That is at most {total:,} calls in all."
    )


def _power(power: PowerAnalysis | None) -> str:
    if not power:
        return "No power analysis was found in the study folder."
    files = "these very files" if power["on_these_files"] else "an earlier state of these files"
    quoted = "\n>\n".join(f"> {web_markdown(line)}" for line in power["lines"])
    return f"The size rests on the last power analysis, made on {files}:\n\n{quoted}"


def _timestamp(run: Experiment, beacon: int | None) -> str:
    policy = run.protocol.timestamp
    text = {
        "bitcoin": "No call is made until the manifest's OpenTimestamps proof checks against a block header.",
        "calendar": "No call is made until OpenTimestamps calendars have accepted the manifest's hash.",
        "none": "A timestamp is tried but not required: calls may be made without one.",
    }[policy.require]
    if beacon is not None:
        text += (
            f" The proof must be in a block at or below {beacon}. The worlds' seed is derived from the "
            f"manifest's hash and that of block {beacon}, once {CONFIRMATIONS} more blocks follow it. "
        )
        seeded = run.design.seeded_worlds
        text += "So no prompt can be known before the registration is fixed." if seeded else FIXED_WORLDS
    if server := required_server(policy):
        text += f" No call is made before this registration is published on {server}."
    if policy.test_chain:
        text += " The protocol allows a test chain, so its blocks prove nothing about time."
    return text


def _earlier_runs(extras: Json, cited: Json | None) -> str:
    pilots = "\n".join(f"- {_mention(pilot)}" for pilot in extras.get("pilots", []))
    text = f"Pilots in the study folder:\n\n{pilots}" if pilots else "The study folder holds no pilot."
    if follows := extras.get("follows"):
        text += f"\n\nThis protocol follows the registration {_mention(follows)}."
    named = {run["manifest"] for run in [*extras.get("pilots", []), *([follows] if follows else [])]}
    others = [run for run in extras.get("other_runs", []) if run["manifest"] not in named]
    if related := [f"- {_mention(run)}" for run in others if "created" in run]:
        text += "\n\nThe study folder also knows of these runs:\n\n" + "\n".join(related)
    if unrelated := len(others) - len(related):
        text += f"\n\nThe study folder knows of {counted(unrelated, 'run')} of other studies."
    if cited:
        text += f"\n\n{web_markdown(replication_sentence(cited))}"
    return text


def _mention(run: OtherRun) -> str:
    when = f"of {run['created'][:10]}, with {run['replies']:,} replies"
    if "name" not in run:
        return f"A {run['mode']} run of the same contrasts and models under another name, {when}"
    return f"`{run['name']}` {when} (manifest {run['manifest']})"


def example_prompts(experiment: Experiment) -> str:
    """The prompts of the confirmatory cells, and one of every other kind."""
    played = _Played(experiment)
    shown: dict[Key, list[str]] = {}
    parts, lacking = [_INTRODUCTION], []
    for contrast in experiment.plan.headline:
        cells = _without_earlier_rounds(contrast.cells)
        if len(cells) < len(contrast.cells):
            parts.append(f"`{contrast.name}` spans a long run of numbers. The highest stands for them all.")
        for cell, kind in _places(contrast, cells):
            levels = [*cell, *(f"{column} {value}" for column, value in kind.items())]
            name = f"{web_markdown('/'.join(levels)) or '(the only one)'} of `{contrast.name}`"
            if key := played.call_of(contrast.measure, cell, kind):
                shown.setdefault(key, []).append(name)
            else:
                lacking.append(name)
    if lacking:
        parts.append(f"These cells are not the reply to a single prompt: {'; '.join(lacking)}.")
    seen, others = {found for key in shown for found in played.levels_of(key)}, []
    for key in played.first_calls:  # Enough further ones to show every level of every factor once.
        if new := played.levels_of(key) - seen:
            seen |= new
            others.append(key)
    for key in [*shown, *others]:
        text = joined(request_parts(played.asked[key].as_json()))
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
        where = f"The cell {'; '.join(shown[key])}.\n\n" if key in shown else ""
        dealt = "".join(f", {factor} {at}" for factor, at in played.dealt_to(key))
        title = f"{key.stage}: {web_markdown(key.place + dealt)}"
        parts.append(f"### {title}\n\n{where}{fence}text\n{text}\n{fence}")
    return "\n\n".join(parts)


class _Played:
    """A design played with made-up replies, in no more worlds than it takes to meet the cells wanted."""

    def __init__(self, experiment: Experiment) -> None:
        self._design, panel = experiment.design, experiment.protocol.endpoints
        # One endpoint stands for all that are asked alike.
        alike = {(e.sees_tokens, e.only_judges and e.id): e for e in reversed(panel)}
        judges = {stage.by for stage in self._design.stages}
        self._endpoints = [e for e in panel if e in alike.values() or e.id in judges]
        self._worlds = {e.id: set(self._design.worlds_of(e)) for e in self._endpoints}
        self._unplayed = sorted(set().union(*self._worlds.values()))[:_MOST_WORLDS]
        kinds = (table for table in self._design.fixed_tables if table.name == experiment.plan.subgroups)
        self._kinds = [row for table in kinds for row in table.rows()]
        self.asked: dict[Key, Request] = {}
        self._rows: dict[str, list[Json]] = {stage.name: [] for stage in self._design.stages}
        self._stages = {stage.name: stage for stage in self._design.stages}
        self._of_world = {row["world"]: row for row in self._kinds}
        dealt = {factor for stage in self._design.stages for factor in stage.dealt}
        unseen = {(factor, level(row[factor])) for factor in dealt for row in self._kinds}
        while self._unplayed and (unseen or not self.asked):
            row = self._of_world.get(self._play_next(), {})
            unseen -= {(factor, level(row[factor])) for factor in dealt}
        order = list(self._stages)
        self.first_calls = sorted(self.asked, key=lambda key: (order.index(key.stage), key.world, key.place))
        """The calls of as many worlds as it takes to meet each dealt level."""

    def dealt_to(self, key: Key) -> list[tuple[str, str]]:
        return [(name, level(self._of_world[key.world][name])) for name in self._stages[key.stage].dealt]

    def levels_of(self, key: Key) -> set[tuple[str, object, str]]:
        """The levels in a call's place. An unnamed number counts rounds, and later ones are alike."""
        parts = key.place.split("/")
        if names := self._stages[key.stage].place_names:
            named = zip(names, parts, strict=False)
            parts = ["" if name in ("endpoint", "sample") else part for name, part in named]
            if ROUND in names:
                parts[names.index(ROUND)] = str(parts[names.index(ROUND)] == "1")
        else:
            parts = [str(min(int(part), 2)) if part.isdecimal() else part for part in parts]
        return {(key.stage, factor, at) for factor, at in (*enumerate(parts), *self.dealt_to(key))}

    def call_of(self, measure: Measure, cell: Cell, kind: Mapping[str, str]) -> Key | None:
        drawn = {name: value for name, value in kind.items() if name in measure.drawn}
        kind = {name: value for name, value in kind.items() if name not in drawn}
        fitting = [row for row in self._kinds if all(level(row[c]) == value for c, value in kind.items())]
        units = {row[measure.unit] for row in fitting} if kind else None
        rows, start = self._rows.get(measure.table, []), 0
        while not rows or "call" in rows[0]:
            for row in rows[start:]:
                if (
                    row["call"]
                    and measure.cell_of(row) == cell
                    and all(level(row[name]) == value for name, value in drawn.items())
                    and (units is None or row[measure.unit] in units)
                ):
                    return Key.parse(row["call"])
            if not self._unplayed:
                break
            start = len(rows)
            self._play_next()
        return None

    def _play_next(self) -> int:
        world = self._unplayed.pop(0)
        asyncio.run(self._play([e for e in self._endpoints if world in self._worlds[e.id]], world))
        return world

    async def _play(self, endpoints: list[Endpoint], world: int) -> None:
        for stage in self._design.stages:
            for endpoint in endpoints:
                self._rows[stage.name] += await stage.play(endpoint, world, self._ask)

    async def _ask(self, key: Key, request: Request) -> Reply:
        self.asked[key] = request
        return request.made_up_reply(f"[the model's reply to {key.stage}: {key.place}]")


def _places(contrast: Contrast, cells: Collection[Cell]) -> Iterator[tuple[Cell, Mapping[str, str]]]:
    """Each cell, with the kind of world in which the contrast takes it."""
    across = contrast.across
    sides = [{across.column: value} for value in (across.plus, across.minus)] if across else [{}]
    for part, side in itertools.product(contrast.parts, sides):
        yield from ((cell, {**part.worlds, **side}) for cell in part.weights if cell in cells)


def _without_earlier_rounds(cells: list[Cell]) -> list[Cell]:
    """The cells with only the last of many rounds, whose prompts would be much the same dozens of times."""
    for position, levels in enumerate([set(column) for column in zip(*cells, strict=True)]):
        if len(levels) > _MOST_NUMBERS and all(map(str.isdecimal, levels)):
            last = max(levels, key=int)
            cells = [cell for cell in cells if cell[position] == last]
    return cells
