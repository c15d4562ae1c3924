"""A check that fails only for lack of worlds does not disown what a small audit found."""

from pathlib import Path

import pytest

import luckproof

INSTRUCTION = str(Path(__file__).parents[2] / "examples/reflect-before.md")


@pytest.mark.end_to_end
def test_a_small_audit_of_a_flawless_chooser_is_not_said_to_say_little(tmp_path):
    out = tmp_path / "audit"
    luckproof.audit("simulated/ignores-luck", str(out), instruction=INSTRUCTION, only_mine=True, worlds=4)
    page = (out / "report.html").read_text()
    assert "Too few worlds" in page and "little about the question" not in page
    assert "too few worlds to pass the competence check" in page and "failed the competence" not in page
