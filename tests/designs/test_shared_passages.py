"""Several questions on each passage are no independent cases, in a study or in imported results."""

import pandas as pd
import pytest
from designs import declare

import luckproof
from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import registration_faults
from luckproof.pipeline.experiment import working_experiment

LONG = [f"Text {row // 10}." + " And so on." * 20 for row in range(60)]
STAGE = {
    "messages": [{"user": "{{ world.text }} {{ world.question }} {{ anchor }}"}],
    "measures": {"y": "guess"},
}


def design(study, texts=LONG, questions=range(60), **keys):
    pd.DataFrame({"text": texts, "question": questions}).to_csv(study.root / "worlds/mine.csv", index=False)
    return declare(study, STAGE, worlds={"from": "worlds/mine.csv", **keys})


def test_a_study_is_registered_only_once_its_author_has_chosen(study):
    assert not registration_faults(design(study), is_registered=False)
    assert "Add `cluster: text`" in study.luckproof("run", "mine", expect=2)
    assert not (study.records / "registration").exists()
    for cluster, cases in (("text", 6), (False, 60)):
        experiment = design(study, cluster=cluster)
        assert not registration_faults(experiment)
        assert experiment.design.clusters("guesses").count == cases
    with pytest.raises(InputError, match="name a column, or give false"):
        design(study, cluster=True)


def test_rows_that_a_stage_skips_do_not_link_their_clusters(study):
    design(study)
    stage = STAGE | {"when": "world.question % 10 != 0"}  # The first question on each passage is skipped.
    experiment = declare(study, stage, worlds={"from": "worlds/mine.csv", "cluster": "text"})
    clusters = experiment.design.clusters("guesses")
    assert (clusters.count, clusters.repeats) == (6, 0)
    released = working_experiment(study.root, "mine", methods={**experiment.methods, "language": 2})
    with pytest.raises(InputError, match="One cluster gives no interval"):
        released.design.clusters("guesses")


@pytest.mark.parametrize(
    "keys",
    [
        {"texts": LONG[:1] * 60},
        {"texts": [f"topic {row // 10}" for row in range(60)]},
        {"texts": [f"{max(row, 1)} {text}" for row, text in enumerate(LONG)]},
        {"questions": [0] * 60},
        {"drawn": True},
    ],
    ids=["one text", "short labels", "one twin", "clustered already", "drawn"],
)
def test_other_tables_need_no_choice(study, keys):
    assert not registration_faults(design(study, **keys))


def test_rows_without_a_passage_share_none():
    assert analysed({"context": [f"On {row}." if row % 2 else "None" for row in range(60)]}) == ("effect", 60)


def analysed(columns, world="item", **options):
    """The new arm wins on five passages, and loses on the sixth."""
    old = pd.DataFrame({"item": range(60), "arm": "old", "score": [0] * 50 + [1] * 10, **columns})
    frame = pd.concat([old, old.assign(arm="new", score=1 - old.score)])
    tables = luckproof.analyse(frame, world=world, factors="arm", measure="score", **options)
    return tuple(tables["estimates"].iloc[0][["verdict", "worlds"]])


@pytest.mark.parametrize(
    ("name", "values"), [("text", LONG), ("passage_id", [row // 10 for row in range(60)])]
)
def test_imported_results_need_the_same_choice(name, values):
    for world in ("item", [name, "item"]):
        with pytest.raises(InputError, match=f"Several items share each `{name}`"):
            analysed({name: values}, world)
    assert analysed({name: values}, cluster=name) == analysed({name: values}, name) == ("inconclusive", 6)
    assert analysed({name: values}, accept=[name]) == ("effect", 60)


@pytest.mark.parametrize("paired", [True, False])
def test_the_wording_of_an_arm_is_no_passage(paired):
    frame = pd.DataFrame({"item": [*range(10)] * 2 if paired else range(20), "arm": ["a"] * 10 + ["b"] * 10})
    frame = frame.assign(system=LONG[:20], score=[0, 1] * 10)
    assert (
        luckproof.analyse(frame, world="item", factors="arm", measure="score")["estimates"].estimate[0] == 0
    )
