"""One cap on a run's spending, shared by jobs that may be on different machines.

Before a request leaves, room for it is claimed in a ledger. The ledger only speaks for jobs that are alive;
for all others the journals do, so losing it loses nothing.

A job waits for room only while it has no batch open. So whoever holds room either has calls in flight, or
is on the way to its batches, and no two jobs wait for each other.
"""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TypedDict

from luckproof.endpoints.pacing import rest
from luckproof.endpoints.prices import Price
from luckproof.errors import UnfinishedError
from luckproof.protocol.calls import Json
from luckproof.protocol.files import is_locked, locked, version_of, write_atomically
from luckproof.records.journal import Journal
from luckproof.records.progress_notes import last_note, read_progress
from luckproof.records.run_journals import endpoint_of, journal_paths
from luckproof.records.stored import decode
from luckproof.records.tally import Tally

LONG_REPLY_TOKENS = 16_384
"""Up to this limit, a live call reserves the most that it can cost. Beyond it, a run would crawl."""
_TIMES_THE_MEAN = 2
_REPLIES_TO_KNOW = 8
"""How many replies must come before a call may reserve less than the most that it can cost."""
_UNPRICED_TOKENS = 65_536
"""What may be asked at once of a server that has yet to show whether it bills: under $5 at $75 a million."""
_CALLS_CLAIMED_AHEAD = 8
_SHARE_CLAIMED_AHEAD = 1 / 32
"""The most of the remaining room that a job claims ahead, so that it cannot keep the others waiting."""
_RETRY_S = 0.1


class BudgetUsedUpError(UnfinishedError):
    """The budget is used up: no call fits the cap, and no room can come back."""


class _Claim(TypedDict):
    claim: float
    busy: bool
    """Whether calls are under way, so that some of the claim may come back."""


class _Spending:
    """What a journal's calls have cost, and what those of unknown cost count for."""

    def __init__(
        self,
        path: Path,
        tally: Tally,
        price_of: Callable[[Path], Price | None],
        is_default: bool,
        live: int = 0,
    ) -> None:
        """`live` is the number of calls in flight."""
        self._is_default, self._price = is_default, partial(price_of, path)
        self.replies = max(0, tally.metered - tally.reused) + tally.inner
        # A price that was given later also counts for the replies that had none.
        price = self._price() if tally.unpriced else None
        self.usd = max(tally.cost_usd, price.of(tally.tokens) if price else 0)
        self.mean_usd = self.usd / max(tally.answered - tally.reused + tally.inner, 1)
        if tally.unsure:
            most_usd = tally.possible_usd / tally.unsure
            tokens = [total / tally.unsure for total in tally.unsure_tokens]
            in_batch, uncut = bool(tally.open_batches), tally.unsure - tally.cut
            under_way = uncut if in_batch else min(live, uncut)
            # A call that was cut had thought longer than the others, and may have gone on to its limit.
            self.usd += tally.cut * most_usd + under_way * self.reserve(most_usd, tokens, in_batch)
            self.usd += (uncut - under_way) * self._likely(most_usd, tokens, in_batch)

    def reserve(self, most_usd: float, tokens: Sequence[float], in_batch: bool) -> float:
        """What a call under way counts for. `tokens` are the most that it can use, in and out."""
        likely_usd = self._likely(most_usd, tokens, in_batch)
        if in_batch and not self._is_default:  # Each further round of batches may take a day.
            return likely_usd
        return max(most_usd / max(1, 1 + self.replies - _REPLIES_TO_KNOW), likely_usd)

    def of_prompt(self, most_usd: float, tokens: Sequence[float]) -> float:
        """The prompt's part of `most_usd`. No mean can stand in for it: a table may end in its long rows."""
        price = self._price() if most_usd else None
        if price is None or not price.of(tokens):
            return 0
        return most_usd * price.of((tokens[0], 0)) / price.of(tokens)

    def _likely(self, most_usd: float, tokens: Sequence[float], in_batch: bool) -> float:
        """What a call of unknown cost counts for: its whole prompt, and a reply that starts as a long one."""
        if self.mean_usd > most_usd:  # The reported costs show the price to be too low, or there is none.
            return _TIMES_THE_MEAN * self.mean_usd
        limit = tokens[1]
        if limit <= LONG_REPLY_TOKENS and not in_batch:
            return most_usd
        prompt_usd = self.of_prompt(most_usd, tokens)
        long_reply_usd = (most_usd - prompt_usd) * LONG_REPLY_TOKENS / max(limit, LONG_REPLY_TOKENS)
        reply_usd = max(_TIMES_THE_MEAN * self.mean_usd, long_reply_usd / (1 + self.replies))
        return min(prompt_usd + reply_usd, most_usd)


