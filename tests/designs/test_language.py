"""The language is a method: a record's manifest says what its templates mean."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from designs import declare
from golden.make import finish

from luckproof.designs.script import LANGUAGE
from luckproof.errors import RecordError
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying.record import verify
from luckproof.protocol.settings import load_settings
from luckproof.protocol.templates import Template


class Shouting(Template):
    def __call__(self, values):
        return super().__call__(values).upper()


def first_prompt(study):
    run = study.freeze()
    finish(study.root, run, load_settings(study.root))
    return study.entries("intent")[0]["request"]["messages"][0]["content"]


def test_each_record_replays_under_its_own_language(study, tmp_path, monkeypatch):
    declare(study, worlds={"from": "worlds/rivers.csv", "count": 4})
    plain = first_prompt(study)
    old = study.records.rename(tmp_path / "old")
    with monkeypatch.context() as release:
        future = replace(LANGUAGE.implementations[LANGUAGE.newest], template=Shouting)
        release.setitem(LANGUAGE.implementations, 99, future)
        assert first_prompt(study) == plain.upper() != plain
        verify(old)
        verify(study.records)
    with pytest.raises(RecordError, match="needs version 99 of the language"):
        verify(study.records)


def test_a_released_record_names_none_and_gets_version_1(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "half_done/declared-2.zip", tmp_path)
    run = open_run(tmp_path / "records/mine/confirmatory")
    assert "language" not in json.loads(run.manifests[0].path.read_bytes())["methods"]
    assert run.experiment.methods["language"] == 1
