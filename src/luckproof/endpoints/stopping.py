"""When an endpoint has had enough: too many replies that are missing, or too many calls with none."""

import shlex
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from luckproof.protocol.calls import OK
from luckproof.records.tally import RECENT_REPLIES, Tally

MAX_MISSING = 20
"""The most of the last 100 replies that may be missing, and of the last 100 calls that may fail."""
_FAILED_IN_A_ROW = 3
_SAME_AGE = 0.8


class MissingReplies:
    """An endpoint's last replies, across its stages."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._recent = deque((cause for tally in tallies for cause in tally.recent), RECENT_REPLIES)
        self._answered = sum(tally.answered for tally in tallies)
        # Trouble from the start lies in the protocol, and stays. Later trouble may have passed.
        if self._missing > MAX_MISSING and self._answered > RECENT_REPLIES:
            self._recent.clear()

    def add(self, usable: str) -> None:
        self._recent.append(usable)
        self._answered += 1

    def reason_to_pause(self, record: Path) -> str:
        if self._missing <= MAX_MISSING:
            return ""
        missing = Counter(cause for cause in self._recent if cause != OK)
        causes = ", ".join(f"{count} {cause}" for cause, count in sorted(missing.items()))
        sentences = [f"{missing.total()} of its last {len(self._recent)} replies are missing ({causes})."]
        if missing.keys() & {"cut_off", "empty"}:
            sentences.append("A reasoning model may be spending its whole `max_tokens` on reasoning.")
        sentences.append(f"Read them with `luckproof readings {shlex.quote(str(record))}`.")
        if self._answered > RECENT_REPLIES:
            sentences.append("If the trouble has passed, the same command goes on with the other calls.")
        return " ".join(sentences)

    @property
    def are_few(self) -> bool:
        """Whether there are replies, and at their rate there would be no pause."""
        return bool(self._recent) and self._missing / len(self._recent) <= MAX_MISSING / RECENT_REPLIES

    @property
    def _missing(self) -> int:
        return len(self._recent) - self._recent.count(OK)


class FailedCalls:
    """Tells an outage from a few prompts that always fail, by whether other calls get a reply."""

    def __init__(self) -> None:
        self._failed: deque[bool] = deque(maxlen=RECENT_REPLIES)
        self._in_a_row = 0

    def add(self, failed: bool) -> None:
        self._failed.append(failed)
        self._in_a_row = self._in_a_row + 1 if failed else 0

    @property
    def may_be_an_outage(self) -> bool:
        return self._in_a_row >= _FAILED_IN_A_ROW

    @property
    def too_many(self) -> bool:
        return self._failed.count(True) > MAX_MISSING

    def __str__(self) -> str:
        if self.may_be_an_outage:
            return f"{self._in_a_row} calls in a row got no reply"
        return f"{self._failed.count(True)} of its last {len(self._failed)} calls got no reply"


def advice_on_cuts(ages_s: Sequence[float]) -> str:
    """The advice for tries that were cut off after a long silence, though within `timeout_s`."""
    if len(ages_s) > 1 and min(ages_s) >= _SAME_AGE * max(ages_s):
        cause = f"Every try died at the same age, about {fmean(ages_s):.0f} s, as at a gateway's time limit."
    else:
        cause = f"The tries died after up to {max(ages_s):.0f} s of silence, perhaps at a gateway or proxy."
    return (
        f"{cause} Each may have been billed. Raise the gateway's limit, or reach the model by another route "
        "or in batches, and run the same command."
    )