class Budget:
    """One job's part in the cap. A job has a journal for each endpoint that it calls."""

    def __init__(
        self,
        folder: Path,
        journals: Sequence[Journal],
        cap: float,
        price_of: Callable[[str], Price | None],
        is_default: bool,
    ) -> None:
        """`is_default` is true where the user has named no budget."""
        self._is_default = is_default
        self._folder, self._journals, self._cap = folder, journals, cap
        self._price_of = cache(lambda journal: price_of(endpoint_of(journal)))
        self._claims: dict[str, _Claim] = {}
        self._granted: dict[str, float] = {}
        """The claims that were found to fit the cap. Calls within them leave without a look at the ledger."""
        self._in_flight = dict.fromkeys((journal.name for journal in journals), 0)
        self._settled: dict[Path, tuple[str, float]] = {}
        self._queue = asyncio.Lock()
        self.needed_usd = 0.0
        """Once the budget is used up: the least budget that would let the next call leave."""
        self.update()

    @property
    def holds_up(self) -> bool:
        """Whether this job does nothing but wait for room that other jobs hold."""
        return self._queue.locked() and not any(self._in_flight.values())

    async def claim(
        self, journal: Journal, limits: Json, stopped: asyncio.Event, in_batch: bool = False
    ) -> bool:
        """Whether the call may leave. If not, the job is stopped, or must first collect its batches.

        If so, the caller must journal its intent before it next awaits: that spends the claim.
        """
        most_usd, tokens = limits["most_usd"] or 0, limits["most_tokens"] or (0, 0)
        limit = tokens[1]
        async with self._queue:
            while not stopped.is_set():
                if limits["most_usd"] is None and self._has_enough_unpriced(journal, limit):
                    await rest(_RETRY_S, stopped)
                    continue
                spending = self._spending(journal)
                spent, need = spending.usd, spending.reserve(most_usd, tokens, in_batch)
                if not need or spent + need <= self._granted.get(journal.name, 0):
                    return True
                with self._ledger() as ledger:
                    taken, is_busy = self._taken(ledger)
                    room = self._cap - taken
                    # Alone, a call with no tight limit goes on its likely cost, or small budgets buy nothing.
                    usual_usd = spending.of_prompt(most_usd, tokens) + spending.mean_usd
                    goes_alone = not is_busy and limit > LONG_REPLY_TOKENS and usual_usd < room
                    if need <= room or (goes_alone and not (self._is_default and taken > self._cap / 2)):
                        ahead = min(need * _CALLS_CLAIMED_AHEAD, (room - need) * _SHARE_CLAIMED_AHEAD)
                        usd = spent + need + max(ahead, 0)
                        self._claims[journal.name] = _Claim(claim=usd, busy=True)
                        self._granted = {journal.name: usd} if need <= room else {}
                        return True
                if any(one.batched for one in self._journals):
                    return False
                if not is_busy:
                    self.needed_usd = taken + need
                    raise BudgetUsedUpError(
                        f"the budget of ${self._cap:g} is used up: ${taken:,.4f} is spent or may be, and "
                        f"the next call needs ${need:,.4f}."
                    )
                await rest(_RETRY_S, stopped)
        return False

    @contextmanager
    def in_flight(self, journal: Journal) -> Iterator[None]:
        self._in_flight[journal.name] += 1
        try:
            yield
        finally:
            self._in_flight[journal.name] -= 1
        if self._spending(journal).usd > self._claims[journal.name]["claim"]:
            self.update()

    def update(self) -> None:
        """Tells the other jobs what this one has spent, and gives back the room that it is not using."""
        if (claims := self._exact_claims()) != self._claims:
            self._claims, self._granted = claims, {}
            with suppress(OSError), self._ledger():  # A full disk is the journal's to report.
                pass

    def _has_enough_unpriced(self, journal: Journal, limit: int) -> bool:
        """Whether enough calls with no price are in flight. If the server bills, each reply allows more."""
        tally, flying = journal.tally, self._in_flight[journal.name]
        replies = max(0, tally.answered - tally.reused) + tally.inner
        may_bill = not replies or tally.cost_usd > 0
        return may_bill and flying > 0 and (flying + 1) * limit > _UNPRICED_TOKENS * (1 + replies)

    def _exact_claims(self) -> dict[str, _Claim]:
        claims = {}
        for journal in self._journals:
            usd = self._spending(journal).usd
            is_busy = usd > 0 and bool(self._in_flight[journal.name] or journal.batched)
            claims[journal.name] = _Claim(claim=usd, busy=is_busy)
        return claims

    @contextmanager
    def _ledger(self) -> Iterator[dict[str, _Claim]]:
        """Yields every job's claims, under a lock. On leaving, this job's claims are written."""
        path = self._folder / "work/budget.json"
        with locked(path.with_suffix(".lock")):
            try:
                ledger = decode(path.read_bytes(), dict[str, _Claim])
            except (OSError, ValueError):
                ledger = {}
            yield ledger
            write_atomically(path, json.dumps(ledger | self._claims), durable=False)

    def _taken(self, ledger: dict[str, _Claim]) -> tuple[float, bool]:
        """What the whole run has spent or reserved, and whether any of that may come back."""
        self._claims, self._granted = self._exact_claims(), {}
        claims = list(self._claims.values())
        for path in journal_paths(self._folder):
            if (name := f"{path.parent.name}/{path.name}") in self._claims:
                continue
            if name in ledger and is_locked(path):
                # The claim may be left from before a restart.
                usd = max(ledger[name]["claim"], last_note(path).tally.cost_usd)
                claims.append(_Claim(claim=usd, busy=ledger[name]["busy"]))
            else:
                ledger.pop(name, None)
                claims.append(_Claim(claim=self._settled_usd(path), busy=False))
        return sum(one["claim"] for one in claims), any(one["busy"] for one in claims)

    def _settled_usd(self, path: Path) -> float:
        version = version_of(path)
        if path not in self._settled or self._settled[path][0] != version:
            tally = Journal(path).tally if is_locked(path) else read_progress(path).tally
            self._settled[path] = (version, _Spending(path, tally, self._price_of, self._is_default).usd)
        return self._settled[path][1]

    def _spending(self, journal: Journal) -> _Spending:
        live = self._in_flight[journal.name]
        return _Spending(journal.path, journal.tally, self._price_of, self._is_default, live)
