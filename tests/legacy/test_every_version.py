"""The stored records and half-done runs hold every version, so that no release can forget one."""

import gzip
import io
import json
import os
import re
import shutil
import zipfile
from functools import cache
from pathlib import Path, PurePosixPath

import pyarrow.parquet as pq
import pytest
import yaml
from forging import whole_entries
from golden import make_release_4 as golden
from golden.make_studies import record_path
from half_done import make_release_4 as half_done
from sessions import needs_sandbox
from stand_ins.batches import Batch
from study_folder import StudyFolder

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.cli import main
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.pipeline.experiment import STUDIES
from luckproof.records.run_journals import RunJournals
from luckproof.records.tables import read_parquet

TESTS = Path(__file__).parents[1]
SOURCE = TESTS.parent / "src/luckproof"
GOLDEN, HALF_DONE = sorted(TESTS.glob("golden/*.zip")), sorted(TESTS.glob("half_done/*.zip"))
ADD_ONE = "Add a record or a half-done run that has it, as tests/golden/make_release_4.py does."

FORMAT_IN_SOURCE = re.compile(r'(?m)(?:^_?FORMAT = "?|"format": |format: Literal\[|"work/[a-z-]+-)(\d+)')
STORED_IN = {
    "endpoints/seen.py": "work/seen-*/*",
    "endpoints/sessions/homes.py": "work/homes-*/*",
    "pipeline/reuse.py": "work/answered-by-*/*/*/*",
    "pipeline/spending.py": "work/agreed.json",
    "records/journal.py": "journal/*/*.jsonl",
    "records/label_files.py": "labels/*.json",
    "records/outputs.py": ".luckproof-wrote.jsonl",
    "records/progress_notes.py": "work/progress/*/*.json",
    "records/registration/deposits.py": "registration/deposit.json",
    "records/registration/manifest.py": "registration/manifest.json",
    "records/registration/proofs.py": "registration/*.headers",
    "records/registration/seal.py": "seals/*.json",
    "records/run_journals.py": "journal/layout.json",
    "records/tables.py": "worlds.parquet",
    "tasks/auditing/audit_run.py": "work/surroundings-*/*",
    "tasks/importing/import_folder.py": "import.json",
}
"""Each module that states a format's version, and where that format lies."""
MADE_AGAIN_AT_WILL = {"tasks/planning/power.py", "tasks/publishing/reanalyse.py"}


@cache
def contents(archive):
    with zipfile.ZipFile(archive) as packed:
        return {PurePosixPath(name): packed.read(name) for name in packed.namelist()}


def matching(archives, pattern):
    return [(path, raw) for one in archives for path, raw in contents(one).items() if path.match(pattern)]


def format_of(path, raw):
    if in_its_name := re.search(r"work/[a-z-]+-(\d+)/", str(path)):
        return int(in_its_name[1])
    if path.suffix == ".parquet":
        return int(pq.read_schema(io.BytesIO(raw)).metadata[b"luckproof_format"])
    text = raw.partition(b"\n")[0] if path.suffix == ".jsonl" else raw
    return json.loads(text or "{}").get("format", 1)  # The first notes of progress named none.


def test_every_version_of_every_stored_format_is_in_one():
    stated = {
        path.relative_to(SOURCE).as_posix(): max(map(int, versions))
        for path in SOURCE.rglob("*.py")
        if (versions := FORMAT_IN_SOURCE.findall(path.read_text(encoding="utf-8")))
    }
    assert stated.keys() - MADE_AGAIN_AT_WILL == STORED_IN.keys()
    for module, pattern in STORED_IN.items():
        stored = {format_of(*file) for file in matching(GOLDEN + HALF_DONE, pattern)}
        assert stored == set(range(1, stated[module] + 1)), f"{module}: {ADD_ONE}"


def methods_in(archives):
    """Each method with a version that a manifest names. Two kinds of study have different parsers."""
    found = set()
    for archive in archives:
        for path, raw in matching([archive], "registration/manifest.json"):
            manifest = json.loads(raw)
            protocol = yaml.safe_load(
                contents(archive)[path.parent / f"protocol/{manifest['protocol']}.yaml"]
            )
            study = STUDIES[protocol.get("study", "factorial" if "stages" in protocol else "luck")]
            versions = {"language": 1} | manifest["methods"]
            found |= {(id(m), versions[m.name]) for m in (*study.methods, READER, ESTIMATOR)}
    return found


