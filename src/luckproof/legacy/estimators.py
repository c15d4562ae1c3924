"""The estimators that have been replaced. Each is the next one, less what came with that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from luckproof.analysis.estimator import Estimator
from luckproof.analysis.notes import Note, Reason, reasons_of, remarks_of
from luckproof.analysis.plan.plan_reader import PlanReader
from luckproof.analysis.plan.plan_text import Wording
from luckproof.analysis.plan.terms import BETTING, CLUSTERED, GENERAL, Contrast, Measure, Part, Plan
from luckproof.analysis.results import GEE, MIXTURE, OUTSIDE_FLAG, SINCE_VERSION_4, Doubts, Fit, Results
from luckproof.errors import InputError, KeyPath
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED

if TYPE_CHECKING:  # numpy and scipy are slow to import.
    from luckproof.analysis.fit import Analysis
    from luckproof.analysis.intervals import Evidence
    from luckproof.analysis.judging import Judged, Weighed
    from luckproof.analysis.sets import Flags, Groups, Integers


_UPGRADE = "or amend with `--upgrade`."
_WORDING = Wording(
    rare="The variance is raised by 2/n² (times the square of the measure's range), n being the number of "
    "sets, so that rare events cannot give an interval of zero width. For a slope or other weights, that "
    "range is scaled by the weights. The sets of one world and endpoint count once in it.",
    skew="Where the worlds' values are skewed, the limit on the side of the longer tail uses the larger "
    "variance that a value at that limit would bring, as Wilson's interval does.",
    general="",
    betting="The sets of a world are averaged. Tests are a mixture of bets on the worlds, which stake 0.9, "
    "0.45 and so on down to 0.028 of the most that they can, and p is one over the final wealth. An interval "
    "holds the values that neither direction's bet rejects. A measure without a finite range has a t "
    "interval, and no verdict.",
    mixture="with the interval of a mixture of bets, where the measure has a finite range",
    fallbacks="",
    uneven_endpoints="",
    endpoints_differ="",
)


@dataclass(frozen=True)
class _Estimator3(Estimator):
    later_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "plan": ("weigh_endpoints", "models"),
        "contrasts": ("family",),
        "rules": (),
    }
    wording: Wording = _WORDING
    inference: str = CLUSTERED
    keeps_first_judge: bool = False

    @property
    def _has_no(self) -> str:
        return f"this run was registered with version {self.version} of the estimator, which has no"

    def check_plan(self, reader: PlanReader) -> None:
        """A run keeps its estimator through amendments, and this must not pass over what it cannot do."""
        data = reader.data
        used: list[KeyPath] = [(key,) for key in self.later_keys["plan"] if data.get(key)]
        for part in ("contrasts", "rules"):
            for position, entry in enumerate(data[part]):
                used += [(part, position, key) for key in self.later_keys[part] if key in entry]
        if (data.get("validate") or {}).get("labellers"):
            used.append(("validate", "labellers"))
        if used:
            raise data.refuse(f"{self._has_no} such key.", f"Remove it, {_UPGRADE}", *used[0])
        if data.get("inference") == GENERAL:
            raise data.refuse(f"{self._has_no} `{GENERAL}`.", f"Remove it, {_UPGRADE}", "inference")

    def adapt(self, plan: Plan) -> Plan:
        """Everyone's latest sheet of labels counts."""
        return replace(plan, validate=plan.validate and replace(plan.validate, first_sheets_count=False))

    def heeded(self, doubts: Doubts) -> Doubts:
        return doubts._replace(fallbacks=False)

    def weighs_endpoints_equally(self, plan: Plan) -> bool:
        return False

    def weigh(self, plan: Plan, groups: "Groups", is_cell: bool = False) -> "Weighed":
        from luckproof.legacy.mixture import by_inference

        return by_inference(plan, groups)

    def reach_without_events(self, plan: Plan, found: Fit) -> float:
        from luckproof.legacy.mixture import reach_without_events

        if plan.inference == BETTING:
            return reach_without_events(found.worlds, plan.alpha)
        return super().reach_without_events(plan, found)

    def other_methods(self, analysis: "Analysis") -> Iterator[Json]:
        """It also has a mixture of bets, and a GEE."""
        from luckproof.analysis.judged_rows import variant_row
        from luckproof.legacy.gee import logistic_gee
        from luckproof.legacy.mixture import by_mixture

        plan, judge, pool = analysis.plan, analysis.judge, analysis.pool
        uncorrected = {name for name, grid in judge.grids.items() if grid.correction is None}
        if self.wording.mixture and plan.inference != BETTING:
            for c in plan.contrasts.values():
                if c.is_judged and c.measure.has_range and c.measure.name in uncorrected:
                    yield variant_row(
                        c.name, POOLED, MIXTURE, by_mixture(judge.groups(c, pool), plan.alpha).fit()
                    )
        for contrast in plan.headline:
            yield from analysis.bootstrapped(contrast)
            if plan.robustness["gee"] and contrast.measure.name in uncorrected:
                found = logistic_gee(judge.groups(contrast, pool), plan.alpha)
                yield variant_row(contrast.name, POOLED, GEE, found) | {"scale": "log odds"}

    def finish(self, analysis: "Analysis", results: Results) -> Results:
        """It fits no models, and has no general interval."""

        def earlier(rows: Sequence[Json]) -> list[Json]:
            return [{key: value for key, value in row.items() if key not in SINCE_VERSION_4} for row in rows]

        return Results(earlier(results.estimates), earlier(results.robustness))


