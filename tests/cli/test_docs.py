"""The manual: its links lead somewhere, its examples run, and its reference is current."""

import contextlib
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from study_folder import StudyFolder

from luckproof.analysis.plan.plan_schema import PLAN
from luckproof.cli import parser_for
from luckproof.pipeline.experiment import STUDY_KEYS
from luckproof.protocol.protocols import protocol_schema
from luckproof.protocol.validation import validated, with_lists
from luckproof.protocol.yaml_text import parse_yaml
from luckproof.tasks.auditing.scenario import read_scenario
from luckproof.tasks.planning.scaffold import init_folder

CHECKOUT = Path(__file__).parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or anchor in anchors(target)


@each_page
def test_links_and_anchors_exist(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def blocks(page):
    return FENCED.findall(page.read_text(encoding="utf-8").replace("\\\n", " "))


def commands(kind, text):
    """Each as its words, with the lines that the page says it prints."""
    typed = re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if kind == "console" else text.splitlines()
    for command, *shown in map(str.splitlines, typed if kind in ("sh", "console") else ()):
        yield shlex.split(command, comments=True), [line for line in shown if line != "..."]


@each_page
def test_commands_parse(page):
    for words, _ in (command for block in blocks(page) for command in commands(*block)):
        if words[0] == "luckproof":
            parser_for(words[1:]).parse_args(words[1:])


@each_page
def test_a_piece_of_yaml_fits_where_it_belongs(page, tmp_path):
    design = STUDY_KEYS["factorial"]
    places = [PLAN, protocol_schema({}), design["stages"]["items"], protocol_schema(design)]
    for text in (text for kind, text in blocks(page) if kind == "yaml" and not text.startswith("study:")):
        keys = yaml.safe_load(text).keys()
        if "tasks" in keys:
            (tmp_path / "scenario.yaml").write_text(text)
            read_scenario(tmp_path / "scenario.yaml")
            continue
        place = next(place for place in places if keys <= place["properties"].keys())
        schema = {"type": "object", "properties": {key: place["properties"][key] for key in keys}}
        validated(with_lists(parse_yaml(text, page.name), schema), schema)


GUIDES = "tutorial declared-designs loops analyse analysis audit repeats verifying building-on-a-record"
"""The commands of the other pages go on from a paid run, and have tests of their own."""
NEEDS_THE_OUTSIDE = re.compile(r"^make|^pip| --online| scored_merged| bundle\.zip| logs/")


@pytest.mark.parametrize("name", ["../README", *GUIDES.split()])
def test_a_guide_can_be_followed_from_top_to_bottom(name, tmp_path, provider, monkeypatch):
    study = StudyFolder(tmp_path, as_it_is=True)
    if name not in ("tutorial", "../README"):  # They start from nothing.
        init_folder(tmp_path)
    monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENROUTER_API_KEY", "never-used")
    provider.text = lambda call: f"HEIGHT: {5000 + call.serial}"
    for kind, text in blocks(CHECKOUT / f"docs/{name}.md"):
        if kind == "csv":
            (study.root / "worlds/mine.csv").write_text(text)
        elif text.startswith("study:"):
            (study.root / "protocol/mine.yaml").write_text(text + "timestamp: {require: none}\n")
            study.run("rehearsal", "mine")
        elif text.startswith("import luckproof"):
            with contextlib.chdir(study.root):
                exec(text, {})
        for words, shown in commands(kind, text):
            if words[0] == "cd":
                study.root /= words[1]
            elif words[0] != "export" and not NEEDS_THE_OUTSIDE.search(" ".join(words)):
                said = study.luckproof(*words[1:], expect=int("simulated/carries-luck" in words))
                assert [line for line in shown if line not in said] == []


def test_the_reference_and_the_editors_schemas_are_current():
    generated = runpy.run_path(str(CHECKOUT / "docs/reference/generate.py"))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "Run: python docs/reference/generate.py"


def test_the_wheel_takes_all_that_init_lays_out(tmp_path):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    taken = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    init_folder(tmp_path)
    laid_out = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in laid_out if not any(map(path.is_relative_to, taken))] == []


def test_the_index_lists_every_page():
    index = prose(CHECKOUT / "docs/README.md")
    unlisted = [page.name for page in CHECKOUT.glob("docs/*.md") if f"({page.name})" not in index]
    assert unlisted == ["README.md"]
