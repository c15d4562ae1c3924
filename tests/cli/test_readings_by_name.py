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


def test_a_level_is_looked_for_under_the_factor_that_is_named(study, monkeypatch, capsys):
    monkeypatch.chdir(study.root)
    path = study.root / "protocol/anchoring.yaml"
    path.write_text(path.read_text().replace("formal", "high"))
    assert main(["run", "anchoring", "--target=rehearsal"]) == 0
    capsys.readouterr()
    assert main(["readings", "anchoring", "--prompts", "--world=0", "--cell=anchor=high"]) == 0
    names = [line for line in capsys.readouterr().out.splitlines() if line.startswith("===")]
    assert {tuple(name.split("/")[3:5]) for name in names} == {("high", "plain"), ("high", "high")}