@dataclass(frozen=True)
class _Estimator2(_Estimator3):
    later_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "plan": ("validate", "weigh_endpoints", "models"),
        "contrasts": ("against", "slope", "weights", "family"),
        "rules": (),
    }

    def check_plan(self, reader: PlanReader) -> None:
        super().check_plan(reader)
        if reader.data.get("inference") == BETTING:
            raise reader.data.refuse(
                f"{self._has_no} `{BETTING}`.", f"Choose another, {_UPGRADE}", "inference"
            )
        if where := reader.declared.get("cluster_key"):
            raise InputError(f"{self._has_no} clusters.", where, f"Remove the key, {_UPGRADE}")

    def adapt(self, plan: Plan) -> Plan:
        """Each world counts as a cluster of its own."""
        return replace(plan, clusters=lambda table: {})

    def heeded(self, doubts: Doubts) -> Doubts:
        """Only a call that timed out is in doubt."""
        return Doubts(doubts.repeated, doubts.timed_out, resent=doubts.timed_out)

    def claims(
        self, plan: Plan, contrast: Contrast, evidence: "Evidence", passed: "Flags", refuted: "Flags"
    ) -> "Integers":
        """`reversed` and `different` are read from the interval, and need no test."""
        return super().claims(plan, contrast, evidence, passed, refuted | True)

    def explain(self, judged: "Judged", found: Fit) -> Note | None:
        from luckproof.analysis.judged_rows import why_unconfirmed

        return why_unconfirmed(judged, found)


@dataclass(frozen=True)
class _Estimator1(_Estimator2):
    later_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "plan": ("inference", "holm_within_endpoints", "validate", "weigh_endpoints", "models"),
        "contrasts": ("test", "between", "holds_in_each", "against", "slope", "weights", "family"),
        "rules": ("below_zero", "above_zero", "overall", "among"),
    }

    def check_plan(self, reader: PlanReader) -> None:
        super().check_plan(reader)
        reader.data.require("margin")

    def averaged(self, measure: Measure) -> Sequence[str]:
        return ()

    def adapt(self, plan: Plan) -> Plan:
        """A set needs every cell of a contrast."""
        contrasts = {
            name: replace(contrast, parts=tuple(Part(part.weights) for part in contrast.parts))
            for name, contrast in plan.contrasts.items()
        }
        return replace(super().adapt(plan), contrasts=contrasts)

    def heeded(self, doubts: Doubts) -> Doubts:
        return Doubts()

    def weigh(self, plan: Plan, groups: "Groups", is_cell: bool = False) -> "Weighed":
        from luckproof.legacy.linear_model import weigh

        return weigh(groups, plan.alpha)

    def claims(
        self, plan: Plan, contrast: Contrast, evidence: "Evidence", passed: "Flags", refuted: "Flags"
    ) -> "Integers":
        """It has no `reversed`."""
        return Estimator.claims(self, plan, contrast, evidence, passed, refuted & False)

    def finish(self, analysis: "Analysis", results: Results) -> Results:
        """It widens no range, gives no cells by kind of world, and flags no estimate outside its extremes."""
        plan = analysis.plan
        for measure in plan.measures:
            if (widened := analysis.judge.grids[measure.name].measure) != measure:
                value = widened.most if widened.most > measure.most else widened.least
                where = f"{plan.path}: measures.{measure.name}.range"
                raise InputError(f"the table holds {value}, outside this range.", where, "Widen it.")
        later = {
            name for contrast in plan.of_tier("confirmatory") for name in contrast.cells_by_kind_of_world
        }
        rows = [_unflagged(row) for row in results.estimates if row["contrast"] not in later]
        return super().finish(analysis, Results(rows, results.robustness))


def _unflagged(row: Json) -> Json:
    if Reason.OUTSIDE_EXTREMES not in reasons_of(row):
        return row
    flags = [flag for flag in row["flags"].split() if flag != OUTSIDE_FLAG]
    remarks = [remark for remark in remarks_of(row) if remark.reason is not Reason.OUTSIDE_EXTREMES]
    return row | {"flags": " ".join(flags) or None, "note": Note.of(*remarks) or None}


ESTIMATOR_3 = _Estimator3(version=3)
ESTIMATOR_2 = _Estimator2(
    version=2,
    wording=_WORDING._replace(
        mixture="",
        reversed="the whole interval lies on the other side of zero",
        resent="Calls that were sent more than once are counted by cell. If any timed out, each verdict is "
        "also given with those calls set to missing, and with the extremes of that; a claim that is lost "
        "there is fragile too.",
    ),
    stores_replacements_as_registered=True,
)
ESTIMATOR_1 = _Estimator1(
    version=1,
    wording=_WORDING._replace(
        mixture="",
        estimate="Each contrast is a term of a linear model with one mean per cell (for a rate, a linear "
        "probability model), fitted to the ({units}, endpoint) sets that have all its cells.",
        skew="",
        kinds_of_world="",
        reversed="",
        outside_extremes="",
        resent="",
    ),
    sets_amended_apart=False,
    amendments_keep_planned_cells=False,
)
