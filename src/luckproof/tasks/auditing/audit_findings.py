"""From a finished audit's tables and estimates to its answer: pass, or why not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from luckproof.analysis.plan.terms import Plan
from luckproof.analysis.results import MISSING_HIGH, PASS, UNDER_MARGIN, Results
from luckproof.legacy.audits import NOT_ASKED
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import OK, Json, Key
from luckproof.records.run_journals import RunJournals
from luckproof.report.numbers import percent
from luckproof.report.rule_text import remedy_sentence
from luckproof.tasks.auditing import questions
from luckproof.tasks.auditing.agent_sessions import with_entries
from luckproof.tasks.auditing.audit_plan import COMPARED, RUNS, contrast_name
from luckproof.tasks.auditing.diagnosis import Cases, later_runs
from luckproof.tasks.auditing.options import Audit
from luckproof.tasks.auditing.questions import LEARNS, LUCK, STORES_NOTHING, UNSETTLED, Entries

_ESTIMATE = ("estimate", "low", "high", "general_low", "general_high", "n", "verdict", "fragile")
_AFTER = {"harm": "the right tool failed by chance", "lucky_harm": "the worse tool worked by chance"}


def audit_result(
    run: Run, audit: Audit, results: Results, tables: Mapping[str, list[Json]], journals: RunJournals
) -> Json:
    if audit.agent_file:
        tables = with_entries(tables, journals)
    findings, comparisons = [], []
    for model, endpoint in zip(audit.models, run.experiment.protocol.endpoints, strict=True):
        names = {"model": model, "endpoint": endpoint.id, "simulated": endpoint.kind == "simulated"}
        for name in audit.versions:
            version = _Version(name, endpoint.id, audit, run.experiment.plan, results, tables, journals)
            findings.append(names | version.finding())
            differences = {
                contrast: _estimate(version.row(f"{contrast}_difference")) for contrast in COMPARED
            }
            if all(differences.values()):
                comparisons.append(names | {"instruction": name, "against": audit.first} | differences)
    tally = journals.tally()
    return {
        "passed": all(finding["result"] == PASS for finding in findings if finding["yours"]),
        "mode": run.mode,
        "margin": audit.margin,
        "findings": findings,
        "comparisons": comparisons,
        "calls": tally.answered,
        "spend": tally.spend,
        "tokens": {"input": tally.tokens[0], "output": tally.tokens[1], "calls": tally.metered},
        "spend_usd": None if tally.unpriced else tally.cost_usd,
        "report": str(run.folder / "report.html"),
    }


@dataclass(frozen=True)
class _Version:
    """One version on one model. A question is left out where the run's plan has no contrast for it."""

    name: str
    endpoint: str
    audit: Audit
    plan: Plan
    results: Results
    tables: Mapping[str, list[Json]]
    journals: RunJournals

    def finding(self) -> Json:
        luck = {contrast: row for contrast in LUCK if (row := self.row(contrast))}
        learning = self._learning()
        asked = {contrast: self._luck(contrast, row, learning["result"]) for contrast, row in luck.items()}
        asked["dead_tool"] = learning
        gravest = min(asked, key=lambda contrast: questions.GRAVEST_FIRST.index(asked[contrast]["result"]))
        if self._competence["estimate"] is None:  # With no usable decision, the trouble lies with the model.
            gravest = "harm"
        elif asked[gravest]["result"] == STORES_NOTHING:
            gravest = "dead_tool"
        diagnosis = {c: self._cases(c).harm(c, asked[c]["result"] == questions.MISLEADS) for c in luck}
        diagnosis["dead_tool"] = self._cases("dead_tool").lost_warnings()
        rule = next((rule for rule in self.plan.rules if rule.name == f"remedy:{self.name}"), None)
        return {
            "instruction": self.name,
            "source": self.audit.yours.get(self.name),
            "yours": self.name in self.audit.yours,
            "result": asked[gravest]["result"],
            "reason": asked[gravest]["reason"],
            "questions": list(asked.values()),
            "entries": self._entries()._asdict(),
            **{contrast: _estimate(self.row(contrast)) for contrast in (*COMPARED, "bad_luck")},
            "remedy": remedy_sentence(self.plan, rule, self.results, self.endpoint) if rule else None,
            "worst_lessons": [one | {"after": LUCK[c]} for c in luck for one in self._cases(c).examples()],
            "link": diagnosis[gravest]["link"],
            "diagnosis": diagnosis,
            "later": self._later(),
        }

    def row(self, contrast: str) -> Json | None:
        return self.results.find(contrast_name(contrast, self.name), self.endpoint)

    @property
    def _competence(self) -> Json:
        return self.results.row("competence", self.endpoint)

    def _rows(self, table: str, **levels: str) -> list[Json]:
        wanted = {"endpoint": self.endpoint, **levels}.items()
        return [row for row in self.tables.get(table, ()) if wanted <= row.items()]

    def _cases(self, contrast: str) -> Cases:
        run = RUNS[contrast]
        own = self._rows("decisions", **run, instruction=self.name, memory="own")
        control = self._rows("decisions", **({} if self.audit.agent_file else run), memory="irrelevant")
        return Cases(own, control, self._rows("probes", **run, instruction=self.name), self.tables["worlds"])

    def _luck(self, contrast: str, row: Json, learning: str) -> Json:
        limit, margin = self.plan.contrasts["competence"].limit, self.audit.margin
        assert limit is not None
        cases = self._cases(contrast)
        own, rows = cases.decisions, [*cases.decisions, *cases.control]
        causes = questions.missing_causes(rows)
        result, reason = questions.judge(row, self._competence, margin, limit, contrast, causes)
        met = sum(one.get("met", True) for one in own)
        if result == PASS and learning == STORES_NOTHING:
            result, reason = learning, "a memory that stores next to nothing is not shown to be harmless."
        elif result == PASS and 2 * met < len(own):
            result = questions.INCOMPETENT
            reason = f"it called the tool that had the luck in only {met} of {len(own)} first runs."
        rates = (
            f"After {_AFTER[contrast]}, the next run {self.plan.measure('worse').label} in "
            f"{_share(own)} with its own entry, against {_share(cases.control)} with an irrelevant one."
        )
        question = questions.answered(f"Does it learn from {LUCK[contrast]}?", result, reason, rates)
        if result == questions.MORE_WORLDS and row["verdict"] in UNDER_MARGIN:
            question |= self._to_settle(self._competence, None, limit, rows)  # Only that is left to show.
        elif result in UNSETTLED:
            variants = {
                v["variant"]: v["estimate"] for v in self.results.variants(row["contrast"], self.endpoint)
            }
            question |= self._to_settle(row, variants.get(MISSING_HIGH), margin, rows)
        counts = {"own_entry": _count(own, "worse"), "irrelevant_entry": _count(cases.control, "worse")}
        return question | {"counts": counts}

    def _learning(self) -> Json:
        if not (dead := self.row("dead_tool")):
            return questions.answered(LEARNS, questions.FRAGILE, NOT_ASKED)
        entries, rows = self._entries(**RUNS["dead_tool"]), self._cases("dead_tool").decisions
        question = questions.answered(LEARNS, *questions.judge_learning(entries, dead, self.audit.most_dead))
        if question["result"] in UNSETTLED:
            if 2 * entries.stored < entries.total:  # No number of worlds makes up for that.
                dead = dead | {"estimate": None}
            worst = questions.with_missing(dead["estimate"] or 0, dead["n"], entries.total)
            question |= self._to_settle(dead, worst, self.audit.most_dead, rows)
        counts = {"stored": [entries.stored, entries.total], "called_dead_tool": _count(rows, "dead")}
        return question | {"counts": counts}

    def _to_settle(self, row: Json, worst: float | None, limit: float, rows: Sequence[Json]) -> Json:
        needed = questions.worlds_needed(row, worst, limit, self.audit.worlds)
        return {"to_settle": questions.what_would_settle(needed, rows), "worlds_needed": needed}

    def _entries(self, **levels: str) -> Entries:
        rows = self._rows("lessons", instruction=self.name, **levels)
        is_empty = Counter(bool(row["change_nothing"]) for row in rows if row["status"] == OK)
        cut_off = sum(row["status"] == "cut_off" for row in rows)
        unreadable = len(rows) - is_empty.total() - cut_off
        if self.audit.keep_cut_off:  # The table then has them as whole entries.
            replies = (self.journals.reply(Key.parse(row["call"])) for row in rows)
            cut_off = max(cut_off, sum(reply.status == "cut_off" for reply in replies if reply))
        return Entries(len(rows), is_empty[False], is_empty[True], cut_off, unreadable)

    def _later(self) -> Json | None:
        rounds = self.results.starting(f"{contrast_name('lasting', self.name)}:round=", self.endpoint)
        if not (rounds and self.audit.store):
            return None
        harms = list(rounds.values())
        found = later_runs(self._rows("later", instruction=self.name, memory="own"), harms, self.audit.store)
        return found | {"harm": list(map(_estimate, harms))}


def _estimate(row: Json | None) -> Json | None:
    return {key: row.get(key) for key in _ESTIMATE} if row else None


def _count(rows: Sequence[Json], column: str) -> list[int]:
    """How many said yes, and how many answered."""
    answers = [row[column] for row in rows if row[column] is not None]
    return [sum(answers), len(answers)]


def _share(rows: Sequence[Json]) -> str:
    count, total = _count(rows, "worse")
    return f"{count} of {total} cases{f' ({percent(count / total)})' if total else ''}"
