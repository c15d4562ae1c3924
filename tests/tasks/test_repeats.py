"""`luckproof repeats` and `luckproof.describe_failure`."""

import gzip
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import luckproof
from luckproof.cli import main
from luckproof.designs.echo.items import items_text, read_items
from luckproof.tasks.repeats import probes, trace_file
from luckproof.tasks.repeats.failure_signs import echoes, judge, looks_temporary
from luckproof.tasks.repeats.pairing import Rules
from luckproof.tasks.repeats.probes import CONTEXT_CHARACTERS
from luckproof.tasks.repeats.recognising import Recogniser
from luckproof.tasks.repeats.totals import Conversation, Summary
from luckproof.tasks.repeats.transcript import Arguments, Place, Result

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/made-up-traces.jsonl"
LINES = EXAMPLE.read_text().splitlines()
ERROR, BUSY, FINE = "Error: no", "Error: rate limit", "done"
USER = {"role": "user", "content": "Go on."}


# A turn is a list of parallel (tool, arguments, result), or None where the user speaks.
def chat(turn, ids, order):
    calls = [
        {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for id, (tool, arguments, _) in zip(ids, turn, strict=True)
    ]
    results = [{"role": "tool", "tool_call_id": ids[at], "content": turn[at][2]} for at in order]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def responses(turn, ids, order):
    calls = [
        {"type": "function_call", "id": "fc", "call_id": id, "name": tool, "arguments": json.dumps(arguments)}
        for id, (tool, arguments, _) in zip(ids, turn, strict=True)
    ]
    results = [{"type": "function_call_output", "call_id": ids[at], "output": turn[at][2]} for at in order]
    return [{"type": "reasoning", "summary": []}, *calls, *results]


def anthropic(turn, ids, order):
    calls = [
        {"type": "tool_use", "id": id, "name": tool, "input": arguments}
        for id, (tool, arguments, _) in zip(ids, turn, strict=True)
    ]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": ids[at],
            "content": [{"type": "text", "text": turn[at][2]}],
            "is_error": turn[at][2] != FINE,
        }
        for at in order
    ]
    thought = {"type": "thinking", "thinking": "Hm."}
    return [{"role": "assistant", "content": [thought, *calls]}, {"role": "user", "content": results}]


def conversation(turns, form=chat, shuffle=lambda order: None, same_ids=False):
    messages = [USER]
    for number, turn in enumerate(turns):
        if turn is None:
            messages.append(USER)
            continue
        order = [at for at, (*_, result) in enumerate(turn) if result is not None]
        shuffle(order)
        messages += form(turn, [f"{0 if same_ids else number}-{at}" for at in range(len(turn))], order)
    return messages


class Probes(list):
    add = list.extend


def totals(messages, found_probes=None):
    summary = Summary()
    for piece in Recogniser().read(messages):
        counted = Conversation(Place("t", 1, 1), Rules(), summary, found_probes)
        counted.add(piece)
        counted.close()
    return Counter(summary.as_json()["total"])


