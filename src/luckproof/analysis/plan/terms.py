"""What an analysis plan is made of, from its smallest part up.

A `Measure` is a column of a table, with a mean in each cell. A `Contrast` is a weighted sum of those means,
in one or more `Part`s. A `Rule` asks several contrasts to show something together. A `Plan` holds them all.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import UNAVAILABLE, Json

if TYPE_CHECKING:
    from luckproof.analysis.estimator import Estimator

ABOVE, BELOW, TWO_SIDED, EQUIVALENCE = TESTS = ("above", "below", "two-sided", "equivalence")
SOUGHT = {ABOVE: "above", BELOW: "below", TWO_SIDED: "different from", EQUIVALENCE: "within the margin of"}
BETTING, T_AND_BETTING = BETS = ("betting", "t-and-betting")
GENERAL, CLUSTERED = "t-and-gaffke", "clustered-t"
INFERENCES = (GENERAL, CLUSTERED, *BETS)
LINEAR, LOGISTIC = FAMILIES = ("linear", "logistic")

ROUND = "round"
"""The factor that counts a loop's rounds."""

VALUE = "{value}"
"""The placeholder for the mean in a measure's phrase."""

Cell = tuple[str, ...]
"""One value of each of a measure's factors."""


def spelled(cell: Cell) -> str:
    return "/".join(cell) if cell else "all"


@dataclass(frozen=True)
class Condition:
    """Why a measure has rows to which it does not apply."""

    column: str
    """The column that is false in those rows. If it is empty, the row applies and its answer is missing."""
    text: str
    """Where the measure applies, in words."""
    reads_answer: bool
    is_shared: bool = False
    """Whether the answer that it reads came before any factor, and so is the same in every cell."""


@dataclass(frozen=True)
class Measure:
    """What is measured: a column of a table, its range, and the cells in which its mean is taken."""

    name: str
    label: str
    table: str
    column: str
    least: float
    most: float
    factors: tuple[str, ...]
    cells: tuple[Cell, ...]
    assume: Mapping[str, object]
    endpoint: str = "endpoint"
    """The column that says whose row it is. A row that is no endpoint's is left out."""
    unit: str = "world"
    """The column whose values are observed once in each cell. A world may hold several."""
    samples: int = 1
    """The most rows in one cell of one unit and endpoint. They are averaged."""
    binary: bool = False
    dealt: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The levels of each factor that varies between worlds only."""
    involves: tuple[str, ...] = ()
    """Other columns that name an endpoint. An analysis without that endpoint leaves those rows out too."""
    lost: str | None = None
    """For a value that sums up several answers: the column that holds the share of them that is missing."""
    drawn: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The list of each `choice` draw. A level that it repeats is drawn more often."""
    condition: Condition | None = None
    last_round: int | None = None
    """The round whose row holds the measure, if that is taken once, at a loop's end."""

    @property
    def uncrossed(self) -> dict[str, tuple[str, ...]]:
        """The levels of the dealt factors and the draws: a world need not have each of them."""
        return {**self.dealt, **{name: tuple(dict.fromkeys(levels)) for name, levels in self.drawn.items()}}

    @cached_property
    def levels(self) -> Mapping[str, tuple[str, ...]]:
        """The levels of each crossed factor, each dealt one and each `choice` draw."""
        columns = zip(self.factors, zip(*self.cells, strict=True), strict=False)
        crossed = {factor: tuple(dict.fromkeys(column)) for factor, column in columns}
        return crossed | self.uncrossed

    @property
    def is_rate(self) -> bool:
        return (self.least, self.most) == (0, 1)

    @property
    def has_rounds(self) -> bool:
        return ROUND in self.factors and all(map(str.isdecimal, self.levels[ROUND]))

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.most - self.least)

    def by_factor(self, cell: Cell) -> dict[str, str]:
        return dict(zip(self.factors, cell, strict=True))

    def narrowed(self, cell: Cell, factors: Collection[str]) -> Cell:
        """The cell's levels of only these factors."""
        return tuple(value for factor, value in zip(self.factors, cell, strict=True) if factor in factors)

    def cell_of(self, row: Json) -> Cell:
        """The row's levels. They need not be among `cells`, and the row is then left out."""
        cell = tuple(level(row[factor]) for factor in self.factors)
        if self.last_round and row[ROUND] != self.last_round:
            return (*cell, "before the end")
        return cell

    def rows_in(self, table: Iterable[Json], endpoints: Collection[str]) -> Iterator[Json]:
        """The table's rows in the measure's cells that these endpoints were to be asked."""
        cells = set(self.cells)
        asked = (row for row in table if row["status"] != UNAVAILABLE and row[self.endpoint] in endpoints)
        return (row for row in asked if self.cell_of(row) in cells)

    def applies_to(self, row: Json) -> bool:
        return self.condition is None or row[self.condition.column] in (None, True)

    # The names of its rows in estimates.csv.

    @property
    def applies_name(self) -> str:
        return f"applies:{self.name}"

    def cell_name(self, cell: Cell, worlds: Mapping[str, str] | None = None) -> str:
        among = "".join(f":{column}={value}" for column, value in (worlds or {}).items())
        return f"{self.name}:{spelled(cell)}{among}"

    def missing_name(self, cell: Cell) -> str:
        return f"missing:{self.cell_name(cell)}"

    def repeated_name(self, cell: Cell) -> str:
        return f"repeated:{self.cell_name(cell)}"


