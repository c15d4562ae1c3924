"""A threshold of `luckproof repeats` does not pass on failures that it may have missed."""

from pathlib import Path

import pytest
from test_repeats import repeats

__all__ = ["repeats"]

SPANISH = "No se pudo encontrar al usuario."
REAL = Path(__file__).resolve().parents[3] / "shared/data/public/traces/gemini-cli.json.gz"


def call(result=SPANISH, failed=None, tool="buscar"):
    return {"conversation": 1, "tool": tool, "arguments": {"id": 7}, "result": result, "failed": failed}


USER, SURE = {"conversation": 1, "user": "Otra vez."}, call("Hecho.", False, "crear")


def test_identical_results_that_were_only_guessed_leave_it_undecided(repeats):
    out, _ = repeats([call()] * 6, "--max-loops=0", expect=1, as_json=False)
    assert "UNDECIDED --max-loops 0" in out and "--error-pattern, or save a flag" in out
    (gate,) = repeats([call()] * 6, "--max-loops=0", "--error-pattern=No se pudo", expect=1)["thresholds"]
    assert gate["exceeded"]


@pytest.mark.parametrize(
    ("lines", "words", "possible", "code"),
    [
        ([call()] * 6, ["--max-blind=4"], 5, 1),
        ([call()] * 6, ["--max-blind=5"], 5, 0),
        ([call()] * 6, ["--max-blind=50%"], 5, 1),
        ([call()] * 6, ["--max-loops=0", "--error-pattern=^Fallo"], 0, 0),
        ([call(failed=False)] * 6, ["--max-loops=0"], 0, 0),
        ([call(), call(tool="leer")] * 3, ["--max-loops=1"], 2, 1),
        ([call()] * 2, ["--max-loops=0"], 0, 0),
        ([call(f"Quedan {n}.") for n in range(6)], ["--max-blind=0"], 0, 0),
        ([call(f"No se pudo (solicitud {n}a7).") for n in range(6)], ["--max-blind=0"], 5, 1),
        ([call(f"No se pudo, 2026-01-05 10:1{n}:0{n}.") for n in range(6)], ["--max-blind=0"], 5, 1),
        ([call(f"No se pudo (#9000{n}).") for n in range(6)], ["--max-blind=0"], 5, 1),
        ([call(), USER] * 6, ["--max-blind=0"], 0, 0),
        ([call(), SURE] * 6, ["--max-blind=0"], 0, 0),
    ],
)
def test_it_passes_only_if_it_would_with_each_of_them_a_failure(repeats, lines, words, possible, code):
    (gate,) = repeats(lines, *words, expect=code)["thresholds"]
    assert (gate["found"], gate["possible"], gate["passed"]) == (0, possible, not code)


@pytest.mark.parametrize(
    ("preview", "failed"),
    [
        ("Output: no\nExit Code: 2\nProcess Group PGID: 9", 3),
        ("<untrusted_context>\nOutput: no\nExit Code: 2\nProcess Group PGID: 9\n</untrusted_context>", 3),
        ("Output: no\n[Exit Code: 2]", 3),
        ("Output: It printed\nExit Code: 2\nand went on\nProcess Group PGID: 9", 0),
    ],
)
def test_a_failure_is_seen_inside_the_output_that_gemini_cli_has_masked(repeats, preview, failed):
    def message(n):
        text = f"{preview}\n\nOutput too large. Full output available at: /tmp/{n}.txt"
        answer = {"id": n, "response": {"output": f"<tool_output_masked>\n{text}\n</tool_output_masked>"}}
        made = {"id": n, "name": "run_shell_command", "args": {"command": "make"}, "status": "success"}
        return {"id": n, "type": "gemini", "toolCalls": [made | {"result": [{"functionResponse": answer}]}]}

    session = {"sessionId": "s", "projectHash": "p", "messages": list(map(message, "abc"))}
    total = repeats([session], "--max-loops=0", expect=int(failed > 0))["total"]
    assert (total["failed"], total["judged_by_text"]) == (failed, 0)


@pytest.mark.skipif(not REAL.exists(), reason="needs ../shared/data")
def test_all_failures_of_a_real_session_are_seen(repeats):
    assert repeats(REAL.read_bytes())["total"]["failed"] == 16


def test_failures_whose_arguments_were_not_saved_pass_no_threshold(repeats):
    attributes = {"gen_ai.tool.name": "f", "error.type": "ValueError"}
    spans = [
        {
            "trace_id": "t",
            "span_id": f"s{n}",
            "start_time": 2 * n,
            "end_time": 2 * n + 1,
            "attributes": attributes,
        }
        for n in range(3)
    ]
    out, _ = repeats(spans, "--max-loops=0", "--max-blind=1", expect=1, as_json=False)
    assert out.count("UNDECIDED") == 2 and "Record the arguments" in out
    repeats(spans[:1], "--max-loops=0", "--max-blind=0")
