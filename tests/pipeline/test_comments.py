"""A comment is the author's own note. It stays out of a registration, and editing it needs no amendment."""

import shutil
from pathlib import Path

import pytest
from half_done import make_retired
from hypothesis import given
from hypothesis import strategies as st
from study_folder import LESSON_PROMPT, PLAN, StudyFolder

from luckproof.pipeline.comments import Comments, blanked_template, commented_files
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.freeze import changed_since_freezing
from luckproof.pipeline.runs.run import open_run
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.templates import SANDBOX
from luckproof.protocol.yaml_text import parse_yaml

PROTOCOL = """\
# PRIVATE: the boss doubts this
title: "Trip #1 {# is no template #}"  # PRIVATE
worlds: {from: worlds/trips.csv}
timestamp: {require: none}
factors: {mood: [calm, hurried]}#PRIVATE
stages:
  - name: picks
    cross: [mood]
    messages:
      - system: {file: protocol/prompts/mine/system.yaml}
      - user: |  # PRIVATE
          # A heading
          {# PRIVATE, over
             two PRIVATE lines #}
          You are {{ mood }} in {{ world.city }}. End with FAR: yes or no
    answers: {far: {line: FAR, options: ["yes", "no"]}}
    measures: {is_far: far == "yes"}
plan: analysis/trips.yaml
endpoints: [{id: sim, model: simulated/as-assumed}]
"""
SYSTEM = "protocol/prompts/mine/system.yaml"
FILES = {
    "protocol/mine.yaml": PROTOCOL,
    SYSTEM: "# The model reads this\n{#- PRIVATE -#} role: guide\n",
    "worlds/trips.csv": "city\n#Oslo\nRome\nBern\nRiga\n",
    "analysis/trips.yaml": "question: Far?  # PRIVATE\n"
    "contrasts: [{name: c, tier: confirmatory, plus: {mood: hurried}, minus: {mood: calm}}]\n",
}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"PRIVATE" in path.read_bytes()]


@pytest.fixture
def remarked(study):
    for name, text in FILES.items():
        (study.root / name).parent.mkdir(parents=True, exist_ok=True)
        (study.root / name).write_text(text)
    return study


def test_no_comment_is_registered_and_the_prompts_stay(remarked):
    remarked.play()
    frozen = open_run(remarked.records).manifests[0].files
    assert not leaks(remarked.records)
    assert not commented_files(open_run(remarked.records).manifests[0])
    assert frozen["protocol/mine.yaml"].count("\n") == PROTOCOL.count("\n")
    assert open_run(remarked.records).experiment.protocol.title == "Trip #1 {# is no template #}"
    system, user = (turn["content"] for turn in remarked.entries("intent")[0]["request"]["messages"])
    assert system == "# The model reads thisrole: guide"
    assert user.startswith("# A heading\nYou are ")


@pytest.mark.parametrize(
    ("name", "old", "new", "is_a_change"),
    [
        ("protocol/mine.yaml", "# PRIVATE: the boss", "# Two\n# lines: the boss", False),
        ("protocol/mine.yaml", "two PRIVATE lines", "other words", False),
        (SYSTEM, "role", "{# new #}role", False),
        ("protocol/mine.yaml", "# A heading", "# Another", True),
        ("protocol/mine.yaml", "is no template", "is other", True),
        ("protocol/mine.yaml", "{mood: [calm, hurried]}", "{mood: [calm, hurried}", True),
        (SYSTEM, "The model reads this", "And this", True),
    ],
)
def test_only_what_is_no_comment_needs_an_amendment(remarked, name, old, new, is_a_change):
    run = remarked.freeze()
    edit(remarked.root / name, old, new)
    assert changed_since_freezing(remarked.root, run) == ([name] if is_a_change else [])


def test_an_amendment_names_only_real_changes_and_leaks_no_comment(remarked):
    remarked.freeze()
    edit(remarked.root / "protocol/mine.yaml", "# PRIVATE: the boss", "# PRIVATE\n# the boss")
    edit(remarked.root / "analysis/trips.yaml", "Far?", "Near?")
    assert "This amendment rewords the plan." in remarked.luckproof("amend", "--reason", "A typo.")
    assert open_run(remarked.records).manifests[1].fields["changed"] == ["analysis/trips.yaml"]
    assert not leaks(remarked.records)
    remarked.freeze()


def test_an_old_run_keeps_its_comments_and_goes_on_after_one_is_edited(tmp_path):
    shutil.unpack_archive(Path(make_retired.__file__).with_name("retired-3.zip"), tmp_path)
    old = StudyFolder(tmp_path, as_it_is=True)
    run = open_run(old.records)
    assert "\n# " in run.manifests[0].files["worlds/luck.yaml"]
    assert "worlds/luck.yaml" not in commented_files(run.manifests[0])  # Its comments came with release 3.
    edit(tmp_path / "worlds/luck.yaml", "\n# ", "\n# PRIVATE ")
    assert changed_since_freezing(tmp_path, run) == []
    edit(tmp_path / "protocol/mine.yaml", "A half-done", "An old")
    old.luckproof("amend", "mine", "--reason", "A better title.")
    assert open_run(old.records).manifests[1].fields["changed"] == ["protocol/mine.yaml"]
    assert not leaks(old.records)


def test_a_text_that_keeps_its_line_ends_gains_none(study):
    study.write_protocol()
    comments, text = Comments(working_experiment(study.root, "mine")), "a: |+\n  text\n# PRIVATE\nb: 1\n"
    blanked = comments.blanked(PLAN, text)
    assert "PRIVATE" not in blanked and parse_yaml(blanked, PLAN).data == {"a": "text\n", "b": 1}
    assert not comments.says_the_same(PLAN, "a: 1.0", "a: 1.00")
    assert not comments.says_the_same(PLAN, "a: 1", "a: '1'")
    assert not comments.says_the_same(LESSON_PROMPT, "Write.", "Write. ")


def test_a_shipped_protocol_is_blanked_to_the_same_data():
    experiment = working_experiment(shipped_folder(), "first-run")
    for path, text in experiment.materials.used.items():
        if path.endswith(".yaml"):
            blanked = Comments(experiment).blanked(path, text)
            assert parse_yaml(blanked, path).data == parse_yaml(text, path).data
            assert not any(line.startswith("#") for line in blanked.splitlines())


PIECES = [
    *("word", " ", "\n", "  ", "{{ x }}", "{{ '{# kept #}' }}", "{% raw %}{# open{% endraw %}"),
    *("{# PRIVATE #}", "{#- PRIVATE\n  PRIVATE -#}", "{#+ PRIVATE {# +#}", "{#PRIVATE#}"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_blanked_template_writes_the_same_text(text):
    blanked = blanked_template(text)
    assert "PRIVATE" not in blanked and blanked.count("\n") == text.count("\n")
    assert SANDBOX.from_string(blanked).render(x=1) == SANDBOX.from_string(text).render(x=1)