def test_every_version_of_every_method_is_in_a_record():
    found = methods_in(GOLDEN)
    lacking = [
        f"{method.name} {version} of {name}"
        for name, study in STUDIES.items()
        for method in (*study.methods, READER, ESTIMATOR)
        for version in method.implementations
        if (id(method), version) not in found
    ]
    assert not lacking, ADD_ONE


def test_the_newest_methods_are_in_a_half_done_run():
    found = methods_in(HALF_DONE)
    methods = (*STUDIES["factorial"].methods, READER, ESTIMATOR)
    assert not [method.name for method in methods if (id(method), method.newest) not in found], ADD_ONE


IN_USE = [
    ("models-4", "coefficients.csv", r"(?s)shares,pooled.*odds,pooled"),  # Linear and logistic.
    ("models-4", "heterogeneity.csv", r"shift"),
    ("models-4", "registration/protocol/mine.yaml", r"formula: long"),  # From the protocol that it extends.
    ("models-4", "registration/manifest.json", r'"sources":\{"worlds/mine.csv"'),
    ("models-4", "seals/0.json", r'"other_runs":\[\{(?![^}]*"name")'),
    ("models-4", "journal/*/*.jsonl", r'"type":"fault".*"private"'),
    ("models-4", "guesses.parquet", r"other_unit"),
    ("models-4", "guesses.parquet", r"'guess': \d[^}]*'ratio': None"),  # An empty cell.
    ("models-4", "estimates.csv", r"sure_fully"),
    ("raters-4", "ratings.parquet", r"'own_rater': True"),
    ("labelled-4", "labels/2.json", r'"previous": "\w{64}"'),
    ("deposited-4", "journal/*/*.jsonl", r'"type":"batch"'),
    ("deposited-4", "registration/amendments/1/manifest.json", r'"replaced_judges":\{"'),
    ("deposited-4", "estimates.csv", r"amended:sounder"),
    ("conversation-4", "journal/*/*.jsonl", r'"long":\{.*\[\d+,\d+\]'),
    ("conversation-4", "journal/*/*.jsonl", r'"native":.*"commentary"'),
    ("pilot-4", "journal/*/*.jsonl", r'"reused":"pilot-'),
    ("function-4", "registration/asking.py", r"def ask"),  # Only an import names it.
    ("bundle-4", "data/talks.parquet", r"698 699"),
    ("sessions-4", "journal/*/*.jsonl", r'"path":"notebook.md","change":"changed"'),
    ("sessions-4", "journal/*/*.jsonl", r'"call":"[^"]*/\+2\.1"'),
    ("sessions-4", "jobs.parquet", r"too_many_calls"),
    ("scenario-audit-4", "registration/protocol/audit.yaml", r'drawn"?: true'),
    ("agent-audit-4", "journal/trial/*.jsonl", r'"session":'),
    ("imported-4", "import.json", r'(?s)"shortened": \{\s*".*"unstored": \{\s*".*"errors": \{\s*"'),
    ("imported-4", "rows.parquet", r"label_by_labeller"),
    ("imported-4", "texts.json", r"Reply"),
    ("imported-groups-4", "import.json", r'"dealt": \[\s*"condition"'),
    ("imported-tasks-4", "import.json", r'"stratum": "'),
]


def text_of(path, raw):
    if path.suffix == ".parquet":
        table = pq.read_table(io.BytesIO(raw))
        return f"{table.schema.metadata} {table.to_pylist()}"
    return (gzip.decompress(raw) if path.suffix == ".gz" else raw).decode(errors="replace")


def test_the_records_of_release_4_use_what_it_added():
    def has(name, files, sign):
        return any(re.search(sign, text_of(*file)) for file in matching([record_path(name)], files))

    assert [case for case in IN_USE if not has(*case)] == []


@pytest.mark.parametrize("name", golden.RECORDS)
@pytest.mark.end_to_end
def test_a_record_of_release_4_verifies(name, tmp_path, capsys):
    shutil.unpack_archive(record_path(name), tmp_path)
    assert main(["verify", str(tmp_path)]) == 0 and "computed again" in capsys.readouterr().out


PRIVATE = re.compile(
    r"(?<![\w.~-])/(tmp|home|Users|root|work|var|opt|private)/|site-packages|Bearer \w|stand-in-(key|token)"
)