@pytest.fixture
def repeats(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(content, *words, expect=0, as_json=True):
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        Path("t.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
        code = main(["repeats", "t.jsonl", *words, *["--json"] * as_json])
        out, err = capsys.readouterr()
        assert code == expect, out + err
        return json.loads(out) if as_json else (out, err)

    return run


def test_the_manual_shows_what_the_example_prints(repeats):
    out, _ = repeats(EXAMPLE.read_bytes(), as_json=False)
    shown = (ROOT / "docs/repeats.md").read_text().split("\n...\n")[1]
    assert "Exact repeats" in shown and shown in out


def f(result, **arguments):
    return ("f", arguments, result)


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([[f(ERROR), f(ERROR), f(ERROR)]], {}),
        ([[f(ERROR)], [f(ERROR)]], {"blind": 1}),
        ([[f(ERROR)], [f(ERROR), f(ERROR)]], {"blind": 2}),
        ([[f(ERROR)]] * 5, {"blind": 4, "loops": 1}),
        ([[f(ERROR, a=1)], [f(ERROR, a=2)]] * 3, {"blind": 4, "loops": 2}),
        ([[f(BUSY)], [f(BUSY)], [f(FINE)]], {"after_temporary": 1, "succeeded": 1}),
        ([[f(ERROR)], [f(FINE)], [f(FINE)], [f(ERROR)]], {"succeeded": 1}),
        ([[f(ERROR)], [f(FINE, a=1)]] * 3, {"after_change": 2}),
        ([[f(ERROR)], [f(FINE, a=1), f(ERROR)]], {"after_change": 1}),
        ([[f(FINE, a=1), f(ERROR)], [f(ERROR)]], {"blind": 1}),
        ([[f(ERROR)], None, [f(ERROR)]], {"after_change": 1}),
        ([[f(ERROR)], [f(None)]], {"unanswered": 1}),
        ([[f(None)], [f(ERROR)]], {}),
        ([[f(ERROR)], [("g", {}, ERROR)]], {}),
    ],
)
def test_each_kind_of_repeat_is_told_apart(turns, expected):
    found = totals(conversation(turns))
    kinds = {name.removeprefix("repeats_"): n for name, n in found.items() if name.startswith("repeats_")}
    assert {name: n for name, n in (kinds | {"loops": found["loops"]}).items() if n} == expected


CALLS = st.tuples(
    st.sampled_from("fg"),
    st.sampled_from([{"a": 1, "b": 2}, {"b": 2, "a": 1}, {}]),
    st.sampled_from([ERROR, ERROR, ERROR, BUSY, FINE, None]),
)
TURNS = st.lists(
    st.one_of(st.none(), *[st.lists(CALLS, min_size=1, max_size=3)] * 3), min_size=4, max_size=14
)


def by_definition(turns):
    """The manual's definitions, applied to every pair of calls."""
    flat = [(n, *call) for n, turn in enumerate(turns) for call in turn or [("user", None, FINE)]]
    counts = Counter()
    for at, (turn, tool, arguments, result) in enumerate(flat):
        seen = [(i, call) for i, call in enumerate(flat) if call[0] < turn and call[3] is not None]
        if tool == "user":
            continue
        counts.update(calls=1, failed=result in (ERROR, BUSY))
        counts["calls_after_failure"] += any(call[3] != FINE for _, call in seen)
        same = [(i, call) for i, call in seen if call[1:3] == (tool, arguments)]
        standing = [(i, call) for i, call in same if not any(j >= i and c[3] == FINE for j, c in same)]
        if standing:
            last, (*_, error) = standing[-1]
            changed = any(call[3] == FINE for call in flat[last:at])
            again = "after_change" if changed else "after_temporary" if error == BUSY else "blind"
            counts.update(
                ["repeats", "repeats_" + {FINE: "succeeded", None: "unanswered"}.get(result, again)]
            )
            counts["exact_repeats"] += any(list(call[2]) == list(arguments) for _, call in standing)
    return counts


@pytest.mark.parametrize("form", [chat, responses, anthropic])
@given(turns=TURNS, random=st.randoms(use_true_random=False))
def test_counts_follow_the_definitions_in_any_format_and_order_of_results(form, turns, random):
    found = totals(conversation(turns, form, random.shuffle))
    assert found["loops"] == totals(conversation(turns))["loops"]
    for name in ("results", "judged_by_text", "failed_by_text", "loops"):
        del found[name]
    del found["possible_blind"], found["possible_loops"]
    assert found == by_definition(turns)


@given(turns=TURNS)
def test_ids_may_be_used_again_in_every_turn(turns):
    turns = [turn for turn in turns if turn is None or any(result for *_, result in turn)]
    assert totals(conversation(turns, same_ids=True)) == totals(conversation(turns))