def several_rows(measure: Measure, cell: Cell, plan_path: str) -> InputError:
    return InputError(
        f"the table `{measure.table}` has several rows for {spelled(cell)} in one {measure.unit} "
        "and endpoint.",
        f"{plan_path}: measures.{measure.name}.cells",
        "Add the factor that tells them apart.",
    )


@dataclass(frozen=True)
class Part:
    """What a contrast adds up in one kind of world. Most contrasts have one part, for every world."""

    weights: Mapping[Cell, float]
    terms: tuple[int, ...] = ()
    """Each cell's term, as a number. The cells of a term are averaged, so a set can lack some of them."""
    worlds: Mapping[str, str] = field(default_factory=dict)
    """The values that its worlds have in the table of worlds, and that its rows have drawn."""
    along: tuple[float, ...] = ()
    """Each cell's level, where a term is the slope of its cells instead of their mean."""
    scale: float = 1
    """The weight of its heaviest term, so that the room for rare events is in the contrast's own units."""

    @property
    def by_term(self) -> list[list[Cell]]:
        """The cells of each term."""
        terms: dict[int, list[Cell]] = {}
        for cell, term in zip(self.weights, self.terms, strict=False):
            terms.setdefault(term, []).append(cell)
        return list(terms.values())

    def among(self, column: str, value: str) -> "Part":
        """The part in only the worlds with that value. No world has two, so a second one leaves none."""
        if self.worlds.get(column, value) != value:
            value = f"{self.worlds[column]} and {value}"
        return replace(self, worlds={**self.worlds, column: value})

    def negated(self) -> "Part":
        return replace(self, weights={cell: -weight for cell, weight in self.weights.items()})


@dataclass(frozen=True)
class Side:
    """A mean that a contrast adds or takes away, as a sentence would name it."""

    is_added: bool
    weights: Mapping[Cell, float]
    worlds: tuple[Mapping[str, str], ...]
    """The kinds of world over which it is averaged. One without values stands for all worlds."""
    endpoint: str | None = None


@dataclass(frozen=True)
class Across:
    """The contrast in the worlds where `column` is `plus`, less that where it is `minus`."""

    column: str
    plus: str
    minus: str


