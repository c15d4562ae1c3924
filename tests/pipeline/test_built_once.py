"""Freezing blanks comments, and so renames a built file. It does not build it again."""

import pytest
import yaml

from luckproof.designs.echo import code_repair
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.runs.run import open_run
from luckproof.protocol.materials import BUILT
from luckproof.tasks.planning.scaffold import shipped_folder


def built_in(files):
    (found,) = [(path, text) for path, text in files.items() if path.startswith(BUILT)]
    return found


def test_freezing_takes_the_items_that_building_again_would_give(study, monkeypatch):
    problems = (shipped_folder() / code_repair.PROBLEMS).read_text()
    (study.root / "worlds/mine.yaml").write_text(f"# A note.\n{problems}")
    keys = yaml.safe_load((study.root / "protocol/echo-code.yaml").read_text())
    endpoints = [{"id": "sim", "model": "simulated/echoes"}]
    study.write_protocol(**keys | {"worlds": 6, "endpoints": endpoints, "ingredients": "worlds/mine.yaml"})
    working_path, _ = built_in(working_experiment(study.root, "mine").materials.used)
    with monkeypatch.context() as patch:
        patch.setattr(code_repair, "build_items", lambda *_, **__: pytest.fail("built again"))
        study.freeze()
    frozen = dict(open_run(study.records).manifests[0].files)
    path, text = built_in(frozen)
    assert path != working_path
    del frozen[path]
    (study.root / path).unlink()
    assert working_experiment(study.root, "mine", given=frozen).materials.used[path] == text
