"""What `luckproof repeats` says to people. Every count stands beside what it is a count of."""

from collections.abc import Iterator, Sequence

from luckproof.protocol.calls import Json
from luckproof.protocol.text import printable
from luckproof.report.numbers import counted

_MOST_TOOLS = 15
_TOOL_CHARACTERS = 40
_KINDS = {
    "blind": "failed again, with no reason to expect otherwise (blind)",
    "after_temporary": "failed again, after an error that looked temporary",
    "after_change": "failed again, after another call succeeded or the user spoke",
    "succeeded": "succeeded",
    "unanswered": "had no result, or were declined",
}
_COLUMNS = ("calls", "failed", "echoes", "repeats", "exact", "blind", "loops")
_FILE_COLUMNS = ("calls", "failed", "by text", "repeats", "blind", "loops")
_COUNT_UNDER = {"exact": "exact_repeats", "blind": "repeats_blind", "by text": "judged_by_text"}


def report(result: Json) -> str:
    parts = (_files, _opening, _counts, _tools, _worst, _notes, _items, _thresholds)
    return "\n\n".join(filter(None, ("\n".join(part(result)) for part in parts)))


def _opening(result: Json) -> Iterator[str]:
    total = result["total"]
    if bad := result["bad_lines"]["count"]:
        yield f"INCOMPLETE: {counted(bad, 'bad line')} left out of all that follows."
    conversations = counted(result["conversations"]["all"], "conversation")
    formats = dict.fromkeys(name for file in result["files"] for name in file["formats"])
    read_as = f", read as {', '.join(formats)}" if len(result["files"]) == 1 else ""
    yield f"{conversations}, {counted(total['calls'], 'tool call')}{read_as}."
    by_text = f"{total['judged_by_text']:,} of {counted(total['results'], 'result')}"
    if not total["judged_by_text"]:
        yield "Every result was judged by its format's own sign: a flag, an exit code or a status line."
    elif result["error_pattern"]:
        yield f"{by_text} were judged by your --error-pattern."
    else:
        yield f"{by_text} have no flag or exit code, and were judged by a guess from their text."
        yield "It looks for an opening like `Error:` and misses other failures. See --error-pattern."


def _files(result: Json) -> Iterator[str]:
    rows: list[Sequence[str]] = [("file", "format", *_FILE_COLUMNS, "")]
    for file in result["files"]:
        counts = _cells(file["total"], _FILE_COLUMNS) if file["formats"] else [""] * len(_FILE_COLUMNS)
        remark = counted(file["bad_lines"], "bad line") if file["bad_lines"] else ""
        if file["skipped"]:
            remark = "skipped: no known format"
        rows.append((_printable(file["path"]), _printable(", ".join(file["formats"])), *counts, remark))
    if len(result["files"]) > 1:
        yield from _aligned(rows, left=(0, 1, len(rows[0]) - 1))


def _cells(counts: Json, headings: Sequence[str]) -> list[str]:
    return [f"{counts[_COUNT_UNDER.get(heading, heading)]:,}" for heading in headings]


def _counts(result: Json) -> Iterator[str]:
    total, conversations = result["total"], result["conversations"]
    guessed = ""
    if total["judged_by_text"] and not result["error_pattern"]:
        guessed = f" ({total['failed_by_text']:,} guessed from text; there may be more)"
    later = (total["calls_after_failure"], "calls made after a failure")
    with_failure = (conversations["with_failure"], "with a failure")
    rows = [_share("Failed calls", total["failed"], total["results"], f"calls with a result{guessed}")]
    if total["declined"]:
        rows.append(
            _share("Declined by the user", total["declined"], total["results"], "calls with a result")
        )
    rows += [
        _share("Errors that echo arguments", total["echoes"], total["failed"], "failed calls"),
        _share("Exact repeats", total["exact_repeats"], *later),
        _share("Repeats, once normalised", total["repeats"], *later),
        *(("", f"{n:,}", "", text) for kind, text in _KINDS.items() if (n := total[f"repeats_{kind}"])),
        _share("Conversations with a loop", conversations["with_loop"], *with_failure),
    ]
    yield from _aligned(rows, left=(0, 3))


def _share(name: str, count: int, among: int, what: str) -> tuple[str, ...]:
    return name, f"{count:,}", f"{count / among:.1%}" if among else "", f"of {among:,} {what}"


def _tools(result: Json) -> Iterator[str]:
    tools = list(result["tools"].items())
    rows = [
        (_printable(tool[:_TOOL_CHARACTERS]), *_cells(counts, _COLUMNS))
        for tool, counts in tools[:_MOST_TOOLS]
    ]
    yield from _aligned([("tool", *_COLUMNS), *rows], left=(0,))
    if len(tools) > _MOST_TOOLS:
        yield f"--json lists all {len(tools):,} tools."


def _worst(result: Json) -> Iterator[str]:
    for example in result["worst"]:
        place = f"Line {example['line']}"
        if len(result["files"]) > 1:
            place = f"{_printable(example['file'])}, line {example['line']}"
        if example["conversation"] != example["line"]:
            place += f" (conversation {example['conversation']})"
        times = counted(example["failed_again"], "more time")
        yield f"{place}, call {example['call']} failed {times} ({example['blind']:,} blind):"
        yield f"  | {_printable(example['action'])}"
        yield f"  | {_printable(example['error'])}"


def _notes(result: Json) -> Iterator[str]:
    for note in result["notes"]:
        file = f" of {_printable(note['first_file'])}" if len(result["files"]) > 1 else ""
        yield f"Note: {note['text']}: {note['count']:,}, the first from line {note['first_line']}{file}."
    for name, calls in result["inert_tools"].items():
        if not calls:
            yield f"Note: --inert-tool {_printable(name)} names no tool that was called."


def _thresholds(result: Json) -> Iterator[str]:
    for one in result["thresholds"]:
        verdict = "EXCEEDED" if one["exceeded"] else "Within" if one["passed"] else "UNDECIDED"
        yield f"{verdict} {one['option']} {one['limit']}: found {one['found']:,}, allowed {one['allowed']:,}."
        if not (one["passed"] or one["exceeded"]):
            yield f"  There may be {one['possible']:,}: identical results may be failures."
            yield "  Say what marks a failure with --error-pattern, or save a flag with each result."
            if any(note["name"] == "no_arguments" for note in result["notes"]):
                yield "  Calls whose arguments were not saved may be repeats, too. Record the arguments."


def _items(result: Json) -> Iterator[str]:
    if (items := result["items"]) is None:
        return
    if items["written"]:
        written = counted(items["written"], "item")
        yield f"Wrote {written} to {items['path']} ({items['shortened']:,} shortened)."
        yield "They quote your transcripts, so a study that uses them is published only once you agree."
    else:
        yield "No failed call makes an item, so no file was written."
    if items["unusable"]:
        yield f"Left out, as too long or with no user turn before them: {items['unusable']:,}."
    if items["over_limit"]:
        yield f"Left out, as more than a protocol can read: the last {items['over_limit']:,}."


def _aligned(rows: Sequence[Sequence[str]], left: Sequence[int]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{'<' if at in left else '>'}{widths[at]}}" for at, cell in enumerate(row))
        yield "  ".join(cells).rstrip()


def _printable(text: str) -> str:
    """The text without control characters, so that it cannot drive the terminal or pass for our line."""
    return printable(text, kept="")
