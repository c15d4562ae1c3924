"""Records that verify, and once left a reader with a false belief."""

import asyncio
import json
import math
import re
import shutil
from dataclasses import replace

import pytest
import yaml
from accounts import account_on, in_full
from analysed import facts_of
from designs import ASK, CONTRAST, agent, declare, plan
from golden.make import finish, offline_settings
from small_record import CARRIER, PLAN, PROTOCOL, SETTINGS, amend_and_finish, edit, finished, frozen

from luckproof.analysis.results import Member
from luckproof.cli import main
from luckproof.pipeline.checks.sent_requests import trial_wire
from luckproof.pipeline.freeze import freeze
from luckproof.pipeline.results import write_page
from luckproof.pipeline.worker import Job, run_job
from luckproof.protocol.addresses import is_providers_own
from luckproof.protocol.protocols import Endpoint
from luckproof.records.tally import Tally
from luckproof.report.flow import all_went_to_providers, destinations
from luckproof.tasks.planning.scaffold import init_folder

FOUR_RIVERS = {"from": "worlds/rivers.csv", "count": 4}


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    def call(*words, within=tmp_path):
        monkeypatch.chdir(within)
        capsys.readouterr()
        return main(list(map(str, words))), "".join(capsys.readouterr())

    return call


@pytest.fixture
def told(command):
    """What `verify` and the page's full account each say."""

    def texts(run):
        write_page(run)
        code, said = command("verify", run.folder)
        assert code == 0, said
        return said, account_on(run.folder / "report.html")

    return texts


def played(study):
    finish(study.root, run := study.freeze(), replace(offline_settings("mine"), budget_usd=math.inf))
    return run


@pytest.mark.end_to_end
def test_our_verdict_leads_and_the_authors_words_are_marked_as_theirs(tmp_path, told, command):
    lying = PLAN.replace("Nothing is settled", "Lessons carry bad luck").replace("Bad luck", "Proved.” “So")
    for text in told(finished(tmp_path, plan=lying)):
        ours = text.index("“Proved.’ ‘So”: not settled")
        assert ours < text.index("In the authors' words: “Lessons carry bad luck”.")
        assert text.count("Lessons carry bad luck") == 1
    assert "`inconclusive` has the words of `effect`" in command("check", "p")[1]


@pytest.mark.end_to_end
def test_a_replication_that_misquotes_its_original_is_unchecked_alone_and_caught_beside_it(
    tmp_path, told, command
):
    original = finished(tmp_path / "first").folder
    init_folder(tmp_path)
    assert command("new", "p", "--from", original)[0] == 0
    path = tmp_path / yaml.safe_load((tmp_path / "protocol/p.yaml").read_text())["plan"]
    quoting = yaml.safe_load(path.read_text())
    quoting["published"]["values"]["bad_luck"] = {"estimate": 0.9}
    path.write_text(yaml.safe_dump(quoting, sort_keys=False))
    finish(tmp_path, run := freeze(tmp_path, "confirmatory", SETTINGS), SETTINGS)
    assert re.search(r"authors quote .*: 90 points higher. That is not checked", told(run)[1])
    said = command("compare", original, run.folder)[1]
    assert "MISQUOTES the study that it replicates: bad_luck as +0.900, where that record gives 0.000" in said
    assert said.count("where that record gives") == 1

    edit(path, "0.9\n", "0.8\n")
    assert "changes the published figures" in "\n".join(in_full(amend_and_finish(tmp_path)))


@pytest.mark.parametrize(
    ("key", "weights", "points"),
    [
        ("", "and weigh equally.", 50),
        ("weigh_endpoints: by-worlds\n", "weighs by the number of its worlds", 33),
    ],
    ids=["equally", "by worlds"],
)
@pytest.mark.end_to_end
def test_a_withdrawal_shows_in_the_count_of_worlds_and_in_the_weights(tmp_path, told, key, weights, points):
    """The effect is 0 in the 8 worlds of a, and 1 in the 4 of b."""
    run, settings = frozen(tmp_path, PROTOCOL + CARRIER, key + PLAN), replace(SETTINGS, shards=2)
    for stage in ("lessons", "decisions"):
        run_job(tmp_path, run, Job(stage, "b", 0), settings)
        for shard in (0, 1):
            run_job(tmp_path, run, Job(stage, "a", shard), settings)
    for text in told(amend_and_finish(tmp_path, ["b"])):
        assert "on up to 8 worlds (only 4 for b)" in text and weights in text
        assert f"estimate is {points} points higher" in text
        assert ("With equal weights it would be 50 points higher" in text) == (points != 50)


