"""Today's estimator: the steps of an analysis that a version can replace.

A new version changes this class, and `legacy/estimators.py` gets a subclass that does as this one did.
Every command reads a plan, so the steps import numpy and scipy, which are slow, only when they are called.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from luckproof.analysis.notes import Note
from luckproof.analysis.plan.plan_reader import PlanReader
from luckproof.analysis.plan.plan_text import Wording
from luckproof.analysis.plan.terms import BETTING, CLUSTERED, GENERAL, Contrast, Measure, Plan
from luckproof.analysis.precision import RARE_EVENT_TERM
from luckproof.analysis.results import Doubts, Fit, Results
from luckproof.errors import InputError
from luckproof.protocol.calls import Json

if TYPE_CHECKING:
    from luckproof.analysis.fit import Analysis
    from luckproof.analysis.intervals import Evidence
    from luckproof.analysis.judging import Judged, Weighed
    from luckproof.analysis.sets import Flags, Groups, Integers


@dataclass(frozen=True)
class Estimator:
    version: int
    wording: Wording = field(default_factory=Wording)
    inference: str = GENERAL
    """The `inference` of a plan that names none."""

    # How a run is amended. That is the pipeline's work, which `legacy/` cannot reach.
    sets_amended_apart: bool = True
    """Whether estimates.csv holds the registered results beside the amended ones, or only the amended."""
    amendments_keep_planned_cells: bool = True
    stores_replacements_as_registered: bool = False
    """Whether estimates.csv's confirmatory rows include a model that replaced another after replies."""
    keeps_first_judge: bool = True
    """Whether a judge with a result stays the registered one. Else any unfinished one can be replaced."""

    # Reading a plan.

    def check_plan(self, reader: PlanReader) -> None:
        """Takes retired keys out of a plan, as faults: a half-done run's files must still load."""
        data = reader.data
        if data.get("inference") == BETTING:
            del data["inference"]
            way_out = "Remove it. The default is as safe, and sharper."
            reader.faults.append(InputError(f"`{BETTING}` is retired.", data.where("inference"), way_out))
        if data["robustness"]["gee"]:
            data["robustness"]["gee"] = False
            way_out = "Remove it, and add to `models` one with `family: logistic`."
            reader.faults.append(InputError("the GEE is retired.", data.where("robustness", "gee"), way_out))

    def averaged(self, measure: Measure) -> Sequence[str]:
        """The factors that a contrast can average over, or be split by."""
        return measure.factors

    def adapt(self, plan: Plan) -> Plan:
        """The plan as this version carries it out."""
        return plan

    # From answers to verdicts.

    def heeded(self, doubts: Doubts) -> Doubts:
        """The doubts that can make a verdict fragile under this version."""
        return doubts

    def weighs_endpoints_equally(self, plan: Plan) -> bool:
        return plan.weigh_endpoints == "equally" and not plan.weighs_worlds_equally

    def weigh(self, plan: Plan, groups: "Groups", is_cell: bool = False) -> "Weighed":
        """From the answers of a contrast or a cell to its estimate, interval and tests."""
        from luckproof.analysis.judging import by_inference

        return by_inference(plan, groups, is_cell)

    def claims(
        self, plan: Plan, contrast: Contrast, evidence: "Evidence", passed: "Flags", refuted: "Flags"
    ) -> "Integers":
        """What a verdict claims, given the evidence and the tests that stand after Holm's adjustment."""
        from luckproof.analysis.verdicts import claims

        return claims(plan, contrast, evidence, passed, refuted)

    def explain(self, judged: "Judged", found: Fit) -> Note | None:
        """A note on why the verdict says less than the interval suggests. None if it does not."""
        from luckproof.analysis.judged_rows import why_unconfirmed, why_unrefuted

        return why_unrefuted(judged, found) or why_unconfirmed(judged, found)

    def reach_without_events(self, plan: Plan, found: Fit) -> float:
        """The upper limit that a rate would have on these worlds, if it were 0 in all of them."""
        from scipy import special

        if plan.inference != CLUSTERED:
            return float(1 - (plan.alpha / 2) ** (1 / found.worlds))
        return float(special.stdtrit(found.worlds - 1, 1 - plan.alpha / 2) * RARE_EVENT_TERM**0.5 / found.n)

    # The further results.

    def other_methods(self, analysis: "Analysis") -> Iterator[Json]:
        """The rows of robustness.csv that fit the same answers in another way."""
        for contrast in analysis.plan.headline:
            yield from analysis.bootstrapped(contrast)

    def finish(self, analysis: "Analysis", results: Results) -> Results:
        """The results with all the tables and columns that this version has, and no others."""
        from luckproof.analysis.models import with_models

        return with_models(results, analysis.judge, analysis.panel, analysis.labels)
