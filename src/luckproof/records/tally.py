"""Running counts over a journal. They know nothing of conditions, so they are safe to watch."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Required, TypedDict, cast

from luckproof.protocol.calls import OK, REMINDER, session_of
from luckproof.records.journal_entries import Entry, StoredFault

_MAY_BE_THE_PROMPT = ("transient", "throttled", "timeout", "request", "batch")
"""Kinds of fault that one prompt can cause. A bad key or an empty account says nothing of the call."""
_TURNED_AWAY = ("throttled", "quota", "key", "model", "network")
RECENT_REPLIES = 100


class Batch(TypedDict, total=False):
    """A batch's calls and replies, and what its `batch` entries last said."""

    calls: Required[int]
    replies: Required[int]
    state: Required[str]
    sent: str
    access: str
    id: str
    ends_by: str
    kept_until: str | None
    ending: str | None
    stray_count: int
    cost_usd: float | None
    provider: str | None


_OF_BATCH = Batch.__annotations__.keys() - {"calls", "replies", "sent"}


class FinalFault(StoredFault):
    private: str | None
    """The hash of the fault's private text."""


class Repeats(NamedTuple):
    """What came before a call's reply."""

    attempts: int
    """The attempts before the one that was answered, with or without a recorded result."""
    timed_out: bool
    """Whether one of them was slower than `timeout_s`, or was cut after a long silence."""
    only_turned_away: bool = False
    """Whether all were refused before a model saw them, as at a rate limit."""


@dataclass
class History:
    """The attempts at one call that gave no reply."""

    attempts: int = 0
    turned_away: int = 0
    timed_out: bool = False
    cut_after_s: tuple[float, ...] = ()
    """The ages at which something on the way, and not `timeout_s`, ended a silent attempt."""
    last_line: int = 0
    """The journal's line on which the call was last sent again, or failed."""
    final_fault: FinalFault | None = None
    """The latest fault after which a worker stopped trying."""
    singled_out: bool = False
    """Whether workers gave up twice in a row on the same kind of fault, with other calls answered between."""
    _replies_before: int = 0

    @property
    def used_up(self) -> bool:
        kind = self.final_fault["kind"] if self.final_fault else None
        # A denial is mostly of the whole account.
        return kind in _MAY_BE_THE_PROMPT or (kind == "blocked" and self.singled_out)

    def add_fault(self, entry: Entry, line: int, replies: int) -> None:
        never_ran = "not_run" in entry or (entry["fault"]["kind"] == "batch" and entry["usage"] is not None)
        self.attempts += not never_ran
        self.turned_away += not never_ran and entry["fault"]["kind"] in _TURNED_AWAY
        self.last_line = line
        self.timed_out = self.timed_out or "cut" in entry or _is_timeout(entry["fault"])
        if "cut" in entry and entry["fault"]["kind"] != "timeout":
            self.cut_after_s += (entry["seconds"],)
        if entry.get("last_try"):
            again = self.final_fault is not None and self.final_fault["kind"] == entry["fault"]["kind"]
            self.singled_out = again and (self.singled_out or replies > self._replies_before)
            self.final_fault = {**entry["fault"], "private": entry.get("private")}
            self._replies_before = replies


def _is_timeout(fault: StoredFault) -> bool:
    if fault["kind"] == "transient" and "message" in fault:  # Release 1 had no kind for a timeout.
        return "TimeoutError" in fault["message"] and "ConnectionTimeoutError" not in fault["message"]
    return fault["kind"] == "timeout"