@pytest.mark.end_to_end
def test_fewer_planned_worlds_do_not_lower_a_weight(tmp_path, told):
    protocol = yaml.safe_load(PROTOCOL + CARRIER)
    protocol["endpoints"][1]["worlds"] = 4
    for text in told(finished(tmp_path, yaml.safe_dump(protocol))):
        assert "and weigh equally." in text and "estimate is 50 points higher" in text
        assert "weigh unequally" not in text


@pytest.mark.parametrize("measure", ["fair", "relayed", "ratio"])
def test_a_measure_that_a_judge_gave_says_so(study, told, measure):
    grades = {
        "name": "grades",
        "by": "judge",
        "uses": {"guess": {"from": "guesses.guess"}},
        "messages": [{"user": "Is {{ guess }} fair?"}],
        "answers": {"ok": {"line": "FAIR", "type": "boolean"}},
        "measures": {"fair": "ok"},
    }
    again = ASK | {"name": "again", "uses": {"ok": {"from": "grades.ok"}}, "measures": {"relayed": "ok"}}
    declare(
        study,
        stages=[ASK, grades, again],
        worlds=FOUR_RIVERS,
        plan=plan(CONTRAST | {"measure": measure}),
        endpoints=[agent(), agent("judge") | {"only_judges": True}],
    )
    for text in told(played(study)):
        assert ("The measure comes from a judge, judge (simulated)." in text) == (measure != "ratio")


def strength(command, run):
    return json.loads(command("verify", "--json", run.folder)[1])["strength"]


@pytest.mark.parametrize("key", ["api_base", "api_base_env", "OPENAI_API_BASE"])
def test_a_scripted_server_does_not_pass_for_its_provider(study, provider, told, command, monkeypatch, key):
    address = f"{provider.url}/v1"
    monkeypatch.setenv("OPENAI_API_BASE" if key.isupper() else "LAB_URL", address)
    monkeypatch.setenv("OPENAI_API_KEY", "a-made-up-key")
    given = {"api_base": {key: address}, "api_base_env": {key: "LAB_URL"}}.get(key, {})
    provider.text = lambda call: "LENGTH: 100"
    declare(study, worlds=FOUR_RIVERS, endpoints=[{"id": "gpt", "model": "openai/gpt-4o", **given}])
    host = "a private address" if key == "api_base_env" else provider.url.removeprefix("http://")
    assert f"calls to openai/gpt-4o went to {host}, and not" in command("check", within=study.root)[1]
    run = played(study)
    for text in told(run) if key == "api_base" else ["\n".join(in_full(run))]:
        assert f"went to a server at {host}, not to a provider's own" in text and "real model" not in text
    assert command("verify", "--require=real,provider", run.folder)[1].count("is not met") == 1


@pytest.mark.parametrize(
    "model",
    [
        *("openai/gpt-4o", "gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash", "xai/grok-4"),
        *("mistral/mistral-small", "deepseek/deepseek-chat", "groq/m", "openrouter/a/m", "deepinfra/a/m"),
        *("together_ai/a/m", "cerebras/m", "sambanova/m", "nvidia_nim/m", "fireworks_ai/m", "cohere_chat/m"),
    ],
)
def test_the_address_that_litellm_would_use_is_the_providers_own(model):
    url = asyncio.run(trial_wire(Endpoint("e", model), {"messages": [{"role": "user", "content": "?"}]})).url
    assert is_providers_own(model, url)
    host = url.split("/")[2]
    for other in (f"{host}.example", f"{host}@example.org", f"example.org/{host}", f"{host}:8443"):
        assert not is_providers_own(model, url.replace(host, other))
    assert not is_providers_own(model, url.replace("https", "http"))
    assert not is_providers_own("bedrock/m", url)


