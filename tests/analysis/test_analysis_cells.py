"""A plan is held against the rows that its design will fill, before anything is frozen."""

import re
from dataclasses import replace

import pytest
import yaml
from analysed import PLAN_TEXT, ROOT, experiment_of, plan_from
from golden.make import offline_settings

from luckproof.errors import InputError
from luckproof.pipeline.checks.planned_cells import require_planned_cells
from luckproof.pipeline.describing.registration_text import example_prompts
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.freeze import freeze
from luckproof.tasks.planning.scaffold import init_folder

VAGUE = "  vague: {label: v, table: decisions, column: worse, cells: [{memory: own}]}\n"


def check(experiment):
    require_planned_cells(experiment.design, experiment.protocol.endpoints, experiment.plan)


@pytest.mark.parametrize(
    "name",
    ["lessons-from-luck-2", "luck-in-the-loop", "writer-reader", "real-change", "echo", "luck-follow-up"],
)
def test_the_shipped_plans_have_their_cells(name):
    experiment = working_experiment(ROOT, name)
    assert experiment.plan.headline
    check(experiment)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            {
                "irrelevant, directive]": "irrelevant, directive, none]",
                "success, memory: irrelevant}": "success, memory: none}",
            },
            r"luck.yaml:\d+: contrasts\[0\]: `bad_luck` needs the cell good/success/standard/none",
        ),
        (
            {"    by: [disclosed, better_first]": "    across: {column: better_rate, plus: 0.5, minus: 0.1}"},
            r"contrasts\[0\].across: no world has `0.5` as its better_rate",
        ),
        (
            {"  change_nothing:\n": VAGUE + "  change_nothing:\n"},
            "measures.vague.cells: .* several rows for own",
        ),
    ],
)
def test_what_could_never_be_estimated_is_refused(edits, message):
    text = PLAN_TEXT[: PLAN_TEXT.index("\n# Nothing from here on")]
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new, 1)
    experiment = replace(experiment_of(worlds=8), plan=plan_from(text))
    with pytest.raises(InputError, match=message):
        check(experiment)


def test_each_side_of_an_across_needs_a_world_that_is_taken(tmp_path):
    init_folder(tmp_path)
    rows = "".join(f"r{n},{'late' if n > 5 else 'early'}\n" for n in range(8))
    (tmp_path / "worlds/rivers.csv").write_text(f"name,era\n{rows}")
    stage = {"name": "s", "messages": [{"user": "{{ world.name }}"}], "measures": {"km": "n"}}
    across = {"column": "era", "plus": "late", "minus": "early"}
    protocol = {
        "study": "factorial",
        "worlds": {"from": "worlds/rivers.csv"},
        "factors": {"anchor": ["low", "high"]},
        "stages": [stage | {"cross": ["anchor"], "answers": {"n": {"line": "N", "type": "number"}}}],
        "plan": {
            "question": "?",
            "contrasts": [
                {
                    "name": "c",
                    "title": "C",
                    "tier": "confirmatory",
                    "plus": [{"anchor": "low"}],
                    "across": across,
                }
            ],
        },
        "endpoints": [{"id": "a", "model": "simulated/as-assumed", "worlds": 4}],
    }
    (tmp_path / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol))
    with pytest.raises(InputError, match="no world has `late` as its era, of those that the endpoints take"):
        check(working_experiment(tmp_path, "mine"))
    protocol["endpoints"][0]["worlds"] = 8
    (tmp_path / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol | {"pilot": {"worlds": 2}}))
    assert freeze(tmp_path, "pilot", offline_settings("mine")).mode == "pilot"


def test_a_registration_shows_a_prompt_at_each_dealt_level():
    headings = re.findall("### lessons: .*", example_prompts(working_experiment(ROOT, "lessons-from-luck-2")))
    assert {heading.rpartition("disclosed ")[2] for heading in headings} == {"true", "false"}