def legacy(*steps):
    return [USER] + [
        message
        for arguments, result in steps
        for message in (
            {"role": "assistant", "function_call": {"name": "f", "arguments": arguments}},
            {"role": "function", "name": "f", "content": result},
        )
    ]


@pytest.mark.parametrize(
    ("first", "second", "exact", "normalised"),
    [
        ('{"a": 1}', '{"a": 1}', 1, 1),
        ('{"a": 1, "b": "é"}', '{ "b":"\\u00e9","a":1.0}', 0, 1),
        ("", "{}", 0, 1),
        ('{"a": ', '{"a": ', 1, 1),
        ('{"a": 1', '{"a": 1}', 0, 0),
        ('{"a": "1"}', '{"a": 1}', 0, 0),
        ('{"a": true}', '{"a": 1}', 0, 0),
        ('{"a": "Readme"}', '{"a": "README"}', 0, 0),
        ('{"a": " x"}', '{"a": "x"}', 0, 0),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', 0, 0),
        ('{"a": 9007199254740993}', '{"a": 9007199254740992}', 0, 0),
        pytest.param("[" * 5000, "[" * 5000, 1, 1, id="deep"),
    ],
)
def test_normalising_ignores_only_how_a_value_is_written(first, second, exact, normalised):
    found = totals(legacy((first, ERROR), (second, ERROR)))
    assert (found["exact_repeats"], found["repeats"]) == (exact, normalised)


def test_other_shapes_of_call_are_read_once_each():
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    parallel = [{"function": {"name": name, "arguments": {}}} for name in "gh"]
    found = totals(
        [
            USER,
            {"role": "assistant", "content": [use], "tool_calls": [{"id": "1", "name": "f", "args": {}}]},
            {"role": "tool", "tool_call_id": "1", "content": "no", "status": "error"},
            {"type": "mcp_call", "id": "2", "name": "f", "arguments": "{}", "error": "no"},
            {"type": "custom_tool_call", "call_id": "3", "name": "sh", "input": "ls"},
            {"type": "custom_tool_call_output", "call_id": "3", "output": ERROR},
            {"role": "assistant", "tool_calls": parallel},
            {"role": "tool", "tool_name": "h", "content": ERROR},
            {"role": "tool", "content": FINE},
            {"role": "assistant", "tool_calls": parallel},
        ]
    )
    assert [found[name] for name in ("calls", "results", "failed", "repeats")] == [7, 5, 4, 2]


FAILURES = [
    *("[Your proposed edit has introduced new syntax error(s).", "No replacement was performed, old_str"),
    *("bash: foo: command not found", "apply_patch verification failed: x"),
    "Starting\nTraceback (most recent call last):\n  File x\nKeyError: 'a'",
    *("Error: x", "ERROR", "[error] x", "Error executing tool f: x", "Error 404", "fatal: not a repository"),
    *("json.JSONDecodeError: x", "Traceback (most recent call last):", "Failed to open x", "Exit code 2"),
    *("<tool_use_error>x</tool_use_error>", "An error occurred while running the tool.", "HTTP 503"),
    *('{"error": {"code": 1}}', '{"success": false}', '{"status": "error"}', '{"exit_code": 1}'),
    *(
        '{"output": "", "metadata": {"exit_code": 1}}',
        "{'error': 'x'}",
        '"Error: x"',
        "1 validation error for F",
    ),
]
SUCCESSES = [
    "Starting\nTraceback (most recent call last):\nKeyError: 'a'\nCaught, as expected.",
    *(
        "",
        "0 errors",
        "No errors found.",
        "Error rate: 0.2",
        "Errors: 0",
        "Error: none",
        "Failed: 0, passed: 3",
    ),
    *(
        "Error handling in Python",
        "Exit code 0",
        "500 rows",
        "def f():\n    raise ValueError('x')",
        "Terror: 1",
    ),
    *('{"error": null}', '{"errors": []}', '{"error": 0.03}', '{"status": 200}', "{'error': None}"),
    '{"rows": [{"error": "x"}]}',
]


