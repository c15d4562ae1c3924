"""A run's results with what is needed to label them: titles, tiers, flags and published figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from luckproof.analysis.notes import Reason, reasons_of
from luckproof.analysis.plan.plan_text import compared
from luckproof.analysis.plan.terms import Contrast, Plan
from luckproof.analysis.results import FAIL, Results
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.facts import Facts
from luckproof.report.numbers import counted, interval

FLAG = "†"
_MOST_NAMED = 3


@dataclass(frozen=True)
class Findings:
    plan: Plan
    facts: Facts
    results: Results

    @property
    def ids(self) -> list[str]:
        return [endpoint.id for endpoint in self.facts.endpoints]

    @property
    def world(self) -> str:
        """What a world is called."""
        return "item" if self.facts.imported else "world"

    @property
    def unit(self) -> str:
        """What the column `worlds` of the estimates counts."""
        return "independent case" if self.facts.scrutiny.cases else self.world

    def pooled(self, name: str) -> Json:
        return self.results.row(name, POOLED)

    def estimate(self, name: str, endpoint: str = POOLED) -> float | None:
        """A row's estimate. None if it has none, or there is no such row."""
        return (self.results.find(name, endpoint) or {}).get("estimate")

    def answered_for(self, contrast: Contrast) -> list[str]:
        """The endpoints whose results lead for a contrast. A registered run leads with the pooled one."""
        if self.plan.answer_each_endpoint and self.facts.mode != "confirmatory" and not contrast.between:
            return [endpoint.id for endpoint in self.facts.pool]
        return [POOLED]

    def failures(self, endpoints: Sequence[str]) -> list[Json]:
        """The rows of the checks that these endpoints failed."""
        checks = self.plan.of_tier("check")
        rows = (self.results.find(check.name, endpoint) for check in checks for endpoint in endpoints)
        return [row for row in rows if row and row["verdict"] == FAIL]

    def is_level(self, name: str) -> bool:
        """Whether a contrast, subgroup or cell is a mean, and no difference."""
        contrast = self._contrast_behind(name)
        return contrast is None or contrast.is_level

    def is_rate(self, name: str) -> bool:
        """Whether a contrast, subgroup or cell is a share, to be written in percent."""
        if name.startswith(("missing:", "repeated:", "applies:")):
            return True
        if contrast := self._contrast_behind(name):
            return contrast.is_level and contrast.measure.is_rate
        return any(m.is_rate and name.startswith(f"{m.name}:") for m in self.plan.measures)

    def _contrast_behind(self, name: str) -> Contrast | None:
        return self.plan.contrasts.get(name) or self.plan.contrasts.get(self.parent_of(name) or "")

    def parent_of(self, name: str) -> str | None:
        """The contrast of which this is a subgroup."""
        contrasts = self.plan.contrasts.values()
        return next(
            (c.name for c in contrasts for by in c.splits if name.startswith(f"{c.name}:{by}=")), None
        )

    def published(self, name: str) -> Json | None:
        row: Json | None = self.plan.published["values"].get(name)
        return row

    def published_text(self, name: str) -> str:
        row = self.published(name)
        return interval(row, self.is_rate(name)) if row else ""

    def tier(self, tier: str) -> str:
        """The tier to show. No result of a pilot or a rehearsal may pass for confirmatory."""
        planned_only = tier == "confirmatory" and self.facts.mode != "confirmatory"
        return "unregistered" if planned_only else tier

    def label(self, endpoint: str) -> str:
        row = self._any_row(endpoint)
        name = "Pooled" if endpoint == POOLED else self.facts.name_of(endpoint)
        return name + (" (simulated)" if row["simulated"] else "") + (f" {FLAG}" if row["flags"] else "")

    def pool_note(self) -> str:
        """The note under every pooled table and figure, since each may be copied out of the report alone."""
        pool = self.facts.pool
        who = pool[0].name if len(pool) == 1 else f"Pooled over {counted(len(pool), 'endpoint')}"
        note = f"{self._standing(pool[0].simulated)}{who}; {self.plan.confidence} intervals."
        if flagged := [endpoint.id for endpoint in pool if self._any_row(endpoint.id)["flags"]]:
            names = ", ".join(map(self.facts.name_of, flagged))
            names = names if len(flagged) <= _MOST_NAMED else counted(len(flagged), "endpoint")
            subject = names if len(pool) == 1 else f"This includes {names}, which"
            note += f" {subject} {self._troubles(flagged, 'was' if len(flagged) == 1 else 'were')}."
        return note

    def note_on(self, contrast: Contrast | None) -> str:
        """The note that `pool_note` gives, but for one contrast, which may compare two endpoints."""
        if contrast is None or not contrast.between:
            return self.pool_note()
        standing = self._standing(self.pooled(contrast.name)["simulated"])
        note = f"{standing}{compared(contrast, self.label)}; {self.plan.confidence} intervals."
        return f"{note} {self.flag_note(list(contrast.between))}".strip()

    def panel_note(self) -> str:
        """The note under every table and figure that shows each endpoint."""
        pool = self.facts.pool
        note = f"{self._standing(pool[0].simulated)}{self.plan.confidence} intervals."
        if len(pool) < len(self.ids):
            note += " Simulated agents are controls, and are not pooled."
        return note

    def flag_note(self, endpoints: Sequence[str] | None = None) -> str:
        """A note on what `FLAG` means in these endpoints' labels. Empty if none has it."""
        flagged = [endpoint for endpoint in endpoints or self.ids if self._any_row(endpoint)["flags"]]
        return f"{FLAG} Is or includes an endpoint that {self._troubles(flagged)}." if flagged else ""

    def _standing(self, is_simulated: bool) -> str:
        """The words that open every caption: on simulated or imported data, and on a judge's labels."""
        validate, labelling = self.plan.validate, self.facts.labelling
        text = "SIMULATED DATA. " if is_simulated else ""
        if self.facts.imported:
            text += "IMPORTED, NOT REGISTERED. "
        if validate:
            state = f"is corrected by {labelling.kind} calls" if labelling else "is WAITING FOR LABELS"
            text += f"The measure {validate.measure} {state}. "
        elif labelling and labelling.kind != "labelled":
            text += f"The judge was checked against {labelling.kind} calls. "
        return text

    def _troubles(self, endpoints: list[str], verb: str = "was") -> str:
        flags = dict.fromkeys(flag for e in endpoints for flag in self._any_row(e)["flags"].split())
        return " or ".join(
            f"{verb} withdrawn" if f == "withdrawn" else self.missed(f, endpoints) for f in flags
        )

    def missed(self, check: str, endpoints: Sequence[str]) -> str:
        """Words for how these endpoints missed a check: they failed it, or had too few worlds to pass it."""
        failed = [row for row in self.failures(endpoints) if row["contrast"] == check]
        how = "had too few worlds to pass" if only_lack_worlds(failed) else "failed"
        return f"{how} the {check} check"

    def _any_row(self, endpoint: str) -> Json:
        if not (measure := next((measure for measure in self.plan.measures if measure.cells), None)):
            simulated = all(e.simulated for e in self.facts.endpoints if endpoint in (e.id, POOLED))
            return {"flags": "", "simulated": simulated}  # A pilot without a plan may measure nothing.
        return self.results.row(measure.cell_name(measure.cells[0]), endpoint)


def only_lack_worlds(failures: Sequence[Json]) -> bool:
    """Whether these checks all failed only for lack of worlds: each had its estimate under the limit."""
    too_few = {Reason.CANNOT_PASS, Reason.UNDER_LIMIT_UNSHOWN}
    return bool(failures) and all(too_few.intersection(reasons_of(row)) for row in failures)
