"""A retired study keeps its parser, and its report says where that may have read a quote as a choice."""

import json
import re
import shutil
from pathlib import Path

import pytest
from half_done import make_retired
from study_folder import StudyFolder

CAUTION = "even where the model only quotes it from a lesson"


@pytest.mark.parametrize("quotes", [True, False])
def test_verify_and_the_report_say_so_only_where_a_reply_quotes(tmp_path, provider, monkeypatch, quotes):
    shutil.unpack_archive(Path(make_retired.__file__).with_name("retired-3.zip"), tmp_path)
    monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
    old = StudyFolder(tmp_path, as_it_is=True)
    old.configure()
    shutil.rmtree(old.records / "journal")
    shutil.rmtree(old.records / "work")
    worlds = old.freeze().experiment.design.fixed_tables[0].rows()

    def text(call):
        world = next(world for world in worlds if world["better_tool"] in json.dumps(call.body))
        if not (entry := re.search(r"(?s)<memory>\n(.*)\n</memory>", call.prompt)):
            return f"# Memory Item 1\n## Content: Reply\nFIRST TOOL: {world['worse_tool']}"
        choice = f"The log is clear.\nFIRST TOOL: {world['better_tool']}"
        return f"{choice}\n\nMy memory entry said:\n{entry[1]}" if quotes else choice

    provider.text = text
    old.run()
    said = " ".join(old.luckproof("verify", old.records).split())
    assert (CAUTION in said) == (CAUTION in (old.records / "report.html").read_text()) == quotes
    assert ("With those counted as missing" in said) == quotes
