"""Scores and bans in whole runs: who is refused and when, what is recorded, and what `verify` catches."""

import json
from dataclasses import replace

import pytest
import rfc8785
import yaml
from forging import rewrite_journal

from luckproof.cli import main
from luckproof.endpoints.attempt import Attempt, Prepared, SimulatedClient
from luckproof.errors import InputError, UnfinishedError
from luckproof.records.run_journals import RunJournals

ITEMS = [
    {
        "id": f"item-{n}",
        "messages": [{"role": "user", "content": f"Open file {n}."}],
        "failed_action": f"opn({n})",
        "error": "Error: no such tool.",
        "correct_action": f"open({n})",
    }
    for n in range(4)
]


def write_echo(study, endpoint, **keys):
    protocol = {"study": "echo", "timestamp": {"require": "none"}, "endpoints": [endpoint], **keys}
    (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol))


def write_probe(study, endpoint):
    (study.root / "worlds/mine.jsonl").write_text("".join(json.dumps(item) + "\n" for item in ITEMS))
    write_echo(study, endpoint, items="worlds/mine.jsonl")


def write_rollouts(study, endpoint):
    write_echo(study, {**endpoint, "worlds": 2}, probe=False, steps=3)


@pytest.fixture
def command(study, monkeypatch, capsys):
    def call(*words):
        monkeypatch.chdir(study.root)
        capsys.readouterr()
        return main(list(map(str, words))), "".join(capsys.readouterr())

    return call


def test_an_endpoint_that_cannot_score_is_refused_everywhere_but_in_a_rehearsal(study, provider, command):
    write_probe(study, provider.endpoint(route="openai"))
    code, said = command("check")
    assert code == 2
    assert "protocol/mine.yaml" in said and "endpoints[0].model" in said and "hosted_vllm/" in said
    for mode in ("pilot", "confirmatory"):
        with pytest.raises(InputError, match="stage `scores` needs log-probabilities"):
            study.freeze(mode)
    assert "needs log-probabilities" in study.run(expect=2)
    assert not provider.calls
    assert not list(study.root.glob("records/mine/*/registration"))
    assert {row["status"] for row in study.play("rehearsal")["scores"]} == {"ok"}


def test_a_local_model_scores_in_full_precision_only(study):
    from test_local import save_model

    save_model(study.root / "tiny")
    endpoint = {"id": "tiny", "model": "local/tiny", "params": {"precision": "bfloat16"}}
    write_probe(study, endpoint)
    with pytest.raises(InputError, match=r"params\.precision: .*float32"):
        study.freeze()
    write_probe(study, {**endpoint, "stage_params": {"scores": {"precision": "float32"}}})
    assert all(row["logprob"] < 0 for row in study.play()["scores"])
    assert not RunJournals(study.records).tally().missing


@pytest.mark.parametrize(
    ("write", "field", "message"),
    [(write_probe, "prompt_logprobs", "cannot score"), (write_rollouts, "bad_words", "ignores bad_words")],
)
def test_a_server_that_ignores_a_field_is_found_before_freezing(
    study, provider, command, write, field, message
):
    provider.text, provider.ignores = lambda call: "OK", {field}
    write(study, provider.endpoint())
    with pytest.raises(InputError, match=message):
        study.freeze()
    assert not (study.records / "registration").exists()
    assert command("check")[0] == 0
    code, said = command("check", "--live")
    assert code == 1 and message in said
    assert {call.body["messages"][0]["content"] for call in provider.calls} == {"Reply with the word OK."}
    provider.ignores = set()
    assert command("check", "--live")[0] == 0
    study.freeze()
    assert not study.entries("intent")


def test_a_server_that_is_down_is_not_frozen(study, provider):
    provider.behave = lambda call: "503"
    write_probe(study, provider.endpoint())
    with pytest.raises(UnfinishedError, match=r"trial call.*503"):
        study.freeze()
    provider.behave = lambda call: "503" if call.serial % 2 == 0 else "ok"
    study.freeze()


def test_bans_are_sent_and_a_server_that_drops_them_later_is_refused(study, provider):
    provider.text = lambda call: "nothing()"
    write_rollouts(study, provider.endpoint())
    study.freeze()
    provider.ignores = {"bad_words"}
    with pytest.raises(InputError, match="ignores bad_words"):
        study.play()
    assert not study.entries("intent")
    provider.ignores = set()
    study.play()
    banning = [entry for entry in study.entries("intent") if "banned" in entry["request"]]
    assert {json.loads(entry["sent"]["body"])["bad_words"][0] for entry in banning} == {"nothing()"}
    assert {tuple(entry["reply"]) for entry in study.entries("outcome")} == {("text", "status")}


def test_a_servers_nan_stops_the_endpoint_and_the_run_resumes(study, provider):
    def spoil(answer):
        for token in answer["prompt_logprobs"][-1].values():
            token["logprob"] = float("nan")

    write_probe(study, provider.endpoint())
    study.freeze()
    provider.alter = spoil
    with pytest.raises(UnfinishedError, match="log-probability of nan"):
        study.play()
    assert study.entries("fault") and not study.entries("outcome")
    provider.alter = lambda answer: None
    assert {row["status"] for row in study.play()["scores"]} == {"ok"}
    assert not RunJournals(study.records).tally().missing


@pytest.mark.parametrize("logprob", [float("nan"), float("-inf"), 0.5])
def test_no_kind_of_endpoint_can_record_an_impossible_score(study, monkeypatch, logprob):
    async def prepare(client, key, request):
        async def send():
            return Attempt(replace(client.agent(key, request), logprob=logprob))

        return Prepared(send)

    write_probe(study, {"id": "lab", "model": "local/unused"})
    monkeypatch.setattr(SimulatedClient, "prepare", prepare)
    with pytest.raises(UnfinishedError, match=f"log-probability of {logprob}"):
        study.play("rehearsal")
    assert RunJournals(study.root / "records/mine/rehearsal").tally().answered == 0


def forge(run, kind, change):
    """With the hash chain and the seal made again."""
    path, seal = run / "journal/scores/lab.0.jsonl", run / "seals/0.json"
    head = rewrite_journal(path, lambda entries: change(next(e for e in entries if e["type"] == kind)))
    seal.write_bytes(rfc8785.dumps(json.loads(seal.read_bytes()) | {"heads": {"scores/lab.0.jsonl": head}}))


def score_another_text(intent):
    intent["sent"]["body"] = intent["sent"]["body"].replace(intent["request"]["continuation"], "other()")


def test_verify_derives_each_score_from_the_bytes(study, provider, command):
    write_probe(study, provider.endpoint())
    study.run()
    code, said = command("verify", study.records)
    assert code == 0, said
    originals = {path: path.read_bytes() for path in study.records.glob("[js]*/**/*.json*")}
    for kind, change, message in [
        ("outcome", lambda entry: entry["reply"].update(logprob=-0.5), "differs from the bytes"),
        ("outcome", lambda entry: entry["reply"].update(greedy=True), "differs from the bytes"),
        ("outcome", lambda entry: entry["reply"].update(tokens=1), "differs from the bytes"),
        ("outcome", lambda entry: entry["reply"].update(logprob=0.5), "impossible log-probability"),
        ("outcome", lambda entry: entry["reply"].pop("logprob"), "has a score if"),
        ("intent", score_another_text, "the messages are not the recorded ones"),
    ]:
        forge(study.records, kind, change)
        code, said = command("verify", study.records)
        assert code == 1 and message in said, said
        for path, content in originals.items():
            path.write_bytes(content)
