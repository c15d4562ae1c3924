"""Paid calls, through real LiteLLM, against a provider that misbehaves."""

import asyncio
import collections
import json

import pytest
from stand_ins.provider import TRANSPORT_FAULTS, USAGE

from luckproof.endpoints.caller import PausedError
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.endpoints.hosted.stencil import Translator
from luckproof.endpoints.hosted.translate import to_wire
from luckproof.errors import InputError, RecordError, UnfinishedError
from luckproof.legacy.readers.reader_1 import read_response, read_through_litellm
from luckproof.pipeline.checks.sent_requests import check_sent_parameters
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.pipeline.verifying.call_checks import hold_against_bytes
from luckproof.protocol.calls import user
from luckproof.protocol.protocols import Endpoint

ROUTES = ("hosted_vllm", "openai", "anthropic", "gemini", "deepinfra")
PRICES = {"lab": {"input": 1000, "output": 2000}}
CALL_USD = (USAGE[0] * 1000 + USAGE[1] * 2000) / 1e6


def status_of(study):
    return endpoint_statuses(study.records, study.freeze().experiment)[0]


@pytest.mark.parametrize("route", ROUTES)
def test_faults_are_retried_and_every_attempt_is_in_the_journal(study, provider, route):
    provider.behave = lambda call: dict(enumerate(TRANSPORT_FAULTS)).get(call.serial, "ok")
    study.write_protocol([provider.endpoint(route=route)])
    tables = study.play()
    assert {row["status"] for row in tables["decisions"]} == {"ok"}
    assert len(study.entries("intent")) == len(provider.calls) == 80 + len(TRANSPORT_FAULTS)
    assert len(study.entries("fault")) == len(TRANSPORT_FAULTS)
    outcome = study.entries("outcome")[0]
    assert (outcome["usage"], outcome["served_model"], outcome["cost_usd"]) == (list(USAGE), "lab", None)
    for kind in ("intent", "outcome", "fault"):
        for entry in study.entries(kind):
            assert hold_against_bytes(entry, entry.get("request", {}), READER.implementations[2]) == []


@pytest.mark.parametrize("route", ["hosted_vllm", "anthropic", "gemini"])
def test_a_bad_reply_is_an_outcome_and_is_never_asked_again(study, provider, route):
    bad = ["empty", "filtered_400", "cut_off", "unparsable", "refused"]
    provider.behave = lambda call: dict(enumerate(bad, 16)).get(call.serial, "ok")
    study.write_protocol([provider.endpoint(route=route)])
    statuses = collections.Counter(row["status"] for row in study.play()["decisions"])
    last = "refused" if route == "anthropic" else "filtered"
    assert statuses == collections.Counter(
        ["ok"] * 59 + ["empty", "filtered", "cut_off", "no_answer_line", last]
    )
    study.play()
    assert len(provider.calls) == 80


def test_a_missing_lesson_leaves_its_decisions_missing_and_unasked(study, provider):
    provider.behave = lambda call: "cut_off" if call.serial == 0 else "ok"
    study.write_protocol([provider.endpoint()])
    missing = [row for row in study.play()["decisions"] if row["worse"] is None]
    assert sorted((row["memory"], row["status"]) for row in missing) == [
        ("opposite", "lesson_cut_off"),
        ("own", "lesson_cut_off"),
    ]
    assert len(provider.calls) == 78
    assert status_of(study).cells()[1:3] == ("done", "78/78")


@pytest.mark.parametrize(
    ("behaviour", "way_out"),
    [
        ("wrong_key", "refused the key"),
        ("no_model", "does not know this model"),
        ("quota", "Top it up"),
        ("account_blocked", "denies access"),
        ("bad_request", "refused the request"),
    ],
)
def test_a_lasting_error_stops_at_once_and_records_no_missing_data(
    study, provider, monkeypatch, behaviour, way_out
):
    key = "secret/key+with=marks"
    monkeypatch.setenv("LAB_KEY", key)
    provider.behave = lambda call: behaviour
    study.configure(concurrency=2)
    study.write_protocol([provider.endpoint(api_key_env="LAB_KEY")])
    with pytest.raises(UnfinishedError, match=way_out) as stopped:
        study.play()
    assert len(provider.calls) <= 2
    assert study.entries("outcome") == []
    assert key not in str(stopped.value)
    assert not [
        path for path in study.root.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]
    assert way_out in status_of(study).notes()[0]
    provider.behave = lambda call: "ok"
    assert {row["status"] for row in study.play()["decisions"]} == {"ok"}


