"""`luckproof repeats` on each format as its tool saves it. The traces are made up, after real ones."""

import copy
import json
import struct
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import pyarrow
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from test_repeats import ERROR, JUNK, USER, Probes, conversation, f, places, repeats, totals

from luckproof.designs.echo.items import read_items
from luckproof.tasks.repeats.formats import NAMES, interchange
from luckproof.tasks.repeats.recognising import Recogniser

__all__ = ["repeats"]
TRACES = Path(__file__).parents[1] / "traces"
FILES = sorted(path.name for path in TRACES.iterdir() if path.suffix != ".md")
LOGS = ["claude-code.jsonl", "codex-old.jsonl", "codex-rollout.jsonl", "pi.jsonl"]
USUAL = {"calls": 3, "failed": 2, "repeats_blind": 1}
OTHERS = {
    "think-hides-loop.jsonl": {"calls": 7, "failed": 4, "repeats_blind": 3, "loops": 1},
    "user-declined.jsonl": {"calls": 2, "declined": 1},
}
UNMARKED = ("atif", "sharegpt", "swe-agent", "taubench", "think")


def values(name):
    text = (TRACES / name).read_text()
    return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else [json.loads(text)]


def counts(result):
    names = ("calls", "failed", "declined", "repeats_blind", "loops")
    return {name: result["total"][name] for name in names if result["total"][name]}


def notes(result):
    return {note["name"]: note["count"] for note in result["notes"]}


@pytest.mark.parametrize("name", FILES)
def test_each_trace_gets_its_counts_and_makes_items(repeats, name):
    result = repeats((TRACES / name).read_bytes(), "--items", "items.jsonl")
    assert counts(result) == OTHERS.get(name, USUAL)
    assert result["conversations"]["all"] == 1 and not result["notes"]
    assert bool(result["total"]["failed_by_text"]) == name.startswith(UNMARKED)
    # Spans hold no task, and a declined call is no failure.
    if not name.startswith(("otel", "langfuse", "phoenix", "user-declined")):
        [item] = read_items(Path("items.jsonl").read_text(), "items.jsonl")
        assert "Water the east beds." in item.messages[-1]["content"]


def test_every_format_has_a_trace_a_place_in_the_manual_and_in_the_refusal(repeats):
    read = {name for file in FILES for name in repeats((TRACES / file).read_bytes())["files"][0]["formats"]}
    assert read == set(NAMES)
    manual = (TRACES.parents[1] / "docs/repeats.md").read_text()
    for unknown in ([{"event": "start"}, {"event": "end"}], [[1, 2]], [{"events": [{"at": 1}]}], "a,b\n1,2"):
        refusal = repeats(unknown, expect=2)["error"]
        assert all(name in refusal and name in manual for name in NAMES)
        assert interchange.EXAMPLE in refusal


@pytest.mark.parametrize("name", LOGS)
def test_other_events_never_cost_a_log(repeats, name):
    others = [{"type": "summary"}, {"items": []}, {"type": "end", "messages": conversation([[f(ERROR)]])}, 7]
    lines = [others[0], *(line for value in values(name) for line in (value, *others[:2])), *others]
    result = repeats(lines)
    assert counts(result) == USUAL and not result["notes"]


@pytest.mark.parametrize("name", LOGS)
def test_a_log_may_be_one_array_or_several_joined_or_cut_off(repeats, name):
    assert counts(repeats(json.dumps(values(name), indent=1))) == USUAL
    text = (TRACES / name).read_text()
    assert counts(repeats(text + text.replace('"s1"', '"s2"'))) == {key: 2 * n for key, n in USUAL.items()}
    cut = repeats(text + '{"type": "us', expect=2, as_json=False)
    assert "INCOMPLETE" in cut[0] and "3 tool calls" in cut[0] and "not JSON" in cut[1]


def test_messages_may_have_a_line_each_and_unknown_ones_are_noted(repeats):
    messages = conversation([[f(ERROR)]] * 2)
    assert counts(repeats(messages)) == {"calls": 2, "failed": 2, "repeats_blind": 1}
    assert notes(repeats([[*messages, {"role": "narrator", "content": "Later."}]])) == {"unknown_message": 1}


def test_claude_code_keeps_subagents_apart_and_counts_a_copied_line_once(repeats):
    main = [line | {"uuid": f"u{at}"} for at, line in enumerate(values("claude-code.jsonl"))]
    sub = [line | {"uuid": f"v{at}", "isSidechain": True, "agentId": "a"} for at, line in enumerate(main)]
    result = repeats([line for pair in zip(main, sub, strict=True) for line in pair] + main)
    assert counts(result) == {"calls": 6, "failed": 4, "repeats_blind": 2} and notes(result)["copies"] == 3


