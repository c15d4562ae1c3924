"""Records that were made once, and must verify in every later release and on every Python."""

import json
import shutil
from pathlib import Path

import pytest
from golden import make_legacy, make_release_3
from golden.make_studies import AUDIT, RECORDS, record_path

from luckproof.cli import main
from luckproof.designs.echo.echo_design import ENVIRONMENTS
from luckproof.pipeline.experiment import STUDIES
from luckproof.pipeline.verifying.record import verify
from luckproof.report.numbers import interval


@pytest.mark.parametrize("name", [*RECORDS, AUDIT, *make_legacy.RECORDS])
@pytest.mark.end_to_end
def test_a_golden_record_verifies(name):
    claims = [claim.text for claim in verify(record_path(name))]
    assert any("The analysis was computed again" in claim for claim in claims)


@pytest.mark.parametrize("name", make_release_3.RECORDS)
@pytest.mark.end_to_end
def test_so_does_one_of_release_3(name, tmp_path, capsys):
    shutil.unpack_archive(record_path(name), tmp_path)
    assert main(["verify", str(tmp_path)]) == 0 and "computed again" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "has_verdict"), [("audit-2", False), ("audit-3", False), ("audit-4", True)])
@pytest.mark.end_to_end
def test_an_older_audit_is_not_judged_by_newer_rules(name, has_verdict, capsys):
    assert main(["verify", str(record_path(name))]) == 0
    assert ("UNDECIDED your-instruction" in capsys.readouterr().out) == has_verdict


@pytest.mark.end_to_end
def test_a_check_that_only_the_general_interval_fails_shows_that_interval(capsys):
    assert main(["verify", str(record_path("scenario-audit-4"))]) == 0
    assert "25%, and was 0.0% (0.0% to 10.5% here, but up to 36.9% in general)" in capsys.readouterr().out


def test_every_study_and_environment_has_one():
    kinds = {name.rpartition("-")[0] for name in RECORDS}
    assert STUDIES.keys() - {"luck"} <= kinds  # make_legacy.py has its records.
    assert {f"echo-{name}" for name in ENVIRONMENTS if name != "tools"} <= kinds


@pytest.mark.parametrize("name", ["small-model-luck", "luck-by-score", "small-loop"])
@pytest.mark.end_to_end
def test_a_real_record_verifies_with_the_results_that_the_manual_gives(name, capsys):
    checkout = Path(__file__).parents[2]
    assert main(["verify", "--json", "--require=results,real", str(checkout / f"examples/{name}.zip")]) == 0
    manual = (checkout / "docs/local-results.md").read_text(encoding="utf-8").replace("−", "-")
    rows = [row for row in json.loads(capsys.readouterr().out)["results"] if row["tier"] == "confirmatory"]
    assert rows and all(f"| {interval(row)} | {row['verdict']} |" in manual for row in rows)