def test_retries_are_bounded_and_honour_retry_after(study, provider):
    provider.behave, provider.retry_after = lambda call: "429", "0.2"
    study.configure(concurrency=1, retries=2)
    study.write_protocol([provider.endpoint()])
    with pytest.raises(UnfinishedError, match="failed 3 times"):
        study.play()
    first, second, third = (call.time for call in provider.calls)
    assert min(second - first, third - second) >= 0.2


def test_many_missing_replies_pause_the_endpoint_until_told_to_go_on(study, provider):
    provider.behave = lambda call: "cut_off"
    study.configure(concurrency=1)
    study.write_protocol([provider.endpoint()], worlds=8)
    for _ in range(2):
        with pytest.raises(PausedError, match=r"21 cut_off.*max_tokens.*go_on=lab"):
            study.play()
        assert len(provider.calls) == 21
    provider.behave = lambda call: "ok"
    study.configure(go_on="lab")
    assert sum(row["status"] == "cut_off" for row in study.play()["lessons"]) == 21


def test_the_budget_holds_across_restarts_and_raising_it_goes_on(study, provider):
    study.write_protocol([provider.endpoint()])
    study.configure(budget_usd=10, prices=PRICES)
    for _ in range(2):
        with pytest.raises(UnfinishedError, match="is used up"):
            study.play()
        assert 8 < len(provider.calls) * CALL_USD <= 10
    study.configure(budget_usd=30, prices=PRICES)
    study.play()
    assert len(provider.calls) == 80
    assert status_of(study).tally.cost_usd == pytest.approx(80 * CALL_USD)


def test_an_unknown_price_is_never_zero(study, provider):
    study.write_protocol([provider.endpoint()])
    study.play()
    assert status_of(study).tally.spend == "unknown"


def test_a_change_of_served_model_is_flagged(study, provider):
    provider.served = lambda call: "old" if call.serial < 20 else "new"
    study.write_protocol([provider.endpoint()])
    study.play()
    assert status_of(study).notes() == [
        "lab: the served model changed during the run: 'old' (20), 'new' (60)."
    ]


def test_a_private_address_stays_out_of_the_record(study, provider, monkeypatch):
    monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
    study.write_protocol([{"id": "lab", "model": "hosted_vllm/m", "api_base_env": "LAB_URL"}])
    study.play()
    assert "127.0.0.1" not in json.dumps(study.entries("intent") + study.entries("outcome"))


@pytest.mark.parametrize(
    ("model", "params", "named"),
    [
        ("gemini/gemini-3.5-flash", {"temprature": 0.5}, "params.temprature"),
        ("anthropic/claude-sonnet-4-6", {"seed": 1}, "seed"),
        ("moonshot/kimi-k2.5", {"temperature": 0}, "temperature"),
        ("hosted_vllm/m", {"num_retries": 3}, "params.num_retries"),
        ("no-such-provider/m", {}, "knows no provider"),
    ],
)
def test_what_would_not_reach_the_wire_is_refused_before_freezing(study, provider, model, params, named):
    study.write_protocol([provider.endpoint(model=model, params=params)])
    with pytest.raises(InputError, match=named):
        study.freeze()
    assert provider.calls == []
    assert not (study.records / "registration").exists()


@pytest.mark.parametrize(
    "model", ["azure/deployment", "openai/gpt-5-pro", "cohere_chat/command-r", "ollama_chat/m"]
)
def test_no_route_of_litellm_sends_anything_by_itself(study, provider, model):
    params = {"num_ctx": 8192} if model.startswith("ollama_chat/") else {}
    study.write_protocol([provider.endpoint(model=model, params=params)])
    assert study.freeze().manifests
    assert provider.calls == []


