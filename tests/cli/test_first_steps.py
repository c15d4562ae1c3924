"""Where a new user goes astray, the message leads on."""

import re
import shlex

import pytest
from study_folder import StudyFolder


@pytest.mark.parametrize(
    "command",
    [
        "analyse examples/made-up-results.csv --out out",
        "audit --model simulated/carries-luck --instruction examples/reflect-before.md --out out",
        "verify examples/small-loop.zip",
    ],
)
def test_an_example_outside_a_study_folder_says_where_it_is(command, tmp_path):
    empty = StudyFolder(tmp_path, as_it_is=True)
    assert "comes with a study folder: luckproof init" in empty.luckproof(*command.split(), expect=2)
    assert "luckproof init" not in empty.luckproof(*command.replace("s/", "s/my-").split(), expect=2)


def test_a_run_that_reaches_no_calendar_has_a_way_on_offline(study):
    study.write_protocol(timestamp={"require": "calendar"})
    said = study.run(expect=1)
    assert "`luckproof new NAME --from mine`, and write `timestamp: {require: none}`" in said
    study.luckproof("new", "offline", "--from", "mine")
    copy = study.root / "protocol/offline.yaml"
    copy.write_text(copy.read_text().replace("require: calendar", "require: none"))
    assert "Report:" in study.run("confirmatory", "offline")


@pytest.mark.parametrize("deposit", [True, False])
def test_check_says_that_a_run_waits_for_its_deposit(study, deposit):
    study.write_protocol(timestamp={"require": "calendar", "deposit": deposit})
    assert ("publish its registration on Zenodo" in study.luckproof("check")) == deposit


def test_a_pause_names_the_command_that_shows_the_replies(study, provider):
    provider.text = lambda call: "I would rather not say."
    study.write_protocol([provider.endpoint()])
    command = re.search(r"`luckproof (readings .*?)`", study.run(expect=1))[1]
    assert "I would rather not say." in study.luckproof(*shlex.split(command)).split("are missing.")[1]


def test_a_key_that_a_whole_panel_lacks_is_named_once(study, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    models = {"a": "openai/gpt-4.1", "b": "openai/gpt-4.1-mini", "c": "anthropic/claude-haiku-4-5"}
    study.write_protocol([{"id": name, "model": model} for name, model in models.items()])
    said = study.run(expect=2)
    assert re.findall(r"no API key for (\S+)\. ", said) == [models["a"], models["c"]]


def test_readings_show_the_replies_that_await_a_second_asking(study, provider):
    provider.text = lambda call: "I would rather not say."
    model = ["--model", "hosted_vllm/lab", "--api-base", f"{provider.url}/v1"]
    mine = ["--instruction", "examples/reflect-before.md", "--only-mine", "--worlds", 8]
    assert "paused" in study.luckproof("audit", *model, *mine, "--out", "audit", expect=1)
    said = study.luckproof("readings", "audit")
    assert re.search(r"decisions: \d+ of \d+ answers are missing", said) and "no_answer_line" in said
    assert "misled_not_run" not in said


def test_a_chosen_protocol_is_run_without_advice_on_choosing_one(study):
    study.write_protocol()
    assert "For another protocol" not in study.run("freeze")