@dataclass
class Tally:
    answered: int = 0
    attempts: int = 0
    to_functions: int = 0
    """Attempts that went to a Python function, and not to the model."""
    to_commands: int = 0
    """Attempts that were sessions of a user's program."""
    inner: int = 0
    """Replies to such a program's own calls. They have a cost, but are not among the study's calls."""
    went_to: dict[str, int] = field(default_factory=dict)
    """Attempts by the URL that they were sent to."""
    faults: int = 0
    interrupted: int = 0
    """Those of `faults` that are no error: sessions that the run itself ended, as at its budget."""
    missing: dict[str, int] = field(default_factory=dict)
    cut_off_used: int = 0
    """Replies that reached their token limit, and are used all the same."""
    reused: int = 0
    """Replies that a pilot took from an earlier one. Their tokens count, and they cost nothing."""
    reminded: int = 0
    """Replies to a reminder, which count in place of the first."""
    recent: list[str] = field(default_factory=list)
    """For each of one journal's last replies: `ok`, or why it is missing."""
    served: dict[str, int] = field(default_factory=dict)
    providers: dict[str, int] = field(default_factory=dict)
    """Replies by the provider that a router says served them."""
    cost_usd: float = 0.0
    unpriced: int = 0
    """Replies whose cost is neither known nor bounded."""
    possible_usd: float = 0.0
    """The most that attempts without reported usage can have cost. It is not in `cost_usd`."""
    unbounded: int = 0
    """Other attempts without reported usage, which had no price."""
    tokens: list[int] = field(default_factory=lambda: [0, 0])
    """Input and output tokens, as reported."""
    output_squares: int = 0
    """The sum over replies of their output tokens squared, which gives their spread."""
    metered: int = 0
    """Replies that reported their tokens."""
    unsure_tokens: list[int] = field(default_factory=lambda: [0, 0])
    """The most that attempts without reported usage can have used, those in flight included."""
    unsure: int = 0
    """The attempts behind `unsure_tokens`."""
    cut: int = 0
    """The `unsure` attempts that ended in a timeout, or were cut on the way."""
    batched: int = 0
    """Replies that came in a batch."""
    batches: dict[str, Batch] = field(default_factory=dict)
    seconds: float = 0.0
    first: str | None = None
    last: str | None = None

    def add(self, entry: Entry) -> None:
        if "batch" in entry:
            self._add_to_batch(entry)
        is_planned = not session_of(entry.get("call", ""))
        if entry["type"] == "intent":
            self.attempts += is_planned
            keys = entry["long"]["keys"] if "long" in entry else entry.get("request", ())
            self.to_functions += "function" in keys
            self.to_commands += "session" in keys
            if sent := entry.get("sent"):
                _count(self.went_to, str(sent["url"]))
            self.first = self.first or entry["time"]
            self._add_unsure(entry, +1)
        elif entry["type"] in ("outcome", "fault"):
            self.last = entry["time"]
            self._add_cost(entry)
            if entry["type"] == "fault":
                self.faults += is_planned
                self.interrupted += is_planned and entry["fault"]["kind"] == "interrupted"
                return
            self._add_service(entry)
            if is_planned:
                self._add_outcome(entry)
            else:
                self.inner += 1

    def merge(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            if isinstance(value, int | float):
                setattr(self, name, getattr(self, name) + value)
        for kind in ("missing", "served", "providers", "went_to"):
            for name, count in getattr(other, kind).items():
                _count(getattr(self, kind), name, count)
        _add_pair(self.tokens, other.tokens, +1)
        _add_pair(self.unsure_tokens, other.unsure_tokens, +1)
        self.batches |= other.batches
        self.first = min(filter(None, (self.first, other.first)), default=None)
        self.last = max(filter(None, (self.last, other.last)), default=None)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.merge(tally)
        return total

    @property
    def errors(self) -> int:
        return self.faults - self.interrupted

    @property
    def usable(self) -> int:
        return self.answered - sum(self.missing.values())

    @property
    def open_batches(self) -> list[str]:
        return [name for name, batch in self.batches.items() if batch["state"] != "closed"]

    @property
    def incomplete_batches(self) -> list[str]:
        """Open batches that have ended, and whose results kept lacking replies that the provider counts."""
        return [name for name, batch in self.batches.items() if batch["state"] == "incomplete"]

    def is_billed(self, batch: str) -> bool:
        """Whether the provider has reported one cost for the whole batch."""
        return self.batches[batch].get("cost_usd") is not None

    @property
    def spend(self) -> str:
        """The spending in words, for people. An unknown cost never reads as zero."""
        known = _dollars(self.cost_usd)
        if self.unpriced or self.unbounded:
            return f"{known} + unknown" if self.cost_usd else "unknown"
        return f"{known} + up to {_dollars(self.possible_usd)}" if self.possible_usd > 0 else known

    def _add_cost(self, entry: Entry) -> None:
        self.cost_usd += entry.get("cost_usd") or 0
        _add_pair(self.tokens, entry.get("usage"), +1)
        # Once its tokens or its cost are known, its limit no longer counts.
        if (entry.get("usage") is not None and "cut" not in entry) or "billed" in entry:
            self._add_unsure(entry, -1)
        elif entry.get("most_tokens"):
            self.cut += "cut" in entry

    def _add_to_batch(self, entry: Entry) -> None:
        name = entry["batch"]
        if entry["type"] == "intent":
            self.batches.setdefault(name, Batch(state="unsent", calls=0, replies=0))["calls"] += 1
        batch = self.batches[name]
        if entry["type"] == "outcome":
            batch["replies"] += 1
            self.batched += 1
        elif entry["type"] == "batch":
            batch |= cast(Batch, {key: said for key, said in entry.items() if key in _OF_BATCH})
            self.cost_usd += entry.get("cost_usd") or 0
            if entry["state"] == "sending":
                batch["sent"] = entry["time"]

    def _add_unsure(self, entry: Entry, sign: int) -> None:
        _add_pair(self.unsure_tokens, entry.get("most_tokens"), sign)
        self.unsure += sign * bool(entry.get("most_tokens"))
        if "most_usd" in entry:
            # Rounded, so that what is added and taken away again leaves nothing.
            self.possible_usd = round(self.possible_usd + sign * round(entry["most_usd"], 9), 9)
        elif entry.get("most_tokens"):
            self.unbounded += sign

    def _add_service(self, entry: Entry) -> None:
        is_bounded = "most_usd" in entry and entry.get("usage") is None
        is_paid_elsewhere = "billed" in entry or "reused" in entry
        self.unpriced += entry["cost_usd"] is None and not (is_bounded or is_paid_elsewhere)
        if served := entry.get("served_model"):
            _count(self.served, served)
        if provider := entry.get("provider"):
            _count(self.providers, provider)

    def _add_outcome(self, entry: Entry) -> None:
        self.answered += 1
        self.reused += "reused" in entry
        self.reminded += entry["call"].endswith(REMINDER)
        self.seconds += entry["seconds"]
        self.metered += entry.get("usage") is not None
        self.output_squares += (entry.get("usage") or (0, 0))[1] ** 2
        if (cause := entry["usable"]) != OK:
            _count(self.missing, cause)
        elif entry["reply"].get("status") == "cut_off":
            self.cut_off_used += 1
        self.recent.append(cause)
        del self.recent[:-RECENT_REPLIES]


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def _count(counts: dict[str, int], name: str, more: int = 1) -> None:
    counts[name] = counts.get(name, 0) + more


def _add_pair(total: list[int], pair: list[int] | None, sign: int) -> None:
    if pair:
        total[0] += sign * pair[0]
        total[1] += sign * pair[1]