@pytest.mark.parametrize(
    "archive",
    [*map(record_path, golden.RECORDS), *map(half_done.run_path, half_done.RUNS)],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_it_is_small_and_holds_no_path_of_a_machine_and_no_key(archive, tmp_path):
    assert archive.stat().st_size < 110_000
    for path, raw in contents(archive).items():
        text = text_of(path, raw)
        if path.match("journal/*/*.jsonl*"):  # A long request lies in parts.
            (tmp_path / "journal").write_bytes(text.encode())
            text += str(whole_entries(tmp_path / "journal"))
        assert not PRIVATE.search(f"{path} {text}"), path


class Resumed(StudyFolder):
    """A half-done run at another path, with another home and, unless it insists, another address."""

    def __init__(self, root, name, provider):
        shutil.unpack_archive(half_done.run_path(name), root)
        super().__init__(root, as_it_is=True)
        self.provider = provider
        self._before = {path: path.read_bytes() for path in root.glob("**/journal/*/*.jsonl")}

    def assert_finished(self, calls, answers, record=None):
        record = record or self.records
        assert len(self.provider.calls) == calls
        assert all(path.read_bytes().startswith(content) for path, content in self._before.items())
        assert RunJournals(record).tally().answered == answers
        assert "computed again" in self.luckproof("verify", record)


@pytest.fixture
def resumed(request, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_MODEL")]:
        monkeypatch.delenv(name)  # An audit takes a new one for a change of model.
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with half_done.stand_in(request.param) as provider:
        monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
        yield Resumed(tmp_path / "étude two", request.param, provider)


def half_done_run(name):
    return lambda test: pytest.mark.end_to_end(
        pytest.mark.parametrize("resumed", [name], indirect=True)(test)
    )


@half_done_run("amended-4")
def test_an_amended_run_keeps_its_budget_and_its_prices_and_knows_its_own_files(resumed):
    assert "$3.2" in resumed.run(expect=1) and not resumed.provider.calls
    resumed.run("confirmatory", "--config", "budget_usd=5")
    resumed.assert_finished(calls=16 - 11, answers=16)
    assert RunJournals(resumed.records).tally().cost_usd == pytest.approx(16 * 0.25)
    assert not (resumed.records / "kept").exists()


@half_done_run("loop-4")
def test_a_loop_of_long_requests_goes_on_under_its_own_snakefile(resumed):
    assert b'"long":' in (resumed.records / "journal/talks/lab.0.jsonl").read_bytes()
    resumed.snakemake("confirmatory")
    resumed.assert_finished(calls=24 - 11, answers=24)


@needs_sandbox
@half_done_run("sessions-4")
def test_sessions_go_on_from_their_homes_and_only_the_killed_one_is_paid_again(resumed):
    resumed.run()
    resumed.assert_finished(calls=2 * (12 - 8), answers=12)
    assert len(RunJournals(resumed.records).repeated()) == 1
    for row in read_parquet(resumed.records / "jobs.parquet"):
        notes = [f"{row['world']}{row['arm']}{earlier + 1}" for earlier in range(row["round"])]
        assert row["said"].split() == ["first", *notes]


@half_done_run("function-4")
def test_a_function_goes_on_only_with_the_modules_that_were_frozen(resumed):
    module = resumed.root / "asking.py"
    module.write_text(f"{half_done.MODULES['asking.py']}changed = True\n")
    assert "asking.py" in resumed.run(expect=2)
    module.write_text(half_done.MODULES["asking.py"])
    resumed.run()
    resumed.assert_finished(calls=8 - 3, answers=8)


@half_done_run("batch-4")
def test_a_batch_in_flight_is_collected_and_not_bought_again(resumed):
    (waiting,) = json.loads((resumed.root / half_done.BATCHES).read_text())
    resumed.provider.batches[waiting["id"]] = Batch(**waiting)
    resumed.run(env={"OPENAI_API_KEY": "another-key"})
    assert len(resumed.provider.batches) == 1
    resumed.assert_finished(calls=8, answers=8)


@half_done_run("pilot-4")
def test_a_pilot_goes_on_and_reuses_what_the_one_before_paid_for(resumed):
    resumed.run("pilot")
    assert len(list(resumed.root.glob("records/mine/pilot-*"))) == 2
    resumed.assert_finished(calls=3, answers=8, record=(resumed.root / "records/mine/pilot").resolve())


@half_done_run("audit-4")
def test_an_audit_goes_on(resumed):
    said = resumed.luckproof(*half_done.AUDIT.split(), expect=1)  # Four worlds are too few to pass.
    assert "It goes on from the audit" in said and not (resumed.root / "audit/earlier").exists()
    resumed.assert_finished(calls=60 - 20, answers=60, record=resumed.root / "audit")