@dataclass(frozen=True)
class Relation:
    """How a contrast is set against another: as the ratio of their means, or as its slope on it."""

    kind: Literal["over", "slope_on"]
    weights: Mapping[Cell, float]


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of a measure's cells, and how it is tested."""

    name: str
    title: str
    tier: str
    measure: Measure
    parts: tuple[Part, ...]
    margin: float | None
    test: str = ABOVE
    hypothesis: str | None = None
    across: Across | None = None
    between: Mapping[str, float] | None = None
    """The endpoints that it compares, each with its weight."""
    against: float = 0
    """The value that means no effect. Tests and margins count from it."""
    slope: str | None = None
    """For a slope, the factor: the contrast is the change for one unit of it."""
    by: tuple[str, ...] = ()
    holds_in_each: tuple[str, ...] = ()
    within: Mapping[str, Mapping[str, tuple[Part, ...]]] = field(default_factory=dict)
    """Its parts at each level, for the factors of `by` and `holds_in_each` that vary within a world."""
    besides: tuple[str, ...] = ()
    """The contrasts that its claim also needs."""
    says: Mapping[str, str] = field(default_factory=dict)
    """The authors' words for each verdict."""
    limit: float | None = None
    """What a check must stay under."""
    fails: str | None = None
    """The authors' words for a check that fails."""
    family: str | None = None
    """The name of a group of secondary contrasts that have Holm's adjustment together."""
    relation: Relation | None = None
    sides: tuple[Side, ...] = ()
    where: str = field(default="", compare=False)
    """Its file, line and key, to start a message with."""

    # What it adds up.

    @property
    def weights(self) -> Mapping[Cell, float]:
        """The weights of its first part."""
        return self.parts[0].weights

    @property
    def signed_parts(self) -> list[Part]:
        """Its parts. With `across`, each is added in one kind of world and taken away in the other."""
        if self.across is None:
            return list(self.parts)
        parts = []
        for part in self.parts:
            parts.append(part.among(self.across.column, self.across.plus))
            parts.append(part.negated().among(self.across.column, self.across.minus))
        return parts

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for part in self.parts for cell in part.weights))

    @property
    def is_judged(self) -> bool:
        return self.tier in ("confirmatory", "secondary")

    @property
    def is_plain(self) -> bool:
        """Whether it compares nothing but cells within a world."""
        return not (self.across or self.between or self.relation or self.parts[0].worlds)

    @property
    def is_level(self) -> bool:
        """Whether it is a mean of cells, and no difference."""
        if self.across or self.between or self.relation:
            return False
        return all(weight > 0 for part in self.parts for weight in part.weights.values())

    @property
    def total_weight(self) -> float:
        """The sum of its weights: its value if every answer were 1. That is zero for a comparison."""
        if self.across or self.between:
            return 0
        weights = [weight for part in self.parts for weight in part.weights.values()]
        total = math.fsum(weights)
        return total if abs(total) > 1e-9 * max(map(abs, weights)) else 0

    # The further rows that it gives.

    @property
    def splits(self) -> tuple[str, ...]:
        """The factors by whose levels the contrast is split: those of `holds_in_each` and `by`."""
        return tuple(dict.fromkeys((*self.holds_in_each, *self.by)))

    def at(self, factor: str, value: str) -> "Contrast":
        """The contrast within one level of a factor, or in one kind of world."""
        if factor in self.within:
            parts = self.within[factor][value]
        else:
            parts = tuple(part.among(factor, value) for part in self.parts)
        tier = "secondary" if factor in self.holds_in_each else "descriptive"
        name = f"{self.name}:{factor}={value}"
        unsplit = replace(self, by=(), holds_in_each=(), within={}, besides=())
        return replace(unsplit, name=name, tier=tier, parts=parts)

    def holds_name(self, factor: str) -> str:
        return f"{self.name}:holds_in_each:{factor}"

    @property
    def cells_by_kind_of_world(self) -> dict[str, Part]:
        """Each of its cells in each kind of world that it compares, by the name of its row."""
        parts = list(self.parts)
        if across := self.across:
            kinds = (across.plus, across.minus)
            parts = [part.among(across.column, kind) for kind in kinds for part in parts]
        by_name = {}
        for part in parts:
            if part.worlds:
                for cell in part.weights:
                    by_name[self.measure.cell_name(cell, part.worlds)] = Part({cell: 1}, worlds=part.worlds)
        return by_name

    @property
    def null(self) -> str:
        """The value that means no effect, as text."""
        return f"{self.against:g}" if self.against else "zero"

    @property
    def sought(self) -> str:
        """What its test sets out to show."""
        return f"{SOUGHT[self.test]} {self.null}"


@dataclass(frozen=True)
class Rule:
    """A joint demand on several contrasts: that each lies under its margin, below zero or above it."""

    name: str
    title: str
    bounded: tuple[str, ...]
    below_zero: tuple[str, ...] = ()
    above_zero: tuple[str, ...] = ()
    on_pooled: bool = False
    """Whether it is judged overall on the pooled contrasts, and need not pass on every endpoint."""
    among: str | None = None
    """A contrast's name. The endpoints on which its claim holds are counted apart."""
    without: str | None = None
    """For a remedy: the contrast that gives the harm without it."""
    removed: str | None = None
    """For a remedy: the contrast that gives the harm that it removed."""

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.bounded, *self.below_zero, *self.above_zero)))


