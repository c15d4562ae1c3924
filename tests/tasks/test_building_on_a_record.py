"""`reanalyse`, `new --from RECORD` and `compare`."""

import json
import re
import zipfile

import numpy as np
import pytest
import yaml
from golden.make import finish, offline_settings
from golden.make_studies import record_path
from small_record import PLAN, PROTOCOL, SETTINGS, edit, finished, write
from study_folder import DECISION_PROMPT, simulated
from whole_record import make_record

import luckproof
from luckproof.analysis.two_studies import Side, difference, shared_worlds
from luckproof.cli import main
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.freeze import freeze
from luckproof.pipeline.results import write_page
from luckproof.tasks.planning.scaffold import init_folder
from luckproof.tasks.publishing.publish import publish


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    write_page(finished(root))
    publish(root, SETTINGS)
    return root / "records/p/bundle.zip"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        capsys.readouterr()
        return main(list(map(str, words))), "".join(capsys.readouterr())

    return call


def test_a_reanalysis_is_marked_and_stands_beside_the_registered_result(original, tmp_path, command):
    (tmp_path / "mine.yaml").write_text(PLAN.replace("plus: [{memory: own}]", "plus: [{memory: directive}]"))
    code, said = command("reanalyse", original, "--plan", "mine.yaml", "--out", "out")
    assert code == 0, said
    manifest = json.loads((tmp_path / "out/reanalysis.json").read_text())["reanalysis_of"]
    assert manifest in command("verify", original)[1]
    page = (tmp_path / "out/report.html").read_text().partition("</header>")[0]
    for text in (said, page, (tmp_path / "out/paper/methods.md").read_text().replace("\\", "")):
        assert "The registered results: bad_luck 0.000" in text and manifest in text
        assert "no result here is confirmatory" in text
    assert "+1.000" in page and "· confirmatory" not in page
    rows = luckproof.load(tmp_path / "out")["estimates"].set_index(["contrast", "endpoint"])
    found = [
        tuple(rows.loc[name, "pooled"][["tier", "estimate"]]) for name in ("bad_luck", "reanalysis:bad_luck")
    ]
    assert found == [("confirmatory", 0), ("reanalysis", 1)]
    assert command("verify", "out")[0] == 2


@pytest.mark.parametrize("name", ["writer-reader", "accumulation"])
def test_an_old_record_is_reanalysed_in_the_newest_tables(name, tmp_path, command):
    with zipfile.ZipFile(record_path(f"{name}-1")) as archive:
        plan = yaml.safe_load(archive.read(f"registration/analysis/{name}.yaml"))
    for contrast in plan["contrasts"]:
        if contrast["name"] == "lock_in":  # The record has too few rounds to claim it.
            contrast["tier"] = "secondary"
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    code, said = command("reanalyse", record_path(f"{name}-1"), "--plan", "mine.yaml", "--out", "out")
    assert code == 0, said
    rows = luckproof.load(tmp_path / "out")["estimates"].query("endpoint == 'pooled'").set_index("contrast")
    first = plan["contrasts"][0]["name"]
    assert rows.estimate[f"reanalysis:{first}"] == pytest.approx(rows.estimate[first], abs=0.1)


def test_records_of_two_estimators_are_compared_under_the_newer(command):
    code, said = command("compare", record_path("writer-reader-1"), record_path("writer-reader-2"))
    assert code == 0 and "defined differently" not in said and "both records with estimator 2" in said


def test_a_bad_plan_or_a_used_folder_is_refused_and_nothing_is_written(original, tmp_path, command):
    (tmp_path / "mine.yaml").write_text(PLAN.replace("{memory: own}]", "{memory: onw}]"))
    code, said = command("reanalyse", original, "--plan", "mine.yaml", "--out", "out")
    assert (
        code == 2 and said.startswith("mine.yaml:12") and "`onw`" in said and not (tmp_path / "out").exists()
    )
    assert "in use" in command("reanalyse", original, "--plan", "mine.yaml", "--out", ".")[1]
    assert "cannot be read" in command("reanalyse", original, "--plan", "none.yaml", "--out", "out")[1]


