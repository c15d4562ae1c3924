"""Nothing new starts from a retired study, and what release 3 froze of one still finishes."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from golden.make_studies import record_path
from half_done import make_retired
from study_folder import StudyFolder

from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying.record import verify
from luckproof.protocol.protocols import RETIRED

SHIPPED_THEN = {"bad-luck": "luck", **{study: study for study in RETIRED if study != "luck"}}
TARGETS = ("confirmatory", "pilot", "rehearsal", "freeze", "power")
WAYS = [*(f"run {{}} --target {target}" for target in TARGETS), "check {}", "preview {}", "new x --from {}"]


@pytest.fixture
def old(tmp_path):
    """A study folder of release 3."""
    shutil.unpack_archive(Path(make_retired.__file__).with_name("retired-3.zip"), tmp_path / "old")
    return StudyFolder(tmp_path / "old", as_it_is=True)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.root.rglob("*") if path.is_file()}


def upgrade_step(study):
    return f"luckproof new NAME --from {RETIRED[study]}"


@pytest.mark.parametrize("name", SHIPPED_THEN)
def test_each_way_to_start_is_refused_and_writes_nothing(name, old):
    before = files_of(old)
    for way in WAYS:
        assert upgrade_step(SHIPPED_THEN[name]) in old.luckproof(*way.format(name).split(), expect=2), way
    assert files_of(old) == before


def test_a_frozen_study_starts_no_other_run(old):
    before = files_of(old)
    for way in (way for way in WAYS if not any(word in way for word in ("confirmatory", "freeze", "check"))):
        assert upgrade_step("luck") in old.luckproof(*way.format("my-luck").split(), expect=2), way
    assert files_of(old) == before
    assert "files are valid" in old.luckproof("check", "my-luck")


def test_a_frozen_pilot_leads_to_no_registration(old):
    shutil.rmtree(old.records)
    for way in ("run mine", "check mine", f"step freeze --folder {old.records}"):
        config = ["--config", '{"protocol": "mine"}'] if way.startswith("step") else []
        assert upgrade_step("luck") in old.luckproof(*way.split(), *config, expect=2), way
    assert not (old.records / "registration").exists()


@pytest.mark.parametrize("words", ["confirmatory", "rehearsal --config protocol=my-luck"])
@pytest.mark.end_to_end
def test_the_old_snakefile_is_refused_too(words, old):
    assert upgrade_step("luck") in old.snakemake(*words.split(), expect=2)


@pytest.mark.parametrize("study_name", RETIRED)
def test_the_upgrade_step_works_and_comes_before_any_other_error(study_name, study):
    (study.root / "protocol/mine.yaml").write_text(f"study: {study_name}\nprompts: protocol/gone\n")
    assert upgrade_step(study_name) in study.run(expect=2)
    study.luckproof(*upgrade_step(study_name).split()[1:])
    study.luckproof("preview", "NAME")


def test_without_a_study_its_stages_make_a_declared_design(study):
    text = (study.root / "protocol/anchoring.yaml").read_text().replace("study: factorial", "")
    (study.root / "protocol/mine.yaml").write_text(text)
    study.luckproof("preview")
    (study.root / "protocol/mine.yaml").write_text(text.replace("\nstages:", "\nstage:"))
    assert "has no `stages` and names no `study`" in study.luckproof("preview", expect=2)
    (study.root / "protocol/mine.yaml").write_text(f"{text}\nstudy: lucky\n")
    assert "accumulation" not in study.luckproof("preview", expect=2)


def test_a_record_is_not_replicated(study):
    before = files_of(study)
    said = study.luckproof("new", "again", "--from", record_path("real-change-2"), expect=2)
    assert upgrade_step("real-change") in said and files_of(study) == before


@pytest.mark.parametrize("name", make_retired.SIMULATED)
@pytest.mark.end_to_end
def test_a_frozen_study_finishes_with_the_tables_that_release_3_made(name, old):
    protocol, record = old.root / f"protocol/my-{name}.yaml", old.root / f"records/my-{name}/confirmatory"
    before = protocol.read_bytes()
    old.luckproof("run", f"my-{name}")
    tables = list((old.root / "expected" / name).iterdir())
    assert len(tables) > 1
    for table in tables:
        pd.testing.assert_frame_equal(pd.read_parquet(record / table.name), pd.read_parquet(table))
    assert protocol.read_bytes() == before and list(verify(record))
    assert "Templates" not in open_run(record).experiment.describe()


def test_a_half_done_pilot_finishes(old, provider):
    old.luckproof("run", "mine", "--target", "pilot", env={"LAB_URL": f"{provider.url}/v1"})
    assert len(provider.calls) == make_retired.PLANNED - make_retired.ANSWERED


def test_a_half_done_run_is_amended_finished_reported_and_published(old, provider, tmp_path):
    lab, protocol = {"LAB_URL": f"{provider.url}/v1"}, old.root / "protocol/mine.yaml"
    protocol.write_text(protocol.read_text().replace("count: 4", "count: 8"))
    old.luckproof("amend", "--protocol", "mine", "--reason", "More worlds.", env=lab)
    old.luckproof("run", "mine", env=lab)
    assert len(provider.calls) == 2 * make_retired.PLANNED - make_retired.ANSWERED
    # Release 3 stored the text of the provider's errors, which is published only on request.
    old.luckproof("run", "mine", "--target", "publish", "--config", "publish_private=true", env=lab)
    old.luckproof("report", old.records.with_name("bundle"), "--out", tmp_path / "fresh.html")


def test_an_edited_template_is_still_named(old):
    template = old.root / "protocol/prompts/luck/world.j2"
    template.write_text(f"Be brief.\n{template.read_text()}")
    old.luckproof("amend", "--protocol", "my-luck", "--reason", "Shorter.")
    described = open_run(old.root / "records/my-luck/confirmatory").experiment.describe()
    assert "ships: protocol/prompts/luck/world.j2." in described["Templates"]


@pytest.mark.end_to_end
def test_a_withdrawn_writers_lessons_go_with_it(old):
    old.luckproof("amend", "--protocol", "my-writer-reader", "--reason", "Gone.", "--withdraw", "carries")
    old.luckproof("run", "my-writer-reader")
    record = old.root / "records/my-writer-reader/confirmatory"
    answered = pd.read_parquet(record / "decisions.parquet").dropna(subset="worse")
    assert len(answered) and "carries" not in {*answered.endpoint, *answered.writer}
    assert list(verify(record))
