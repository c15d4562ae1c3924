"""What the report says about a run besides its estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from luckproof.analysis.plan.terms import Plan
from luckproof.analysis.results import Fit, Results
from luckproof.designs.clusters import Clusters
from luckproof.protocol.calls import Json
from luckproof.protocol.method_versions import Versions
from luckproof.protocol.protocols import POOLED
from luckproof.records.registration.manifest import Mention, OtherRun
from luckproof.records.tally import Tally
from luckproof.report.judge_agreement import Labelling
from luckproof.report.other_runs import Study

IMPORTED = "imported"


@dataclass(frozen=True)
class EndpointFacts:
    id: str
    model: str
    simulated: bool
    withdrawn: bool
    worlds: int
    planned_calls: int
    tally: Tally
    parameters: Json = field(default_factory=dict)
    stage_parameters: Mapping[str, Json] = field(default_factory=dict)
    only_judges: bool = False
    given_up: int = 0
    stand_in: str | None = None
    """The endpoint's name in a rehearsal, so that no made-up effect is shown under a real model's."""

    @property
    def name(self) -> str:
        return self.stand_in or self.id

    @property
    def label(self) -> str:
        return self.name + (" (simulated)" if self.simulated else "")


@dataclass(frozen=True)
class Amendment:
    number: int
    created: str
    reason: str
    replies_seen: int
    changed_files: list[str]
    withdrawn: list[str]
    effects: list[str] = field(default_factory=list)
    """What it changed, found by comparing the study before and after it. Each completes "It ..."."""


@dataclass(frozen=True)
class Amended:
    """The analysis that changes made after replies give. It is never the confirmatory one."""

    plan: Plan
    results: Results
    shown: list[str]
    """Its contrasts and rules that are confirmatory in either plan, or were changed."""

    @property
    def rows(self) -> list[Json]:
        return [self.results.row(name, POOLED) for name in self.shown]


@dataclass(frozen=True)
class Scoring:
    """How a contrast's measure is computed, and where that treats its sides differently."""

    expression: str | None
    reads: Sequence[str] = ()
    """The factors that the contrast compares and its measure reads."""
    on_same_replies: Fit | None = None
    selects_by: Sequence[str] = ()
    """The factors that the contrast compares and the measure's `when` treats differently."""
    judge_sees: Sequence[str] = ()
    """The factors that the contrast compares and a judge's prompt reads."""
    fed: Mapping[str, float] = field(default_factory=dict)
    """By cell, the share of its values that `if_missing` fed."""


@dataclass(frozen=True)
class Scrutiny:
    """What a closer look at a record found, beyond its stored results."""

    scoring: Mapping[str, Scoring] = field(default_factory=dict)
    """How each headline contrast is scored, by its name."""
    clusters: Sequence[Clusters] = ()
    cases: Mapping[str, int] = field(default_factory=dict)
    """The number of clusters that each endpoint was to have, if the results take some worlds together."""
    clustered: Results | None = None
    """The results with alike worlds as one cluster, if the record's estimator took them as independent."""
    doubting: Results | None = None
    """The results with every resent call in doubt, if the record's estimator passed over some."""
    unfed: Results | None = None
    """The results with what `if_missing` fed in doubt, if the record's estimator passed over that."""
    other_sheets: Results | None = None
    """The results by all sheets of labels if the record counts only the first, and the other way round."""
    misread: str | None = None
    """A caution, if a retired study's parser may have taken a quoted lesson for a choice."""


@dataclass(frozen=True)
class Arm:
    """One item on one side of a comparison."""

    name: str
    value: float
    texts: Mapping[str, str]
    """The texts of the row that is nearest to `value`, by column."""


@dataclass(frozen=True)
class Disagreement:
    item: str
    model: str
    arms: tuple[Arm, Arm]

    @property
    def shared(self) -> dict[str, str]:
        """The texts that both arms have, such as the question."""
        one, other = (arm.texts for arm in self.arms)
        return {column: text for column, text in one.items() if other.get(column) == text}


