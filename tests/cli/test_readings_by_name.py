"""`luckproof readings` takes a protocol's name, as the other commands do."""

from luckproof.cli import main


def test_a_protocols_name_stands_for_its_latest_run(study, monkeypatch, capsys):
    monkeypatch.chdir(study.root)
    assert main(["readings", "first-run"]) == main(["readings", "frist-run"]) == 2
    said = capsys.readouterr().err
    assert "first-run has no run yet" in said and "Did you mean `first-run.yaml`" in said
    assert main(["run", "first-run", "--target=rehearsal"]) == 0
    capsys.readouterr()
    assert main(["readings", "records/first-run/rehearsal"]) == 0
    by_path = capsys.readouterr().out
    for name in ("first-run", "protocol/first-run.yaml"):
        assert main(["readings", name]) == 0
        assert capsys.readouterr().out == f"From records/first-run/rehearsal, its latest run.\n\n{by_path}"