def test_claude_code_is_trusted_and_its_reminders_are_not_the_user(repeats):
    lines = values("claude-code.jsonl")
    lines[-1]["message"]["content"][0]["content"] = "Error: says the log that was read"
    result = repeats([*lines[:5], lines[1] | {"isMeta": True}, *lines[5:]])
    assert counts(result) == USUAL and notes(result) == {"contradicted": 1}
    assert "repeats_blind" not in counts(repeats([*lines[:5], lines[1], *lines[5:]]))


@pytest.mark.parametrize(
    ("output", "failed", "declined"),
    [
        ("Exit code: 1\nWall time: 0 seconds\nOutput:\nfine", 1, 0),
        ("Exit code: 0\nWall time: 0 seconds\nOutput:\nError: x", 0, 0),
        ("Wall time: 1 seconds\nProcess exited with code 0\nOutput:\nProcess exited with code 1", 0, 0),
        ("<returncode>-9</returncode>", 1, 0),
        ('{"output": "Error: x", "metadata": {"exit_code": 0}}', 0, 0),
        ("exec command rejected by user", 0, 1),
    ],
)
def test_a_status_line_is_no_guess(output, failed, declined):
    found = totals(conversation([[f(output)]]))
    assert (found["failed"], found["declined"], found["judged_by_text"]) == (failed, declined, 0)


def test_a_pattern_adds_to_the_failures_of_the_status_line(repeats):
    assert counts(repeats(values("codex-rollout.jsonl"), "--error-pattern", "built"))["failed"] == 3