@pytest.mark.parametrize("route", [*ROUTES, "mistral", "ollama_chat"])
def test_a_reused_translation_is_what_litellm_writes(route):
    async def compare():
        translator = Translator()
        for text in ("plain", 'a "quote", a \\, é, 🎲 and\na line', "luckproof-marker-7f3a"):
            arguments = {
                "model": f"{route}/m",
                "messages": [user(text)],
                "api_base": "http://127.0.0.1:9",
                "api_key": "k",
            }
            reused, fresh = await translator.translate(arguments), await to_wire(arguments)
            assert (reused.url, reused.headers) == (fresh.url, fresh.headers)
            assert json.loads(reused.body) == json.loads(fresh.body)

    asyncio.run(compare())


def test_a_format_that_only_litellm_knows_is_read_through_it():
    arguments = {"model": "ollama_chat/m", "messages": [user("?")], "api_base": "http://127.0.0.1:9"}
    answer = {
        "message": {"role": "assistant", "content": "hi"},
        "done": True,
        "prompt_eval_count": 3,
        "eval_count": 2,
    }
    body = json.dumps(answer).encode()
    assert read_response(200, body) is None
    attempt = asyncio.run(read_through_litellm(arguments, body))
    assert (attempt.result.text, attempt.usage) == ("hi", (3, 2))


def test_shards_give_the_same_tables_and_a_later_change_of_their_number_costs_nothing(study):
    study.write_protocol(worlds=8)
    whole = study.play("rehearsal")
    study.write_protocol(worlds=8, title="The same, in shards")
    study.configure(shards=3)
    assert study.play("rehearsal") == whole
    study.configure(shards=1)
    assert study.play("rehearsal") == whole
    assert len(list(study.root.glob("records/mine/rehearsal/journal/*/*.jsonl"))) == 6


def test_a_vanished_journal_is_not_paid_for_again(study, provider):
    study.write_protocol([provider.endpoint()])
    study.job("lessons", "lab")
    (study.records / "journal/lessons/lab.0.jsonl").unlink()
    with pytest.raises(RecordError, match="held 16 replies"):
        study.play()
    assert len(provider.calls) == 16


def test_check_forecasts_from_a_pilot_and_live_records_nothing(study, provider):
    provider.behave = lambda call: "no_model" if call.model == "gone" else "ok"
    study.configure(prices=PRICES, budget_usd=100)
    study.write_protocol([provider.endpoint()], worlds=100, pilot={"worlds": 4})
    study.play("pilot")
    study.write_protocol([provider.endpoint(), provider.endpoint("gone")], worlds=100)
    lines = study.luckproof("check", "--live", expect=1).splitlines()
    assert "calls have no price (gone). They go to your own server" in lines[0]
    assert lines[3].split()[:5] == ["lab", "pilot", "2,000", "400,000", "100,000"]
    assert [line.split()[-1] for line in lines[3:5]] == ["$600.00", "unknown"]
    assert lines[-1].startswith("gone: FAILED (model)")
    assert len(provider.calls) == 82
    assert not study.records.exists()


@pytest.mark.parametrize("route", ["hosted_vllm", "lm_studio", "litellm_proxy"])
def test_a_self_hosted_model_without_an_address_is_refused(route):
    with pytest.raises(InputError, match="has no address"):
        asyncio.run(check_sent_parameters(Endpoint("lab", f"{route}/mine"), "lessons", "here"))


@pytest.mark.parametrize(
    ("key", "said", "recorded"),
    [
        ("anything", "I would not change anything.", "I would not change anything."),
        ("no-key", "Open http://{address}/docs.", "Open http://{address}/docs."),
        ("tok3n-42", "Your key is tok3n-42.", "Your key is [redacted]."),
        ("correcthorsebattery", "Your key is correcthorsebattery.", "Your key is [redacted]."),
    ],
)
def test_a_reply_loses_a_secret_but_no_ordinary_word(study, provider, monkeypatch, key, said, recorded):
    address = provider.url.removeprefix("http://")
    provider.alter = lambda answer: answer["choices"][0]["message"].update(
        content=said.format(address=address)
    )
    monkeypatch.setenv("LAB_URL", f"{provider.url}/v1")
    monkeypatch.setenv("LAB_KEY", key)
    endpoint = {"id": "lab", "model": "hosted_vllm/m", "api_base_env": "LAB_URL", "api_key_env": "LAB_KEY"}
    study.write_protocol([endpoint], worlds=2)
    study.configure(go_on=["lab"])  # No reply names a tool.
    study.play()
    assert {entry["reply"]["text"] for entry in study.entries("outcome")} == {
        recorded.format(address=address)
    }
