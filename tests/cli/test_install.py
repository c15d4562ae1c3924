"""The wheel alone must be enough, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.end_to_end
def test_the_wheel_lays_out_a_working_study_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]])}

    def python(*words, cwd=tmp_path):
        return subprocess.run(
            [sys.executable, *words], cwd=cwd, env=env, check=True, capture_output=True, text=True
        ).stdout

    assert "study_folder" in python(
        "-c", "from luckproof.tasks.planning.scaffold import *; print(shipped_folder())"
    )
    python("-m", "luckproof", "init", "study")
    assert [path.name for path in (tmp_path / "study/records").iterdir()] == ["README.md"]
    for folder in ("protocol", "worlds", "analysis"):
        shipped = {path.name for path in (tmp_path / "study" / folder).iterdir()}
        assert shipped == {path.name for path in (CHECKOUT / folder).glob("[!.]*")} - {"built"}
    assert "decisions" in python(
        "-m", "snakemake", "-n", "--config", "protocol=lessons-from-luck-2", cwd=tmp_path / "study"
    )


def test_the_tests_cannot_reach_another_machine():
    with pytest.raises(PermissionError, match="only use loopback"):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
    probe = "import sys; sys.audit('socket.getaddrinfo', 'example.invalid', 443, 0, 0, 0)"
    assert (
        "only use loopback"
        in subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stderr
    )
    assert os.environ["LUCKPROOF_CALENDARS"] == os.environ["LUCKPROOF_EXPLORERS"] == ""