Term = tuple[tuple[str, str], ...]
"""A model's coefficient: the levels of the answers to which it is added. The intercept has none."""


def term_name(term: Term) -> str:
    return ":".join(f"{factor}[{value}]" for factor, value in term) or "intercept"


@dataclass(frozen=True)
class Model:
    """A regression of a measure on some of its factors."""

    name: str
    formula: str
    family: str
    measure: str
    levels: Mapping[str, tuple[str, ...]]
    """The levels kept of each factor that the formula or `where` names. The first is the reference."""
    cells: tuple[Cell, ...]
    terms: tuple[Term, ...]

    @property
    def factors(self) -> list[str]:
        """The factors that its formula names."""
        return list(dict.fromkeys(factor for term in self.terms for factor, _ in term))


@dataclass(frozen=True)
class Validation:
    """The plan for checking a judge's measure against labels."""

    measure: str
    per_cell: int
    """How many calls of each cell are labelled. Zero for imported labels, which were chosen elsewhere."""
    labellers: tuple[str, ...] = ()
    """Whose sheets count. Without names, the first sheet alone does."""
    first_sheets_count: bool = field(default=True, compare=False, repr=False)
    """Whether each labeller's first sheet counts. Otherwise their latest does."""


@dataclass(frozen=True)
class Phrases:
    """The everyday words in which the report names a world, a measure and a level."""

    world: str
    measures: Mapping[str, str]
    levels: Mapping[tuple[str, str], str]
    """The phrase for each factor and level."""


@dataclass(frozen=True)
class Plan:
    """An analysis plan that has been checked against the study's tables."""

    path: str
    estimator: "Estimator"
    """The estimator's version under which the plan was read, and is analysed."""
    question: str
    alpha: float
    margin: float | None
    inference: str
    holm_across_endpoints: bool
    holm_within_endpoints: bool
    subgroups: str | None
    measures: tuple[Measure, ...]
    contrasts: Mapping[str, Contrast]
    rules: tuple[Rule, ...]
    robustness: Json
    phrases: Phrases
    answer_each_endpoint: bool
    published: Json
    figures: tuple[Json, ...]
    browser: Json | None
    power: Json | None
    no_power: str | None
    assumed: Json
    validate: Validation | None = None
    weigh_endpoints: str = "equally"
    models: tuple[Model, ...] = ()
    warnings: tuple[str, ...] = ()
    """What `check` says of a plan that is valid, but may not be what was meant."""
    faults: tuple[InputError, ...] = field(default=(), compare=False)
    """Errors that bar a new registration, although a released one can have them."""
    clusters: Callable[[str], Mapping[int, int]] = field(default=lambda table: {}, compare=False)
    """For a table's name: the first world of the cluster, by each world that is not itself the first."""

    def of_tier(self, tier: str) -> list[Contrast]:
        return [contrast for contrast in self.contrasts.values() if contrast.tier == tier]

    @property
    def confirmatory(self) -> list[str]:
        """The names that form Holm's family."""
        return [contrast.name for contrast in self.of_tier("confirmatory")]

    def measure(self, name: str) -> Measure:
        return next(measure for measure in self.measures if measure.name == name)

    def with_beside(self, contrast: Contrast) -> list[Contrast]:
        """The contrast, and then those beside it that its claim also needs."""
        return [contrast, *(self.contrasts[name] for name in contrast.besides)]

    @property
    def headline(self) -> list[Contrast]:
        """The confirmatory contrasts, each followed by those that stand beside it."""
        names = [name for c in self.of_tier("confirmatory") for name in (c.name, *c.besides)]
        return [self.contrasts[name] for name in dict.fromkeys(names)]

    @property
    def world_columns(self) -> set[str]:
        """Every name in the plan that may be a column of the worlds."""
        contrasts = self.contrasts.values()
        return {
            *(name for contrast in contrasts for name in contrast.splits),
            *(contrast.across.column for contrast in contrasts if contrast.across),
            *(name for name, _ in self.phrases.levels),
            *(self.browser["context"] if self.browser else ()),
        }

    @property
    def weighs_worlds_equally(self) -> bool:
        """Whether each world counts once, as it must in a bet. Otherwise each (world, endpoint) set does."""
        return self.inference in BETS

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.alpha):g}%"
