"""`luckproof repeats`: count repeated calls. Exit 1 unless within each threshold, and 2 on bad input."""

import argparse
import json
import re

from luckproof.cli import Command, discard_output
from luckproof.errors import InputError

REFERENCE = """\
reading:
  A folder is searched, with its subfolders, for .json, .jsonl, .ndjson, .traj and .eval. Files
  are UTF-8, or UTF-16 with a byte-order mark. One in no known format is skipped if it was found
  in a folder, and is bad input if you named it.
  OpenAI's or Anthropic's messages are a list, or an object with the list under `messages`,
  `conversation`, `history`, `trajectory`, `items`, or `input` and `output`. A file with one
  message on each line is one conversation. So are a trace's spans, and a subagent.
  A result is matched to its call by id, or else by the tool's name and then in order. Calls that
  share one result count as one, and parallel calls do not repeat each other. A session that was
  rewound is read with its abandoned branches. The calls that a fork copies count once; in Codex
  that needs OpenAI's random call ids.
  Whole conversations that share a call's random id are joined, in any order and across files.
  With --overlap same, so are those that share a call and every turn before it.

keys of --json:
  total, tools    calls, results, judged_by_text, failed, failed_by_text, declined, echoes,
                  calls_after_failure, repeats, exact_repeats, loops; and these, which sum to
                  repeats: repeats_blind, repeats_after_temporary, repeats_after_change,
                  repeats_succeeded, repeats_unanswered (with the declined ones); and
                  possible_blind and possible_loops, which a guess or unsaved arguments may hide
  conversations   all, with_failure, with_repeat, with_loop
  files           path, formats, conversations, total, bad_lines, skipped
  worst           up to five: file, line, conversation, call, action, error, failed_again, blind
  notes           name, text, count, first_file, first_line
  bad_lines       count, and the `first` 20: file, line (0 for the whole file), cause
  items           null, or path, written, shortened, unusable, over_limit
  error_pattern   yours, or null
  inert_tools     yours, each with its number of calls
  thresholds      option, limit, allowed, found, exceeded, possible, passed
  error           in place of all the rest, where nothing could be counted or written

limits:
  A line, a file of JSON that spans lines, or a sample of an .eval archive holds up to 64 million
  characters and 100 levels of nesting. In an archive or an events/ folder, a "line" is the
  sample's or event's number.
  JSON Lines are read in a stream; up to 32 million characters are held back to be joined. So a
  call has no result once 2,000 more are made, at most 500 conversations may be mixed at a time,
  and copies are looked for among the last 10,000 events, or 100,000 calls with random ids.
  An echo is looked for in an error's first and last 5,000 characters.
  An item's turn is cut to 2,000 characters, and a longer call makes no item. Its context keeps
  the system turn, the task and the newest exchanges, up to 8,000 characters. It has no right
  action or distractors. The file stops at 10,000 items or 32 MB.
"""


def add_arguments(parser: Command) -> None:
    parser.reference(REFERENCE)
    traces = "files or folders of traces, as your agent saved them, plain or in gzip"
    parser.path("traces", "TRACES", traces, nargs="+")
    parser.value(
        "--error-pattern", "REGEX", "what marks a result as a failure, in place of the built-in rule"
    )
    inert = "a tool that changes nothing, like `think`, and so ends no loop; give it once for each"
    parser.repeatable("--inert-tool", "NAME", inert)
    parser.value(
        "--overlap",
        None,
        "where one conversation begins with another and no id tells: whether they hold the same calls, "
        "as in a log of requests, or are separate runs",
        choices=("same", "separate"),
    )
    parser.value(
        "--max-blind",
        "N",
        "exit 1 on more blind repeats than N, or than N%% of the calls made after a failure",
    )
    parser.value("--max-loops", "N", "exit 1 on more loops than N, or than N%% of the conversations")
    parser.path("--items", "OUT.jsonl", "write the failed calls as probe items, to a new file")
    parser.flag("--json", "print the result as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.cli.repeats_text import report
    from luckproof.tasks.repeats.counting import bad_lines_error, count_repeats
    from luckproof.tasks.repeats.pairing import Rules
    from luckproof.tasks.repeats.totals import Threshold

    try:
        limits = {"--max-blind": arguments.max_blind, "--max-loops": arguments.max_loops}
        thresholds = [Threshold.read(option, text) for option, text in limits.items() if text is not None]
        rules = Rules(_pattern(arguments.error_pattern), tuple(arguments.inert_tool))
        result = count_repeats(arguments.traces, rules, arguments.items, arguments.overlap)
    except InputError as error:
        if arguments.json:
            print(json.dumps({"error": str(error)}))
        raise
    result["thresholds"] = [threshold.check(result) for threshold in thresholds]
    try:
        print(json.dumps(result, indent=2) if arguments.json else report(result), flush=True)
    except BrokenPipeError:  # The thresholds still decide the exit code.
        discard_output()
    if result["bad_lines"]["count"]:
        unwritten = "No items were written. Mend or remove those lines first." if arguments.items else ""
        raise bad_lines_error(result["bad_lines"], unwritten)
    return 0 if all(threshold["passed"] for threshold in result["thresholds"]) else 1


def _pattern(text: str | None) -> re.Pattern[str] | None:
    if text is None:
        return None
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"not a regular expression ({error}).", "--error-pattern") from None
    if pattern.search("") and pattern.search("x"):
        raise InputError(
            "it would match every result.", "--error-pattern", "Give one such as '^FAILED|denied'."
        )
    return pattern