@pytest.mark.parametrize("text", FAILURES + SUCCESSES)
def test_the_guess_at_failure(text):
    assert judge(Result("", "", text, None), None).outcome == ("failed" if text in FAILURES else "succeeded")


def test_a_flag_outranks_the_guess_and_a_pattern_replaces_it():
    cases = [(ERROR, False), (FINE, True), (ERROR, None), ("nope", None), ("nope", False)]
    for pattern, expected in ((None, [0, 1, 1, 0, 0]), (re.compile("^nope"), [0, 1, 0, 1, 1])):
        assert [judge(Result("", "", *case), pattern).outcome == "failed" for case in cases] == expected


def test_the_report_says_how_failure_was_judged(repeats):
    lines = [conversation([[f("Sorry, not found.")]] * 2)]
    out, _ = repeats(lines, as_json=False)
    assert "2 of 2 results have no flag or exit code, and were judged by a guess" in out
    assert re.search(r"Failed calls +0 .*0 guessed from text; there may be more", out)
    assert "taken for successes: 2" in out
    out, _ = repeats(lines, "--error-pattern", "^Sorry", as_json=False)
    assert "2 of 2 results were judged by your --error-pattern" in out
    assert "Note" not in out and "guess" not in out
    for pattern in ("(", "error|"):
        assert "--error-pattern" in repeats(lines, "--error-pattern", pattern, expect=2)["error"]


@pytest.mark.parametrize(
    ("value", "error", "echoed", "temporary"),
    [
        ("a b.txt", "No file 'a b.txt'", True, False),
        ('say "hi"\n', '{"error": "bad: say \\"hi\\"\\n"}', True, False),
        ({"deep": [12345]}, "12345 timed out", True, True),
        ("word " * 100, "bad: " + "word " * 50 + "...", True, False),
        ("a", "Expected a number for timeout", False, False),
        ("list", "listing: HTTP 503", False, True),
        (True, "Set it to true or false", False, False),
        ("rate limit", "No page named rate limit", True, False),
    ],
)
def test_what_an_error_says(value, error, echoed, temporary):
    arguments = Arguments.read({"x": value})
    assert (echoes(error, arguments), looks_temporary(error, arguments)) == (echoed, temporary)


def test_whatever_could_bend_the_figures_is_noted(repeats):
    start = conversation([[f(FINE)]])
    odd = [{"type": "web_search_call"}, {"role": "tool", "tool_call_id": "?", "content": ERROR}]
    lines = [start, legacy(("{", ERROR)), conversation([[f(ERROR)], [f(None)]]), odd]
    notes = {note["name"]: (note["count"], note["first_line"]) for note in repeats(lines)["notes"]}
    expected = {"not_json": 2, "unanswered": 3, "unread": 4, "unmatched": 4}
    assert notes == {name: (1, line) for name, line in expected.items()}


WHOLE = [json.loads(line) for line in LINES]
SAVED = {
    "bom and crlf": ("\ufeff" + "\r\n".join(LINES)).encode(),
    "joined files": "".join(f"\ufeff{line}\n\n" for line in LINES).encode(),
    "utf-16": "\r\n".join(LINES).encode("utf-16"),
    "roles in capitals": "\n".join(LINES).replace('"assistant"', '"ASSISTANT"'),
    "array": json.dumps(WHOLE),
    "array by line": "[" + ",\n".join(LINES) + "]",
    "indented array": "\n" + json.dumps(WHOLE, indent=2),
    "indented objects": "\n".join(json.dumps(one, indent=2) for one in WHOLE),
    "bare lists": [one.get("messages") or one["input"] for one in WHOLE],
    "messages as text": [{"messages": json.dumps(one.get("messages") or one["input"])} for one in WHOLE],
}


@pytest.mark.parametrize("form", SAVED)
def test_the_way_a_file_was_saved_changes_no_count(repeats, form):
    found, expected = repeats(SAVED[form]), repeats(EXAMPLE.read_bytes())
    assert all(found[key] == expected[key] for key in ("conversations", "total", "tools", "notes"))


