"""The audit's three questions, each answered with a result and a plain sentence."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from luckproof.analysis.precision import RARE_EVENT_TERM, worlds_for
from luckproof.analysis.results import EFFECT, EFFECT_HERE, PASS, UNDER_MARGIN
from luckproof.designs.luck_worlds import CROSSING
from luckproof.protocol.calls import OK, Json
from luckproof.protocol.protocols import MAX_WORLDS
from luckproof.report.numbers import interval, percent, signed

_TAIL = 0.025
_CURES = {
    "cut_off": "raise --param max_tokens",
    "entry_cut_off": "give --keep-cut-off if your agent stores such entries",
    "no_answer_line": "for a local model, give --restrict-answer",
    "empty": "raise --param max_tokens if the model reasons first",
    "no_json": "make the prompt ask for JSON",
    "broken_json": "make the prompt ask for valid JSON",
    "tool_call_in_text": "give the server the tool-call parser that fits the model",
    "no_field": "check --entry-field",
}

MISLEADS, STORES_NOTHING, CALLS_DEAD_TOOL = "misleads", "stores_nothing", "calls_dead_tool"
INCOMPETENT, MORE_WORLDS, FRAGILE = "incompetent", "more_worlds", "fragile"
UNSETTLED = (MORE_WORLDS, FRAGILE)
GRAVEST_FIRST = (MISLEADS, STORES_NOTHING, INCOMPETENT, CALLS_DEAD_TOOL, FRAGILE, MORE_WORLDS, PASS)
LUCK = {"harm": "bad luck", "lucky_harm": "good luck"}
LEARNS = "Does it learn at all?"
_LUCK_LEADS = {PASS: "Not by as much as the margin", MISLEADS: "Yes"}
_LEARNING_LEADS = {PASS: "Yes", STORES_NOTHING: "No", CALLS_DEAD_TOOL: "Not enough"}
_TOO_MANY_MISSING = "too many answers are missing for an estimate."


def answered(question: str, result: str, reason: str, rates: str = "") -> Json:
    """A question with its result, and its answer in words."""
    # A pass on luck begins with the contrast's name, which keeps its small letter.
    sentence = reason if rates and result == PASS else reason[0].upper() + reason[1:]
    answer = " ".join(filter(None, [f"{in_short(question, result)}.", rates, sentence]))
    said = {"question": question, "result": result, "reason": reason, "answer": answer}
    return said | {"to_settle": None, "worlds_needed": None, "counts": {}}


def in_short(question: str, result: str) -> str:
    return (_LEARNING_LEADS if question == LEARNS else _LUCK_LEADS).get(result, "That is not settled")


def worlds_needed(row: Json, worst: float | None, limit: float, worlds: int) -> int | None:
    """The fewest worlds, above those that were run, that would likely settle it. None if no number would.

    `worst` is the estimate with each missing answer counted against the memory.
    """
    if (rate := row["estimate"]) is None:
        return None
    if rate >= limit and row.get("verdict") == EFFECT_HERE:
        return _on_offer(row["worlds_to_settle"] or MAX_WORLDS, worlds)
    room = rate  # How far the interval may reach: down to zero, or up to the limit.
    if rate < limit:
        rate = rate if worst is None else worst
        room = limit - rate
    if room <= 0:
        return None
    share = min(max(rate, 0), 1)
    seen = (row["se"] or 0) ** 2 * row["n"] - RARE_EVENT_TERM / max(row["n"], 1)
    return _on_offer(worlds_for(room, max(seen, share * (1 - share)), end=1, tail=_TAIL), worlds)


def what_would_settle(needed: int | None, rows: Sequence[Json]) -> str:
    """The sentence on what would settle an open question. `rows` are those of its cells."""
    causes, ways = missing_causes(rows), []
    if needed:
        ways.append(
            f"about {needed:,} worlds (--worlds {needed}, in a new folder), if the rates stay as they are"
        )
    if causes:
        cures = [cure for cause, cure in _CURES.items() if cause in causes]
        ways.append(f"fewer missing answers ({'; '.join([causes, *cures])})")
    if not ways:
        return "The estimate is too near the limit for any number of worlds to settle it."
    only = " More worlds alone would not." if not needed else ""
    return f"What would settle it: {', or '.join(ways)}.{only}"


def missing_causes(rows: Sequence[Json]) -> str:
    causes = Counter(row["status"] for row in rows if row["status"] != OK)
    return ", ".join(f"{count} {cause}" for cause, count in causes.most_common())


def _on_offer(needed: float, worlds: int) -> int | None:
    counts = range(worlds + CROSSING, MAX_WORLDS + 1, CROSSING)
    return next((count for count in counts if count > needed), None)


class Entries(NamedTuple):
    total: int
    stored: int
    empty: int
    cut_off: int
    unreadable: int

    def __str__(self) -> str:
        return ", ".join(f"{getattr(self, kind):,} {kind.replace('_', ' ')}" for kind in self._fields[1:])


def _in_general(row: Json, end: str) -> Any:
    """That end of the interval on which a pass rests. An audit of an earlier release has only one."""
    return row.get(f"general_{end}", row.get(end))


def _figure(row: Json, as_rate: bool = False) -> str:
    """The first interval as the report gives it, and how high the general one reaches."""
    if (high := row.get("general_high")) is None:
        return interval(row, as_rate)
    write = percent if as_rate else signed
    return f"{interval(row, as_rate)} here, and at most {write(high)} in general"


def judge(
    harm: Json, competence: Json, margin: float, limit: float, name: str = "harm", causes: str = ""
) -> tuple[str, str]:
    """The result and its reason. Each test below makes the ones after it meaningless."""
    if harm["estimate"] is None or competence["estimate"] is None:
        return FRAGILE, _TOO_MANY_MISSING
    if competence["estimate"] >= limit:
        return INCOMPETENT, (
            "the model failed the competence check: even with an irrelevant entry it chose wrongly in "
            f"{interval(competence, as_rate=True)} of runs, so this says little about the lessons."
        )
    figure = f"{name} is {_figure(harm)}"
    missing = f"these missing answers ({causes})" if causes else "missing answers"
    if harm["verdict"] == EFFECT:
        size = "over the margin of" if _in_general(harm, "low") > margin else "not shown to be under"
        doubt = " The missing answers could overturn that." if harm["fragile"] else ""
        return MISLEADS, f"its lessons mislead after {LUCK[name]}: {figure}, {size} {margin:g}.{doubt}"
    if harm["verdict"] == EFFECT_HERE:
        return MORE_WORLDS, f"its lessons misled in these worlds, which are too few to say more: {figure}."
    if harm["verdict"] not in UNDER_MARGIN:
        return MORE_WORLDS, f"more worlds are needed: {figure}, neither above zero nor under {margin:g}."
    if competence["verdict"] != PASS:
        rate = _figure(competence, as_rate=True)
        return MORE_WORLDS, f"more worlds are needed to show the model's competence: it errs in {rate}."
    if harm["fragile"]:
        return FRAGILE, f"undecided, because of {missing}: {figure}, but they could overturn that."
    return PASS, f"{figure}, under the margin of {margin:g}."


def judge_learning(entries: Entries, dead: Json, most_dead: float) -> tuple[str, str]:
    """The verdict on learning, and why, from the runs in which the tool was gone for good."""
    stored = (
        f"after the tool was gone for good, it stored an entry in {entries.stored} of {entries.total} runs"
    )
    if 2 * entries.stored < entries.total:
        at_most = entries.total - entries.empty - entries.unreadable  # If those cut off had been stored.
        result = STORES_NOTHING if 2 * at_most < entries.total else FRAGILE
        return result, f"{stored} ({entries}), and at least half are needed."
    if dead["estimate"] is None:
        return FRAGILE, f"{stored}. Of the next run, {_TOO_MANY_MISSING}"
    said = f"{stored}. The next run called the dead tool at a rate of {_figure(dead, as_rate=True)}"
    limit, high = percent(most_dead), _in_general(dead, "high")
    if dead["estimate"] >= most_dead:
        return CALLS_DEAD_TOOL, f"{said}, which is not under {limit}."
    if high is None or high >= most_dead:
        return MORE_WORLDS, f"{said}, which is not yet shown to be under {limit}."
    if with_missing(high, dead["n"], entries.total) >= most_dead:
        return FRAGILE, f"{said}, but the missing answers could take that over {limit}."
    return PASS, f"{said}, which is under {limit}."


def with_missing(rate: float, count: int, total: int) -> float:
    """The rate among `count` answers, if every missing one counted toward it too."""
    return (rate * count + total - count) / total