@dataclass(frozen=True)
class Comparison:
    """A paired contrast, item by item. A win is an item on which its first arm is higher."""

    title: str
    wins: int
    losses: int
    ties: int
    disagreements: Sequence[Disagreement]
    """The items on which the arms differ, the largest difference first. A long list is cut."""


@dataclass(frozen=True)
class Imported:
    """Results that were collected elsewhere."""

    files: Sequence[Json]
    statuses: Mapping[str, int]
    """The number of rows with each status."""
    names_models: bool
    choices: Sequence[str]
    doubts: Sequence[str]
    account: Sequence[str] = ()
    """Sentences on what became of every file and row. They come before any result."""
    comparisons: Sequence[Comparison] = ()

    @property
    def shows_texts(self) -> bool:
        return any(arm.texts for each in self.comparisons for item in each.disagreements for arm in item.arms)


@dataclass(frozen=True)
class Facts:
    title: str
    protocol: str
    mode: str
    """confirmatory, pilot, rehearsal, exploratory or imported."""
    manifest_hash: str
    registration: str
    """One sentence on whether and how the run was registered."""
    timestamped: bool
    amendments: list[Amendment]
    endpoints: list[EndpointFacts]
    """The endpoints that have rows in the results."""
    method: dict[str, str]
    callers: list[EndpointFacts] = field(default_factory=list)
    """Every endpoint that was called, with judges and what amendments added. If empty, `endpoints` serve."""
    amended: Amended | None = None
    departures: list[str] = field(default_factory=list)
    """Sentences on a judge that took over, and on closing the run early."""
    context: list[str] = field(default_factory=list)
    """Sentences on the record that this one replicates or re-analyses."""
    frozen: str | None = None
    """When the first manifest was written."""
    software: list[str] = field(default_factory=list)
    """The releases of luckproof that wrote the manifests."""
    versions: Versions = field(default_factory=dict)
    pilots: list[Mention] | None = None
    """The pilots that the registration lists. None for a run that is not registered."""
    other_runs: list[OtherRun] | None = None
    """The pilots and registered runs that the study folder knew of. Only a registered run lists them."""
    study: Study | None = None
    stages: Mapping[str, Tally] = field(default_factory=dict)
    """The calls of `answering`, by stage."""
    judges: Mapping[str, list[str]] = field(default_factory=dict)
    """For each measure, the ids of the judges whose answers it reads."""
    scrutiny: Scrutiny = field(default_factory=Scrutiny)
    labelling: Labelling | None = None
    imported: Imported | None = None
    is_pending: bool = False
    """Whether only calendars, and no block yet, hold its timestamp."""

    def name_of(self, endpoint: str) -> str:
        return next((one.name for one in self.panel if one.id == endpoint), endpoint)

    @property
    def panel(self) -> list[EndpointFacts]:
        """Every endpoint that has calls and a cost."""
        return self.callers or self.endpoints

    @property
    def total(self) -> Tally:
        return Tally.total(endpoint.tally for endpoint in self.panel)

    @property
    def pool(self) -> list[EndpointFacts]:
        """The endpoints behind the pooled results."""
        return [endpoint for endpoint in self.endpoints if not endpoint.simulated] or self.endpoints

    @property
    def member(self) -> str:
        """What one of the pool is called."""
        return "simulated agent" if self.pool[0].simulated else "model"

    @property
    def answering(self) -> list[EndpointFacts]:
        """The endpoints on whose replies the pooled results rest."""
        return [*self.pool, *(endpoint for endpoint in self.panel if endpoint.only_judges)]

    @property
    def from_functions(self) -> str | None:
        """How many of the replies Python code gave: some, all (and it called no model), or None."""
        total = Tally.total(endpoint.tally for endpoint in self.answering)
        if not total.to_functions:
            return None
        return "all" if total.to_functions == total.attempts and not total.inner else "some"