def test_an_example_is_placed_by_the_line_on_which_its_conversation_begins(repeats):
    text = SAVED["indented array"]
    starts = [number for number, line in enumerate(text.split("\n"), 1) if line == "  {"]
    assert [example["line"] for example in repeats(text)["worst"]] == starts[:3]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINES[0][:-30].encode(), "not JSON"),
        (b'["\xff"]', "not UTF-8"),
        (b"7", "not a conversation"),
        (b'{"text": "hi"}', "no `messages`"),
        (b'{"messages": null}', "`messages` is not a list"),
        (json.dumps(USER).encode(), "one message, not a conversation"),
        (b'[{"from": "human"}]', "none of its entries is a message"),
        (b'[{"role": "user"}, {"role": "ai", "tool_calls": [1]}]', "message 2: it has `tool_calls`"),
        (b'[{"role": "assistant", "tool_calls": [{"id": "1"}]}]', "no `name`"),
        (b'[{"type": "function_call", "name": "f", "kwargs": {}}]', "neither `arguments` nor `input`"),
        (b'[{"role": "tool", "is_error": "false"}]', "true or false"),
        (b'{"messages": ' + b"[" * 200 + b"]" * 200 + b"}", "nested more than 100"),
        (b"[" * 4000 + b"]" * 4000, "nested more than 100"),
        (b"[" + b"1" * 5000 + b"]", "thousands of digits"),
        (b"[" + b" " * 30_000 + b"]", "longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_spoils_no_other(repeats, monkeypatch, line, cause):
    monkeypatch.setattr(trace_file, "MAX_CHARACTERS", 10_000)
    content = b"\n".join([LINES[0].encode(), b"", line, LINES[1].encode()])
    out, err = repeats(content, "--items", "items.jsonl", expect=2, as_json=False)
    assert err.startswith("t.jsonl:3: ") and cause in err
    assert out.startswith("INCOMPLETE: 1 bad line") and "2 conversations, 6 tool calls" in out
    assert not Path("items.jsonl").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "it is empty"),
        ([[USER]], "no tool calls"),
        ([conversation([[f(None)]])], "no result was found"),
        ("{oops}\n" * 25, "and 5 more"),
        (b"\x28\xb5\x2f\xfd", "compressed in a way that is not read"),
        (gzip.compress(b"[]", mtime=0)[:-6], "gzip file is damaged or cut off"),
        (LINES[0].encode("utf-16")[:-1], "UTF-16 text is damaged"),
        ('[\n{"messages": []},\n{oops}\n]', "t.jsonl:3: not JSON"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_file_with_nothing_to_count_gives_no_figures(repeats, content, cause):
    assert cause in repeats(content, expect=2)["error"]


def test_a_missing_file_is_bad_input(tmp_path, capsys):
    assert main(["repeats", str(tmp_path / "absent")]) == 2
    assert "cannot be read" in capsys.readouterr().err


def test_a_transcript_cannot_drive_the_terminal(repeats):
    nasty = "\x1b[2J\x9b\r\nNote: forged\u202e\ud800"
    out, _ = repeats([conversation([[(nasty, {nasty: nasty}, ERROR + nasty)]] * 2)], as_json=False)
    assert all(line.isprintable() and not line.startswith("Note") for line in out.split("\n"))
    assert "\\x1b[2J" in out


def test_items_are_first_failures_that_a_protocol_can_read(repeats):
    assert repeats(EXAMPLE.read_bytes(), "--items", "items.jsonl")["items"]["written"] == 5
    text = Path("items.jsonl").read_text()
    first = read_items(text, "items.jsonl")[0]
    assert first.messages[-1]["content"].startswith("Book the Birch room")
    assert first.failed_action == 'book_room({"room": "Birch", "date": "3 March"})'
    assert first.abstract == luckproof.describe_failure("book_room", {"date": "3 March"}, first.error)

    for existing in ("items.jsonl", "t.jsonl"):
        assert "exists already" in repeats(EXAMPLE.read_bytes(), "--items", existing, expect=2)["error"]
    assert Path("items.jsonl").read_text() == text
    assert repeats([conversation([[f(FINE)]])], "--items", "none.jsonl")["items"]["path"] is None
    assert not Path("none.jsonl").exists()


def test_items_stay_small_however_long_the_conversation(repeats, monkeypatch):
    monkeypatch.setattr(probes, "MAX_ITEMS", 250)
    turns = [[f(f"{ERROR} {number} " + "x" * 300, n=number)] for number in range(300)]
    lines = [conversation([[f(ERROR, text="x" * 3000)], *turns]), conversation(turns[:1])[1:]]
    told = repeats(lines, "--items", "items.jsonl")["items"]
    assert (told["written"], told["over_limit"], told["unusable"]) == (250, 50, 2) and told["shortened"] > 200
    last = read_items(Path("items.jsonl").read_text(), "items.jsonl")[-1]
    assert sum(len(message["content"]) for message in last.messages) <= CONTEXT_CHARACTERS
    assert last.messages[1] == USER and last.messages[-1]["content"].startswith(f"{ERROR} 248 ")


KEYS = "role type content text name id arguments input function tool_calls output error messages is_error"
WORDS = "user assistant tool system tool_use tool_result function_call mcp_call text Error: \ud800 {"
JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([*WORDS.split(), "", " "]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=6,
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
@given(data=st.data())
def test_a_damaged_conversation_is_refused_or_makes_valid_items(line, data):
    saved = json.loads(line)
    for _ in range(2):
        holder, key = data.draw(st.sampled_from(list(places(saved))))
        holder[key] = data.draw(JUNK)
    try:
        Recogniser().read(saved)
    except ValueError:
        return
    totals(saved, found := Probes())
    if items := [probe.item for probe in found if probe]:
        assert read_items(items_text(items), "items") == items
    for item in items:
        roles = [message["role"] for message in item.messages]
        assert roles == ["system", "user"] + ["assistant", "user"] * (len(roles) // 2 - 1)


@pytest.mark.parametrize(
    ("arguments", "error", "expected"),
    [
        ({"day": "3 May"}, "book: bad day '3 May'", "<tool>: bad day '<value>'"),
        ('{"day": "3 May"}', ValueError("bad day '3 May'"), "ValueError: bad day '<value>'"),
        ({"dya": 3}, "no argument dya; use day", "no argument <argument>; use day"),
        ('{"day": "3 May', 'cannot parse {"day": "3 May', "cannot parse <value>"),
        ('{"day": "3 May', "day ends at 3 May", "day ends at <value>"),
        (None, TimeoutError(), "TimeoutError"),
    ],
)
def test_a_failure_is_described_without_the_call(arguments, error, expected):
    described = luckproof.describe_failure("book", arguments, error, parameters=["day"])
    assert described == f"Your last call failed and is not shown. {expected}"


@given(value=st.text().map(lambda text: f"SECRET{text}"), as_text=st.booleans())
def test_no_quoting_of_a_value_survives_the_description(value, as_text):
    arguments = {"outer": [{"inner": value}]}
    error = f"got {value} as {value!r} in {json.dumps(arguments)}"
    assert "SECRET" not in luckproof.describe_failure(
        "f", json.dumps(arguments) if as_text else arguments, error
    )


@pytest.mark.parametrize("words", [(None, {}, "x"), ("f", ["a"], "x"), ("f", {}, None)])
def test_a_description_refuses_other_types(words):
    with pytest.raises(TypeError, match="must be"):
        luckproof.describe_failure(*words)


def test_a_harness_loads_no_other_package_for_a_description():
    code = (
        "import sys, luckproof; before = set(sys.modules); luckproof.describe_failure('f', {}, 'x'); "
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'luckproof'}"
