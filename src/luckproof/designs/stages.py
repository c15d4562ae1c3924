"""A declared stage: its cells, and the steps that each plays in each round. A plain one has one of each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from luckproof.designs.answers import Answer
from luckproof.designs.drawing import Draw
from luckproof.designs.measures import Measure
from luckproof.designs.steps import ROUND, STATE, Step
from luckproof.designs.wording import Entry
from luckproof.designs.worlds import Factors, column_of
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Column, Json, Key
from luckproof.protocol.templates import Expression


@dataclass(frozen=True, eq=False)
class Source:
    """An earlier stage, and how a cell of this one picks a cell of it."""

    name: str
    stage: "DeclaredStage"
    entry: Entry
    at: Mapping[str, Expression]
    when: Expression | None

    @property
    def picks(self) -> list[Expression]:
        """The expressions that choose the cell."""
        return list(filter(None, [self.when, *self.at.values()]))

    def place(self, levels: Json) -> str | None:
        """The earlier stage's cell that a cell with these levels uses, if it needs one."""
        if self.when and not self.when(levels):
            return None
        return self.stage.place(levels | {factor: pick(levels) for factor, pick in self.at.items()})

    def sample_for(self, sample: int) -> int:
        """The earlier stage's sample that this one uses. With more samples here, they go round."""
        return (sample - 1) % self.stage.samples + 1


@dataclass(frozen=True, eq=False)
class Use(Source):
    answer: str


@dataclass(frozen=True, eq=False)
class DeclaredStage:
    name: str
    factors: Factors
    """The factors that it crosses."""
    dealt: Factors
    cells: Mapping[str, Json]
    """The levels of each cell that is run, by its place."""
    samples: int
    by: str | None
    uses: Sequence[Use]
    sources: Sequence[Source]
    """The uses, and the earlier stages whose conversations its steps go on with."""
    draws: Mapping[str, Draw]
    rounds: int | None
    """The most rounds, or None where it is no loop. It is then played once, with no variable `round`."""
    until: Expression | None
    state: Mapping[str, Expression]
    """The expressions for the state's first values."""
    steps: Sequence[Step]
    measures: Mapping[str, Measure]
    used_later: set[str] = field(default_factory=set)
    """The names that later stages take from it. Reading those stages fills it in."""

    def place(self, levels: Json) -> str:
        return place_of(levels, self.factors)

    @cached_property
    def answers(self) -> dict[str, Answer]:
        return {name: answer for step in self.steps for name, answer in step.answers.items()}

    @cached_property
    def needed(self) -> set[str]:
        """The answers without which nothing can go on. Others count only where a measure of them applies."""
        needed = self.used_later | {name for step in self.steps for name in (*step.shown, *step.steering)}
        if self.until:
            needed |= self.until.uses
        for measure in self.measures.values():
            if measure.when:
                needed |= measure.when.uses
            elif not measure.at_end:
                needed |= measure.answers
        needed &= self.answers.keys()
        is_any_read = needed or any(measure.answers for measure in self.measures.values())
        return needed if is_any_read else set(self.answers)

    @cached_property
    def measures_of_a_round(self) -> list[Measure]:
        return [measure for measure in self.measures.values() if not measure.at_end]

    @cached_property
    def guests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(guest for step in self.steps for guest in self.guests_of(step)))

    def guests_of(self, step: Step) -> list[str]:
        return list(dict.fromkeys(filter(None, map(step.guest_in, self.cells.values()))))

    @cached_property
    def own_columns(self) -> dict[str, str]:
        """Names a column for each factor that chooses a guest. It says if that is the row's endpoint."""
        return {step.by_factor: f"own_{step.by_factor}" for step in self.steps if step.by_factor}

    def own_values(self, subject: str, cell: Json) -> dict[str, bool]:
        return {column: level(cell[factor]) == subject for factor, column in self.own_columns.items()}

    @cached_property
    def names_subject(self) -> bool:
        """Whether a key names the studied endpoint, as it must for a judge or a guest. No prompt does."""
        return bool(self.by or self.guests)

    @cached_property
    def parts(self) -> list[str]:
        """The names of a round's calls. Empty where there is only one, which needs no name."""
        parts = [part for step in self.steps for part in step.parts]
        return parts if len(parts) > 1 else []

    @property
    def place_names(self) -> list[str]:
        names = ["endpoint"] if self.names_subject else []
        names += [*self.factors, "sample"]
        if self.rounds:
            names.append(ROUND)
        if self.parts:
            names.append("step")
        return names

    def key(
        self, subject: str, world: int, place: str, sample: int, number: int, step: Step, part: str
    ) -> Key:
        """The key of one call. `number` is that of its round."""
        whose, when = subject if self.names_subject else "", str(number) if self.rounds else ""
        named = "/".join(filter(None, (whose, place, str(sample), when, part if self.parts else "")))
        return Key(self.name, step.guest_in(self.cells[place]) or self.by or subject, world, named)

    @cached_property
    def most_calls(self) -> Counter[str | None]:
        """The most calls that one studied endpoint causes in a world: by guest, and the rest under None."""
        calls: Counter[str | None] = Counter()
        for step in self.steps:
            for cell in self.cells_in_rounds():
                if not step.when or step.when.may_hold(cell):
                    calls[step.guest_in(cell)] += (len(step.parts) + bool(step.ask_again)) * self.samples
        return calls

    @property
    def usual_share(self) -> float:
        """Roughly the share of `most_calls` that are no reminder."""
        usual = sum(len(step.parts) for step in self.steps)
        return usual / (usual + sum(bool(step.ask_again) for step in self.steps))

    def cells_in_rounds(self) -> Iterator[Json]:
        for cell in self.cells.values():
            if self.rounds:
                yield from (cell | {ROUND: n + 1} for n in range(self.rounds))
            else:
                yield cell

    @cached_property
    def columns(self) -> list[Column]:
        factors = {**self.factors, **self.dealt}
        readings = {name: answer.column for name, answer in self.answers.items()}
        readings |= {column.name: column for measure in self.measures.values() for column in measure.columns}
        round_ = [Column(ROUND, "integer", "The round's number, from 1.")] if self.rounds else []
        state = [Column(STATE, "string", "The state after the round, as JSON.")] if self.state else []
        which = "The key of the round's first call" if self.parts else "The call's key"
        return [
            Column("endpoint", "string", "The endpoint's id; under a judge, the one whose text was judged."),
            Column("world", "integer", "The world's number, from 0."),
            *(column_of(name, levels, "A factor's level.") for name, levels in factors.items()),
            *(
                Column(column, "boolean", f"Whether the {factor} is the row's own endpoint.")
                for factor, column in self.own_columns.items()
            ),
            Column("sample", "integer", "The call's number within its cell, from 1."),
            *round_,
            *(draw.column for draw in self.draws.values()),
            *(
                Column(use.name, "string", f"What was used of {use.stage.name}.{use.answer}.")
                for use in self.uses
            ),
            *readings.values(),
            *state,
            Column("status", "string", "ok, or why a value is missing."),
            Column("call", "string", f"{which} in the journal. Empty where no call was due."),
            *(Column(f"{part}_call", "string", f"The key of the call for `{part}`.") for part in self.parts),
        ]


def place_of(levels: Json, factors: Factors) -> str:
    return "/".join(level(levels[factor]) for factor in factors)
