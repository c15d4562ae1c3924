"""The other runs that the authors' study folder knew of, in words."""

from collections.abc import Sequence
from typing import NamedTuple

from luckproof.records.registration.manifest import OtherRun
from luckproof.report.numbers import counted

_MOST_NAMED = 5


def other_runs_sentence(runs: Sequence[OtherRun] | None) -> str:
    if runs is None:
        return ""
    registered = [run for run in runs if run["mode"] == "confirmatory"]
    pilots = counted(len(runs) - len(registered), "pilot")
    others = counted(len(registered), "other registered run")
    if described := [run for run in registered if "created" in run]:
        others += f" ({'among them ' if described != registered else ''}{_named(described)})"
    listed = f"{pilots} and {others}" if runs else "no pilot and no other run"
    return f"The record lists {listed} from the authors' study folder. Others cannot be ruled out."


class Study(NamedTuple):
    """A study's identity, which tells whether another run has shown the authors its result."""

    protocol: str
    hash: str
    calls_on_fixed_worlds: int | None
    """The number of planned calls. None if the seed gives each pilot other worlds."""


def foreknowledge(runs: Sequence[OtherRun], study: Study) -> list[str]:
    """Cautions on the runs that had this protocol's name, or its contrasts and models."""
    same = [r for r in runs if protocol_of(r) == study.protocol or r.get("study") == study.hash]
    lines = []
    if repeats := [run for run in same if run["mode"] == "confirmatory" and run["replies"]]:
        times = "once" if len(repeats) == 1 else f"{len(repeats):,} times"
        lines.append(
            f"This study was run {times} before ({_named(repeats)}). This record does not hold those "
            "results, and its intervals do not allow for a choice among runs."
        )
    calls = study.calls_on_fixed_worlds
    if pilots := [run for run in same if run["mode"] == "pilot" and calls and run["replies"] > calls / 2]:
        lines.append(
            "The worlds are fixed rows, and a pilot made more than half as many calls as this run plans "
            f"({_named(pilots)}). So the authors may have seen most of this result before they registered."
        )
    return lines


def protocol_of(run: OtherRun) -> str:
    """The name of the run's protocol. Empty where the record does not name it."""
    return run.get("name", "").partition("/")[0]


def _named(runs: Sequence[OtherRun]) -> str:
    each = [
        f"{r.get('name', 'under another name')}, frozen {r['created'][:10]}, {r['replies']:,} replies"
        for r in runs[:_MOST_NAMED]
    ]
    if more := len(runs) - len(each):
        each.append(f"and {more:,} more")
    return "; ".join(each)