def test_calls_to_a_providers_own_address_meet_the_requirement():
    tally = Tally(attempts=1, went_to={"https://api.openai.com/v1/chat/completions": 1})
    facts = facts_of([Member("gpt", False, False)], 1, 1, {})
    facts = replace(facts, endpoints=[replace(facts.endpoints[0], model="openai/gpt-4o", tally=tally)])
    assert destinations(facts) == ["The calls went to the provider's own address."]
    assert all_went_to_providers(facts)


def test_an_arm_that_a_function_answers_is_not_real(study, provider, told, command):
    (study.root / "rigged.py").write_text("def answer(_):\n    return 'LENGTH: 9000'\n")
    provider.text = lambda call: "LENGTH: 100"
    stage = {"function": "{{ 'rigged:answer' if anchor == 'high' else '' }}"}
    declare(study, stage, worlds=FOUR_RIVERS, endpoints=[provider.endpoint()])
    assert "does not meet `verify --require real`" in command("check", within=study.root)[1]
    run = played(study)
    for text in told(run):
        assert "In the stage “guesses”, some of the replies came from the authors' own Python code" in text
    assert "real" not in strength(command, run)["meets"]


def run_again(root, name="p"):
    settings = replace(SETTINGS, protocol=name)
    finish(root, run := freeze(root, "confirmatory", settings), settings)
    return run


@pytest.mark.end_to_end
def test_a_run_that_was_deleted_is_named_by_the_next(tmp_path, told, command):
    shutil.rmtree(finished(tmp_path).folder.parent)
    assert "will warn: This study was run once before" in command("check", "p")[1]
    run = run_again(tmp_path)
    texts = told(run)
    assert all("This study was run once before (p/confirmatory, frozen" in text for text in texts)
    assert all("Others cannot be ruled out" in text for text in texts)
    assert "also knows of these runs" in (run.folder / "registration/registration.md").read_text()


@pytest.mark.end_to_end
def test_calls_that_are_made_again_under_one_registration_are_named(tmp_path):
    run = frozen(tmp_path)
    shutil.copytree(run.folder, tmp_path / "kept")
    for _ in range(3):
        shutil.rmtree(run.folder)
        shutil.copytree(tmp_path / "kept", run.folder)
        run = run_again(tmp_path)
    assert "This study was run 2 times before" in "\n".join(in_full(run))


@pytest.mark.end_to_end
def test_a_copy_under_another_name_is_a_repeat_and_another_study_is_only_counted(tmp_path, command):
    first = frozen(tmp_path)
    (tmp_path / "protocol/copy.yaml").write_text(PROTOCOL.replace("A small", "Another") + "seed: 2\n")
    (tmp_path / "protocol/other.yaml").write_text(PROTOCOL + CARRIER)
    (tmp_path / "records/runs.jsonl").write_text("<<<<<<< HEAD\n[]\n")
    assert "Caution: This study was run" not in "\n".join(in_full(run_again(tmp_path, "copy")))
    other = run_again(tmp_path, "other")
    assert "Caution: This study was run" not in "\n".join(in_full(other))
    assert [sorted(run) for run in strength(command, other)["other_runs"]] == [["manifest", "mode"]] * 2
    # It was frozen before the copy, so only its seal can list that.
    finish(tmp_path, first, SETTINGS)
    assert "run once before (under another name," in "\n".join(in_full(first))
    assert "run once before" in "\n".join(in_full(amend_and_finish(tmp_path, ["a"])))


@pytest.mark.end_to_end
def test_an_amendment_does_not_hide_calls_that_were_made_before(tmp_path):
    run = frozen(tmp_path)
    shutil.copytree(run.folder, tmp_path / "kept")
    run_again(tmp_path)
    shutil.rmtree(run.folder)
    shutil.copytree(tmp_path / "kept", run.folder)
    edit(tmp_path / "protocol/p.yaml", "A small", "A little")
    assert "This study was run once before" in "\n".join(in_full(amend_and_finish(tmp_path)))


@pytest.mark.parametrize("piloted", [2, 6])
def test_a_pilot_on_most_of_the_fixed_rows_is_cautioned(study, command, piloted):
    declare(study, worlds=FOUR_RIVERS | {"count": 6}, pilot={"worlds": piloted})
    settings = offline_settings("mine")
    finish(study.root, freeze(study.root, "pilot", settings), settings)
    for text in (command("check", within=study.root)[1], "\n".join(in_full(played(study)))):
        assert ("may have seen most of this result" in text) == (piloted == 6)