def codex_failure(call_id):
    output = "Command: sh -c 'make\nall'\nChunk ID: 1\nWall time: 0 seconds\nProcess exited with code 2\n"
    items = [
        {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": "make\nall"})},
        {"type": "function_call_output", "output": output},
    ]
    return [{"type": "response_item", "payload": item | {"call_id": call_id}} for item in items]


@pytest.mark.parametrize(("call_id", "calls"), [("call_" + "x" * 24, 1), ("call_0", 2)])
def test_a_codex_fork_counts_once_and_the_command_line_is_no_echo(repeats, call_id, calls):
    header = {"type": "session_meta", "payload": {"id": "a"}}
    total = repeats([header, *codex_failure(call_id)] * 2)["total"]
    assert (total["calls"], total["failed"], total["echoes"]) == (calls, calls, 0)


def test_a_pi_fork_counts_once(repeats):
    result = repeats([entry | {"id": f"{at:08x}"} for at, entry in enumerate(values("pi.jsonl"))] * 2)
    assert counts(result) == USUAL and notes(result) == {"copies": 3}


def test_a_call_that_claude_code_cancelled_for_another_is_no_failure(repeats):
    text = "<tool_use_error>Sibling tool call errored</tool_use_error>"
    blocks = {
        "assistant": {"type": "tool_use", "id": "z", "name": "Bash", "input": {}},
        "user": {"type": "tool_result", "tool_use_id": "z", "content": text, "is_error": True},
    }
    lines = [{"type": role, "message": {"content": [block]}} for role, block in blocks.items()]
    result = repeats([*values("claude-code.jsonl"), *lines])
    assert counts(result) == USUAL | {"calls": 4} and notes(result) == {"unanswered": 1}


def test_codex_flags_an_mcp_call_ahead_of_its_result(repeats):
    lines = values("codex-rollout.jsonl")
    lines[-1]["payload"]["output"] = "Nope."
    end = {"type": "mcp_tool_call_end", "call_id": "c3", "result": {"Ok": {"isError": True}}}
    result = repeats([*lines[:-1], {"type": "event_msg", "payload": end}, lines[-1]])
    assert counts(result)["failed"] == 3 and not result["notes"]


def test_mini_swe_agent_in_text(repeats):
    def turn(text, answer):
        return [{"role": "assistant", "content": text}, {"role": "user", "content": answer}]

    failing = turn("THOUGHT: so.```bash\nmake\n```", "<returncode>2</returncode>\n<output>\n</output>")
    messages = [
        *(USER, *failing, *turn("Hm.", "Please always provide EXACTLY ONE action"), *failing),
        *turn("```bash\nrm x\n```", "Command not executed. The user rejected your command"),
        *turn("```bash\nsleep 99\n```", "The last command <command>sleep 99</command> timed out"),
    ]
    assert counts(repeats([messages])) == {"calls": 4, "failed": 3, "declined": 1, "repeats_blind": 1}


@pytest.mark.parametrize(
    ("last", "declined"), [("Submitted", {}), ("Commands not executed.", {"declined": 1})]
)
def test_a_command_that_mini_swe_agent_did_not_run_is_no_failure(repeats, last, declined):
    [saved] = values("mini-swe-agent.traj.json")
    saved["messages"][-2]["extra"] = {"returncode": -1, "exception_info": "action was not executed"}
    saved["messages"][-1] = {"role": "user" if declined else "exit", "content": last}
    assert counts(repeats([saved])) == USUAL | declined


def test_swe_agent_leaves_out_demonstrations_and_reads_a_bare_history(repeats):
    for name in ("swe-agent-tools.traj", "swe-agent-text.traj"):
        history = values(name)[0]["history"]
        history[2]["content"] = "OBSERVATION:\n" + history[2]["content"]
        assert counts(repeats([{"history": [m | {"is_demo": True} for m in history] + history}])) == USUAL


def test_openhands_ignores_thoughts_and_errors_that_answer_no_call(repeats):
    [events] = values("openhands-events.json")
    events[3]["args"]["thought"] = "Once more."
    events.insert(6, {"id": 9, "source": "agent", "observation": "error", "content": "Bad call"})
    events.append({"id": 10, "source": "agent", "action": "finish", "args": {}})
    result = repeats([{"instance_id": "x", "history": events}, {"instance_id": "y", "test_result": {}}])
    assert counts(result) == USUAL and notes(result) == {"unmatched": 1}


def test_the_events_of_the_openhands_sdk(repeats):
    answers = [
        {"kind": "ObservationEvent", "observation": {"is_error": False, "exit_code": 1}},
        {"kind": "ObservationEvent", "observation": {"is_error": True}},
        {"kind": "AgentErrorEvent", "error": "no"},
        {"kind": "UserRejectObservation", "rejection_reason": "no"},
        {"kind": "ObservationEvent", "observation": {"output": "ERROR: in a log", "exit_code": 0}},
    ]
    call = {"kind": "ActionEvent", "tool_name": "terminal", "action": {"command": "make"}}
    lines = [one | {"tool_call_id": at} for at, answer in enumerate(answers) for one in (call, answer)]
    assert counts(repeats(lines)) == {"calls": 5, "failed": 3, "declined": 1, "repeats_blind": 2, "loops": 1}


def test_in_tau2_the_users_own_call_is_a_change_and_a_voice_run_is_read(repeats):
    [saved] = values("tau2.json")
    messages = saved["simulations"][0]["messages"]
    ticks = [
        {"agent_tool_calls": call["tool_calls"], "agent_tool_results": [result]}
        for call, result in zip(messages[1::2], messages[2::2], strict=True)
    ]
    assert counts(repeats([{"task_id": "0", "ticks": ticks}])) == USUAL
    messages[3:3] = [messages[1] | {"role": "user"}, messages[2] | {"requestor": "user"}]
    result = repeats([saved])
    assert counts(result) == {"calls": 3, "failed": 2} and not result["notes"]


def eval_archive(path, sample, zstandard):
    interchange = json.dumps(sample | {"target": "", "events": []}).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        if not zstandard:
            archive.writestr("samples/1_epoch_1.json", interchange)
            return
        archive.writestr("samples/1_epoch_1.json", pyarrow.compress(interchange, "zstd", asbytes=True), 0)
    # zipfile cannot write Zstandard, so the directory's entry is given the method, checksum and size.
    saved = bytearray(path.read_bytes())
    entry = saved.rindex(b"PK\x01\x02")
    for offset, form, value in (
        (10, "<H", 93),
        (16, "<I", zlib.crc32(interchange)),
        (24, "<I", len(interchange)),
    ):
        struct.pack_into(form, saved, entry + offset, value)
    path.write_bytes(saved)


@pytest.mark.parametrize("zstandard", [False, True])
def test_an_inspect_archive(repeats, tmp_path, zstandard):
    sample = values("inspect.json")[0]["samples"][0]
    sample["messages"][-1]["error"] = {"type": "approval", "message": "Not approved."}
    eval_archive(tmp_path / "log.eval", sample, zstandard)
    saved = bytearray((tmp_path / "log.eval").read_bytes())
    assert counts(repeats(bytes(saved))) == USUAL | {"declined": 1}
    saved[150] ^= 0xFF
    assert "archive cannot be read" in repeats(bytes(saved), expect=2)["error"]


def test_atif_counts_subagents_and_not_copied_steps(repeats):
    [saved] = values("atif.json")
    copied = [step | {"is_copied_context": True} for step in saved["steps"]]
    result = repeats([saved | {"subagent_trajectories": [saved | {"steps": copied + saved["steps"]}]}])
    assert counts(result) == {key: 2 * n for key, n in USUAL.items()}


def test_calls_that_share_a_result_are_one_call(repeats):
    def step(edit):
        calls = [{"function_name": "sh", "arguments": {"keys": keys}} for keys in (edit, "make")]
        results = [{"content": "no", "extra": {"tool_result_is_error": True}}]
        return {"source": "agent", "tool_calls": calls, "observation": {"results": results}}

    saved = {"schema_version": "ATIF-v1.6", "steps": [step("a"), step("b"), step("b")]}
    assert counts(repeats([saved])) == {"calls": 3, "failed": 3, "repeats_blind": 1}


def test_atif_version_2(repeats):
    ends = [{"errored": True}, {"canonical": {"shell_command": {"exit_code": 2}}}, {"output": []}]
    actions = [{"action_id": "1", "name": "sh", "arguments": {}} | end for end in ends]
    steps = [{"type": "step", "step": {"step_id": 1, "source": "agent", "actions": [one]}} for one in actions]
    assert counts(repeats([{"type": "meta"}, *steps])) == USUAL


def test_gemini_in_camel_case_and_with_a_declined_call(repeats):
    text = (TRACES / "gemini-adk.json").read_text().replace("_call", "Call").replace("_response", "Response")
    events = json.loads(text)["events"]
    assert counts(repeats([{"contents": [event["content"] for event in events]}])) == USUAL
    for error in ("This tool call is rejected.", "This tool call requires confirmation, please approve."):
        answer = {"functionResponse": {"name": "open_valve", "response": {"error": error}}}
        events.insert(6, {"content": {"role": "user", "parts": [answer]}})
    assert counts(repeats([{"events": events[:-1]}])) == USUAL | {"declined": 1}


@pytest.mark.parametrize(
    ("outcome", "name"),
    [("failed", "failed"), ("retried", "failed"), ("denied", "declined"), ("novel", "judged_by_text")],
)
def test_the_outcomes_of_pydantic_ai(outcome, name):
    messages = values("pydantic-ai.json")[0]["messages"][-2:]
    messages[-1]["parts"][0]["outcome"] = outcome
    assert totals(messages)[name] == 1


def otlp(trace, start, end, arguments='{"a": 1}'):
    attributes = {"gen_ai.tool.name": "f", "gen_ai.tool.call.arguments": arguments}
    span = {
        "traceId": trace,
        "spanId": str(start),
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end),
        "status": {"code": 2},
        "attributes": [
            {"key": key, "value": {"stringValue": text}} for key, text in attributes.items() if text
        ],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def test_spans_are_grouped_by_trace_and_ordered_by_time(repeats):
    in_turn, at_once = [otlp("a", 30, 40), otlp("a", 9, 20)], [otlp("b", 2, 3), otlp("b", 1, 4)]
    result = repeats([in_turn[0], at_once[0], in_turn[1], at_once[1]])
    assert counts(result) == {"calls": 4, "failed": 4, "repeats_blind": 1}
    assert result["worst"][0]["conversation"] == 1


def test_an_unknown_status_is_not_taken_for_a_success(repeats):
    text = (TRACES / "otel-genai.json").read_text()
    assert counts(repeats(text.replace('"error"', '" STATUS_CODE_ERROR"'))) == USUAL
    assert "status is 'failed'" in repeats(text.replace('"error"', '"failed"'), expect=2)["error"]


def test_spans_without_arguments_are_no_repeats(repeats):
    result = repeats([otlp("a", at, at + 1, arguments=None) for at in (1, 3, 5)])
    assert counts(result) == {"calls": 3, "failed": 3} and notes(result) == {"no_arguments": 3}


def test_a_span_that_says_nothing_of_its_outcome_is_no_success(repeats):
    silent = [json.dumps(otlp("a", at, at + 1)).replace('{"code": 2}', "{}") for at in (1, 3, 5)]
    assert "no result was found" in repeats("\n".join(silent), expect=2)["error"]


@pytest.mark.parametrize(
    "lost", [{"role": "tool", "observation": ERROR}, {"role": "narrator", "content": ERROR}]
)
def test_a_file_that_hides_most_results_passes_no_threshold(repeats, lost):
    messages = conversation([[f("done")], *[[f(ERROR)]] * 3])
    hidden = [lost if message["content"] == ERROR else message for message in messages]
    out, err = repeats([hidden], "--max-blind=0", expect=2, as_json=False)
    assert out.startswith("INCOMPLETE") and "3 of its 4 calls" in err and interchange.EXAMPLE in err


def test_a_session_that_was_stopped_in_its_last_turn_is_whole(repeats):
    result = repeats([conversation([[f(ERROR)], [f(None, a=1), f(None, a=2)]])])
    assert notes(result) == {"unanswered": 2}


def test_the_manuals_converter_writes_the_plain_form(repeats, capsys):
    code = (TRACES.parents[1] / "docs/repeats.md").read_text().split("```python\n")[1].split("```")[0]
    step = SimpleNamespace(name="f", arguments={"a": 1}, output="Sorry.", failed=True)
    exec(code, {"my_runs": [SimpleNamespace(steps=[step] * 2)] * 2})
    lines = capsys.readouterr().out
    assert counts(repeats(lines)) == {"calls": 4, "failed": 4, "repeats_blind": 2}
    assert counts(repeats(lines.replace("true", "null"))) == {"calls": 4}
    assert "no `failed`" in repeats(lines + lines.replace("failed", "fail"), expect=2, as_json=False)[1]
    assert "true or false" in repeats(lines.replace("true", '"no"'), expect=2)["error"]


def test_cline_with_calls_in_xml_and_in_its_sdk(repeats):
    asked = {"role": "assistant", "content": "<read_file>\n<path>a</path>\n</read_file>"}
    texts = ["[read_file for 'a'] Result:", "The tool execution failed with this", "<environment_details>"]
    answered = {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
    twice = {"calls": 2, "failed": 2, "repeats_blind": 1}
    assert counts(repeats([[asked, answered] * 2])) == twice
    outcomes = json.dumps(
        [{"query": "ls", "success": True}, {"query": "make", "success": False, "error": "2"}]
    )
    session = {"version": 1, "agent": "lead", "sessionId": "s", "messages": conversation([[f(outcomes)]] * 2)}
    assert counts(repeats([session])) == twice


def test_gemini_cli_writes_a_message_again_whenever_it_changes(repeats):
    [session] = values("gemini-cli.json")
    lines = [line for message in session.pop("messages") for line in (message, message)]
    assert counts(repeats([session, *lines])) == USUAL


def test_the_streams_of_gemini_cli_and_opencode(repeats):
    use = {"type": "tool_use", "tool_id": "1", "tool_name": "f", "parameters": {}}
    failure = {"type": "tool_result", "tool_id": "1", "status": "error", "error": {"message": "No."}}
    twice = {"calls": 2, "failed": 2, "repeats_blind": 1}
    assert counts(repeats([{"type": "init", "session_id": "s"}, *[use, failure] * 2])) == twice
    states = [{"status": "error", "input": {}, "time": {"start": at, "end": at + 1}} for at in (1, 3)]
    parts = [{"type": "tool", "tool": "f", "callID": "1", "state": state} for state in states]
    assert counts(repeats([{"type": "tool_use", "sessionID": "s", "part": part} for part in parts])) == twice


def test_sharegpt_with_calls_between_tags(repeats):
    asked = {"from": "gpt", "value": '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>' * 2}
    answer = '<tool_response>\n{"name": "f", "content": {"error": "no"}}\n</tool_response>\n'
    turns = [asked, {"from": "tool", "value": answer * 2}] * 2
    assert counts(repeats([{"conversations": turns}])) == {"calls": 4, "failed": 4, "repeats_blind": 2}
    asked["value"] = '<tool_call>{"name": "f", "query": "no arguments"}</tool_call>' * 2
    assert counts(repeats([{"conversations": turns}])) == {"calls": 4, "failed": 4, "repeats_blind": 2}


@settings(max_examples=25)
@given(st.lists(JUNK, min_size=3, max_size=3), st.randoms(use_true_random=True))
def test_a_damaged_trace_is_refused_or_counted(junk, draws):
    """Drawing junk takes longer than reading a trace, so one draw damages them all."""
    for name in FILES:
        note(name)
        saved = values(name)
        saved = saved if name in (*LOGS, "plain.jsonl") else saved[0]
        for value in copy.deepcopy(junk):
            holder, key = draws.choice(list(places(saved)))
            holder[key] = value
        try:
            Recogniser().read(saved)
        except ValueError:
            continue
        found = totals(saved, Probes())
        assert found["repeats"] <= found["calls"] >= found["results"] >= found["failed"] + found["declined"]
