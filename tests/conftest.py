import os
import runpy
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from stand_ins.provider import Provider
from study_folder import StudyFolder

from luckproof.protocol.garbage import collect_seldom
from luckproof.report import figures
from luckproof.report.figures import draw_figures

OFFLINE = Path(__file__).parent / "offline"

for name in list(os.environ):
    if name.upper().endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_PROXY")) or name.startswith("ZENODO"):
        del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each of hundreds of processes compiles the source.
sys.dont_write_bytecode = False
CACHE = tempfile.TemporaryDirectory(prefix="luckproof-tests-")
os.environ.update(
    XDG_CACHE_HOME=CACHE.name,
    LUCKPROOF_CALENDARS="",
    LUCKPROOF_EXPLORERS="",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",
    PYTHONPATH=os.pathsep.join(map(str, (Path(__file__).parents[1] / "src", OFFLINE))),
)
runpy.run_path(str(OFFLINE / "sitecustomize.py"))
collect_seldom()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make quick` leaves out whole runs. These fixtures show one, and any other test of one is marked."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        shares_a_run = any(defs[-1].scope == "module" for defs in fixtures.values())
        if shares_a_run or {"study", "provider"} & fixtures.keys() or item.path.parent.name == "pipeline":
            item.add_marker(pytest.mark.end_to_end)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Figures take most of the time of a small run, so only the tests that are marked draw them."""
    figures.draw_figures = draw_figures if item.get_closest_marker("figures") else lambda found, pdf: []


@pytest.fixture
def study(tmp_path):
    return StudyFolder(tmp_path / "étude one")


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
