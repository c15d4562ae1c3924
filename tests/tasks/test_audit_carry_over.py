"""A reader that keeps entries between calls spoils the control, and gets no verdict."""

from pathlib import Path

from audited import runner

MEMORY = """
STORE = []

def write(run):
    return "CHANGE NOTHING" if run["succeeded"] else f"Avoid {run['tool']}."

def keeps(turn):
    STORE.extend([turn["entry"], "A rule of the house."])
    tool = next((tool for tool in turn["tools"] if f"Avoid {tool}." not in STORE), "NO TOOL")
    return {"text": tool, "retrieved": STORE}
"""


def test_a_reader_that_keeps_entries_gets_no_verdict(provider, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("memory.py").write_text(MEMORY)
    audit = runner(provider, capsys, monkeypatch, own=["--only-mine", "--writer=memory:write"])
    result = audit("--reader=memory:keeps", expect=2)
    assert "keeps entries between calls" in result["error"] and "findings" not in result

    Path("memory.py").write_text(MEMORY.replace("STORE.extend", "STORE[:] = list"))
    assert "findings" in audit("--reader=memory:keeps", expect=1)