def test_a_replication_cites_the_original_and_can_be_compared_with_it(original, tmp_path, command):
    init_folder(tmp_path)
    assert command("new", "again", "--from", original)[0] == 0
    protocol = yaml.safe_load((tmp_path / "protocol/again.yaml").read_text())
    assert protocol["authors"] == [] and protocol["replicates"]["authors"] == ["The luckproof tests"]
    protocol["endpoints"] = [simulated("a", carry=1, obey=1)]
    (tmp_path / "protocol/again.yaml").write_text(yaml.safe_dump(protocol, sort_keys=False))
    settings = offline_settings("again")
    finish(tmp_path, run := freeze(tmp_path, "confirmatory", settings), settings)
    write_page(run)
    publish(tmp_path, settings)
    data = tmp_path / "records/again/bundle/data"
    assert len(run.manifests) == 1 and "by Anonymous" in (data / "LICENSE.txt").read_text()
    for name in ("registration/registration.md", "paper/methods.md", "CITATION.cff"):
        assert protocol["replicates"]["manifest"] in (data / name).read_text()
    page = (data / "report.html").read_text().partition("</header>")[0]
    assert re.search(r"authors quote SIMULATED agents in the original record.*: .*\d+ points", page)

    code, said = command("compare", original, run.folder)
    assert code == 0 and "share 8 worlds" in said and "changes `params` of a" in said
    assert "the file" not in said and said.count("Simulated: every reply") == 2
    rows = json.loads(command("compare", "--json", original, run.folder)[1])["rows"]
    assert [(row["contrast"], row["difference"]["estimate"]) for row in rows] == [
        ("bad_luck", 1),
        ("obeyed", 0),
    ]


@pytest.mark.end_to_end
def test_a_replication_gets_its_prompts_but_not_its_access(tmp_path, command):
    make_record(tmp_path)
    record = tmp_path / "records/golden/bundle.zip"
    edit(tmp_path / DECISION_PROMPT, "Choose", "Pick")
    code, said = command("new", "again", "--from", record)
    assert code == 0 and "`api_key_env` of stand-in was left out" in said and "without the amendments" in said
    again = working_experiment(tmp_path, "again")
    assert "Choose" in again.materials.used["protocol/prompts/again/decision.j2"]
    assert again.protocol.endpoint("stand-in").api_key_env is None
    assert "exists already" in command("new", "again", "--from", record)[1]
    assert "does not exist" in command("new", "other", "--from", "lost/bundle.zip")[1]


def test_other_worlds_are_not_paired_and_other_cells_get_no_difference(original, tmp_path, command):
    other = finished(
        tmp_path, PROTOCOL + "seed: other\n", PLAN.replace("[{memory: own}]", "[{memory: directive}]")
    )
    code, said = command("compare", original, other.folder)
    assert code == 0 and "share no world" in said and "defined differently" in said
    assert "changes the cells of bad_luck" in said and "changes `seed` from 1 to other" in said
    (other.folder / "estimates.csv").write_text("")
    code, said = command("compare", original, other.folder)
    assert code == 1 and str(other.folder) in said


def test_worlds_are_shared_by_content_and_not_by_number():
    first = [{"world": n, "river": river} for n, river in enumerate("abcc")]
    second = [{"world": n, "river": river, "more": 1} for n, river in enumerate("cxa")]
    assert shared_worlds(first, second) == {0: 2, 2: 0}


@pytest.mark.parametrize("shared", [0, 32, 64])
def test_the_interval_covers_a_true_difference_and_pairing_narrows_it(tmp_path, shared):
    write(tmp_path)
    plan, draw = working_experiment(tmp_path, "p").plan, np.random.default_rng(shared)
    cell = {"endpoint": "a", "decision": "good", "outcome": "failure", "status": "ok"}

    def side(effects):
        rows = [
            {**cell, "world": world, "memory": memory, "worse": value}
            for world, effect in enumerate(effects)
            for memory, value in (("own", effect + draw.uniform(0, 0.1)), ("irrelevant", 0))
        ]
        return Side(plan, {"decisions": rows, "worlds": [{"world": n} for n in range(64)]}, ["a"])

    fits = []
    for _ in range(100):
        first, second = draw.choice([0, 0.8], (2, 64))
        second[:shared] = first[:shared]
        sides = side(first), side(second + 0.1)
        fits.append(difference("bad_luck", sides, (["a"], ["a"]), {world: world for world in range(shared)}))
    assert np.mean([fit.low < 0.1 < fit.high for fit in fits]) >= 0.93
    # The worlds' spread is 0.4 and counts only where they differ. The uniform noise counts everywhere.
    # These values take no steps, so the term for rare events is next to nothing.
    expected = np.sqrt(2 * 0.4**2 * (64 - shared) + 2 * 0.1**2 / 12 * 64) / 64
    assert np.mean([fit.se for fit in fits]) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", ["echo-games-1", "echo-items-1", "factorial-2"])
def test_a_replication_holds_every_file_that_the_original_read(tmp_path, command, name):
    (tmp_path / "protocol").mkdir()
    with zipfile.ZipFile(record_path(name)) as archive:
        archive.extractall(tmp_path / "record")
    registration = tmp_path / "record/registration"
    code, said = command("new", "again", "--from", registration)
    assert code == 0, said
    copies = {
        path.read_text() for folder in ("protocol", "worlds") for path in tmp_path.glob(f"{folder}/**/*.*")
    }
    originals = [path for folder in ("protocol", "worlds") for path in registration.glob(f"{folder}/**/*.*")]
    lacking = {path.parent.name for path in originals if path.read_text() not in copies}
    assert lacking <= {"protocol", "built"} and len(originals) > 2
