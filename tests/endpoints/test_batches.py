"""Studies through the batch stand-ins: the same tables as live, and no call paid for twice."""

import asyncio
import hashlib
import json
import os
import re
import signal
from dataclasses import replace

import pytest
from aiohttp import web
from forging import rewrite_journal
from golden.make import finish
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.batches import Batch, BatchProvider, refusal
from stand_ins.provider import USAGE, sensible_text
from study_folder import DESIGN, FACTORS, LESSON_PROMPT, PLAN, StudyFolder

from luckproof.cli import main
from luckproof.endpoints.batch import offers
from luckproof.endpoints.batch.provider_apis import AnthropicApi
from luckproof.endpoints.batch.result_lines import read_line
from luckproof.endpoints.batch.tracking import Draft
from luckproof.endpoints.caller import PausedError
from luckproof.endpoints.hosted.hosted_client import HostedClient
from luckproof.errors import RecordError, UnfinishedError
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.pipeline.stop_request import InterruptedRunError
from luckproof.pipeline.verifying.call_checks import Inspection
from luckproof.pipeline.verifying.record import verified, verify
from luckproof.protocol.calls import Key, Request, user
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import load_settings
from luckproof.records.journal import read_private
from luckproof.records.run_journals import RunJournals
from luckproof.report.cautions import cautions

ROUTES = tuple(route for route in offers.OFFERS if route != "openrouter")  # That has its own stand-in.
PRICES = {"lab": {"input": 1000, "output": 1000}}
CALL_USD = sum(USAGE) / 1000
LESSONS = "journal/lessons/lab.0.jsonl"


def text_by_prompt(call):
    """A reply that was matched to the wrong call would change the tables."""
    return sensible_text(replace(call, serial=hashlib.sha256(call.prompt.encode()).hexdigest()[:8]))


@pytest.fixture
def provider():
    with BatchProvider() as server:
        server.text = text_by_prompt
        yield server


@pytest.fixture
def batched(study, provider, monkeypatch):
    monkeypatch.chdir(study.root)

    def prepare(route="openai", worlds=4, **settings):
        study.write_protocol([provider.endpoint(route=route)], worlds)
        study.configure(
            **{"batch": "all", "poll_s": 0.01, "backoff_s": 0.001, "budget_usd": "unlimited", **settings}
        )

    return prepare


def status_of(study):
    return endpoint_statuses(study.records, study.freeze().experiment)[0]


def strays_of(study):
    kept = read_private(study.records / LESSONS, study.entries("batch")[-1]["private"])
    return [stray["cause"] for stray in kept["strays"]]


def paid(provider):
    return sum(call.paid for call in provider.calls)


def sizes(provider):
    return [len(batch.requests) for batch in provider.batches.values()]


def inspect(study):
    RunJournals(study.records, Inspection(study.freeze()).inspector).all()


def kill_at(study, provider, step, stage="lessons", answer=None):
    """Runs a job in a child, which is killed when the provider gets to that step."""
    study.freeze()

    def at(reached):
        if reached == step:
            os.kill(child, signal.SIGKILL)
        return answer if reached == step else None

    provider.at = at
    if not (child := os.fork()):
        try:
            study.job(stage, "lab")
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    provider.at = lambda step: None


def leave_waiting(study, provider):
    """The command is stopped while its first batch is at the provider."""
    stop = study.records / "work/stop"
    provider.fate, provider.at = lambda batch: None, lambda step: stop.touch() if step == "look" else None
    with pytest.raises(InterruptedRunError):
        study.play()
    provider.fate, provider.at = lambda batch: ("finished", len(batch.requests)), lambda step: None
    stop.unlink()


@pytest.mark.parametrize("route", ROUTES)
def test_kills_expiry_and_errors_give_the_tables_of_a_live_run(study, provider, batched, route, tmp_path):
    live = StudyFolder(tmp_path / "live")
    live.write_protocol([provider.endpoint(route=route)])
    expected = live.play()
    provider.calls.clear()

    batched(route, prices=PRICES)
    provider.behave = lambda call: "500" if call.serial % 9 == 4 else "ok"
    provider.fate = lambda batch: (
        ("expired", 5) if batch.id == "batch_1" else ("finished", len(batch.requests))
    )
    if route != "anthropic":
        kill_at(study, provider, "upload_to_gemini" if route == "gemini" else "upload", answer=refusal(500))
    kill_at(study, provider, "create", answer=refusal(500))
    for step in ("created", "look", "download"):
        kill_at(study, provider, step)
    assert len(provider.batches) == 1
    assert study.play() == expected
    assert paid(provider) == 80 == status_of(study).tally.batched
    assert "expired" in [batch.ending for batch in provider.batches.values()]
    assert status_of(study).tally.cost_usd == pytest.approx(80 * CALL_USD / 2)
    inspect(study)


def test_a_kill_in_the_middle_of_collecting_loses_nothing(study, provider, batched):
    batched()
    study.job("lessons", "lab")
    lines = (study.records / LESSONS).read_bytes().splitlines(keepends=True)
    (study.records / LESSONS).write_bytes(b"".join(lines[:-8]) + lines[-8][:50])
    (study.records / "work/progress/lessons/lab.0.json").unlink()
    study.job("lessons", "lab")
    assert (len(study.entries("outcome")), paid(provider), len(provider.batches)) == (16, 16, 1)


def test_a_reply_that_is_moved_to_another_call_does_not_verify(study, provider, batched):
    batched()
    study.job("lessons", "lab")

    def swap(entries):
        one, other = [entry for entry in entries if entry["type"] == "outcome"][:2]
        one["call"], other["call"] = other["call"], one["call"]

    rewrite_journal(study.records / LESSONS, swap)
    with pytest.raises(RecordError, match="answers another request"):
        inspect(study)


def test_anthropics_batch_is_told_from_a_strangers_of_the_same_size(study, provider, batched):
    batched("anthropic")
    kill_at(study, provider, "created")
    body = next(iter(provider.batches["batch_0"].requests.values()))
    for name in ("other_a", "other_b", "other_c"):
        provider.batches[name] = Batch(name, "anthropic", {f"{name}-{n}": body for n in range(16)})
    study.job("lessons", "lab")
    assert [entry["id"] for entry in study.entries("batch") if "id" in entry] == ["batch_0"]
    assert len(provider.batches) == 4


def test_anthropics_batch_names_the_beta_that_a_later_requests_schema_needs(provider):
    endpoint = Endpoint(**provider.endpoint(route="anthropic", model="anthropic/claude-sonnet-4-6"))
    plain = Request((user("Hello"),))
    schema = {"type": "object", "properties": {"word": {"type": "string"}}, "additionalProperties": False}

    async def send():
        client, key = HostedClient(endpoint, "here", 5), Key("a", "lab", 0, "")
        draft = Draft(AnthropicApi(client, await client.wire(key, plain), 5), {})
        for request in (plain, replace(plain, schema=schema)):
            draft.add(await client.wire(key, request))
        draft.finish()
        with draft.file, draft.reopened() as requests:
            await draft.api.create(draft.name, "", requests)
        await client.close()

    asyncio.run(send())
    assert ["output_format" in body for body in provider.batches["batch_0"].requests.values()] == [
        False,
        True,
    ]


@pytest.mark.parametrize("doubt", ["another key", "no listing", "results gone"])
def test_where_it_cannot_tell_it_stops_to_ask(study, provider, batched, monkeypatch, doubt):
    batched()
    kill_at(study, provider, "created")
    name = provider.batches["batch_0"].name
    if doubt == "another key":
        monkeypatch.setenv("OPENAI_API_KEY", "of-another-account")
        provider.batches["batch_0"].name = "unseen"
    else:
        provider.at = lambda step: (
            refusal(404) if step == ("list" if doubt == "no listing" else "download") else None
        )
    with pytest.raises(UnfinishedError, match=f"cannot be told.*--abandon {name}"):
        study.play()
    assert len(provider.batches) == 1
    provider.at = lambda step: None
    assert main(["batches", "--abandon", name]) == 0
    study.job("lessons", "lab")
    assert len(provider.batches) == 2 and status_of(study).tally.spend == "unknown"
    finish(study.root, study.freeze(), load_settings(study.root))
    with verified(study.records) as record:
        assert "A batch of 16 calls to lab was abandoned" in "".join(cautions(record.findings))


def test_a_creation_whose_answer_is_lost_is_found_and_not_repeated(study, provider, batched):
    batched()
    provider.at = lambda step: refusal(502) if step == "created" else None
    study.job("lessons", "lab")
    assert sizes(provider) == [16]


def test_stray_lines_are_reported_and_the_first_reply_stands(study, provider, batched):
    def add_strays(batch):
        name, status, body = batch.results[0]
        batch.results += [(name, status, body | {"model": "second"}), ("nobody", status, body)]

    batched()
    provider.alter_results = add_strays
    study.job("lessons", "lab")
    assert {entry["served_model"] for entry in study.entries("outcome")} == {"lab"}
    assert strays_of(study) == [
        "second result",
        "unknown id",
    ]
    assert "2 of its lines" in status_of(study).notes()[0]


def test_an_error_file_whose_one_line_has_no_id_holds_nothing_up(study, provider, batched):
    batched()
    provider.alter_results = lambda batch: batch.results.append((None, None, None))
    study.job("lessons", "lab")
    assert paid(provider) == len(study.entries("outcome")) == 16
    assert strays_of(study) == ["unreadable"]


def test_batches_are_split_at_the_providers_limits(study, provider, batched, monkeypatch):
    batched(worlds=8)
    monkeypatch.setitem(offers.OFFERS, "openai", offers.OFFERS["openai"]._replace(most_calls=10))
    study.job("lessons", "lab")
    assert sizes(provider) == [10, 10, 10, 2]
    monkeypatch.setitem(offers.OFFERS, "openai", offers.Offer(1000, 40_000, 24, 30))
    study.job("decisions", "lab")
    uploads = [len(provider.files[batch.input_file]) for batch in provider.batches.values()][4:]
    assert 37_000 < max(uploads) <= 40_000 and paid(provider) == 160


def test_a_full_queue_makes_the_batches_smaller(study, provider, batched):
    def fate(batch):
        batch.error = "token_limit_exceeded" if len(batch.requests) > 5 else None
        return ("failed", 0) if batch.error else ("finished", 5)

    batched()
    provider.fate = fate
    study.job("lessons", "lab")
    assert sizes(provider) == [16, 8, 4, 6, 3, 4, 5]


@pytest.mark.parametrize(
    ("behaviour", "error", "words"),
    [("bad_request", UnfinishedError, "refused the request"), ("cut_off", PausedError, "32 cut_off")],
)
def test_a_wrong_parameter_costs_one_small_batch(study, provider, batched, behaviour, error, words):
    batched(worlds=32)
    provider.behave = lambda call: behaviour
    with pytest.raises(error, match=words):
        study.play()
    assert sizes(provider) == [32]


def test_a_refused_batch_is_not_billed_and_says_so(study, provider, batched):
    batched(prices=PRICES)
    provider.at = lambda step: refusal(404) if step == "create" else None
    with pytest.raises(UnfinishedError, match=r"did not take a batch.*call it live"):
        study.play()
    assert status_of(study).tally.spend == "$0.00"


def test_the_budget_holds_at_batch_prices(study, provider, batched):
    batched(prices=PRICES, budget_usd=6)
    with pytest.raises(UnfinishedError, match="is used up"):
        study.play()
    assert 4.5 < paid(provider) * CALL_USD / 2 <= 6
    batched(prices=PRICES, budget_usd=12)  # Live, the study would cost $20.
    study.play()


def test_a_line_that_always_fails_can_be_given_up(study, provider, batched):
    batched(retries=2, batch=[])
    provider.behave = lambda call: "500" if call.prompt == provider.calls[0].prompt else "ok"
    assert "--give-up lab" in study.run("confirmatory", "--config", "batch=lab", expect=1)
    assert sizes(provider) == [16, 1, 1, 32, 30]  # Only the two decisions that show that lesson wait.
    assert main(["amend", "--reason", "It always fails.", "--give-up", "lab"]) == 0
    finish(study.root, study.freeze(), load_settings(study.root))
    assert any("given up" in claim.text for claim in verify(study.records))


@pytest.mark.parametrize("route", ROUTES)
def test_a_user_can_cancel_keep_what_is_finished_and_go_on_live(study, provider, batched, capsys, route):
    batched(route)
    leave_waiting(study, provider)
    provider.fate = lambda batch: None
    assert main(["status"]) == 1
    assert "(batch_0), of 16 calls, is waiting. It ends by 20" in capsys.readouterr().out
    assert main(["amend", "--reason", "Too slow.", "--withdraw", "lab"]) == 1
    assert "--cancel lab" in capsys.readouterr().err
    assert main(["batches", "--cancel", "lab"]) == 0
    assert "is cancelled, with 8 replies" in capsys.readouterr().out
    assert (paid(provider), len(provider.batches)) == (8, 1)
    batched(route, batch=[])
    study.play()
    assert (paid(provider), len(provider.batches)) == (80, 1)
    inspect(study)


def test_an_open_batch_is_collected_when_the_setting_is_gone(study, provider, batched, capsys):
    batched()
    leave_waiting(study, provider)
    prompt = study.root / LESSON_PROMPT
    original = prompt.read_text()
    prompt.write_text(f"Well. {original}")
    assert main(["amend", "--reason", "Other words."]) == 2
    assert "waits in a batch with another request" in capsys.readouterr().err
    prompt.write_text(original)
    batched(batch=[])
    study.play()
    assert (paid(provider), sizes(provider)) == (80, [16])


def test_a_live_journal_goes_on_in_batches(study, provider, batched):
    batched(batch=[], concurrency=1)
    provider.behave = lambda call: "quota" if call.serial == 5 else "ok"
    with pytest.raises(UnfinishedError):
        study.play()
    batched()
    study.play()
    assert paid(provider) == 80
    inspect(study)


def test_a_closed_loop_goes_round_by_round_and_check_says_so(study, provider, batched, capsys):
    batched(prices=PRICES)
    panel = [provider.endpoint(), provider.endpoint("own", "hosted_vllm")]
    loop = DESIGN["stages"][0] | {"rounds": 6, "state": {"last": "''"}, "update": {"last": "text"}}
    loop["messages"] = [{"user": "{{ run }} Your last lesson: {{ last }}"}]
    plan = {
        "question": "?",
        "contrasts": [{"name": "c", "tier": "confirmatory", "plus": [{"outcome": "failure"}], "against": 0}],
    }
    factors = {name: FACTORS[name] for name in loop["cross"]}
    study.write_protocol(
        panel, factors=factors, stages=[loop | {"measures": {"size": "text|length"}}], plan=plan
    )
    assert main(["check"]) == 0
    said = capsys.readouterr().out
    assert "called live: own" in said and "closed loop" in said
    row = next(line for line in said.splitlines() if line.startswith("lab "))
    amounts = [float(amount.replace(",", "")) for amount in re.findall(r"\$([\d,.]+)", row)]
    live, in_batches = amounts[0], amounts[len(amounts) // 2]
    assert in_batches == pytest.approx(live / 2, abs=0.01)
    study.play()
    assert len(provider.batches) > 3 and paid(provider) == len(study.entries("outcome"))

    for choice, cause in (("own", "`own` (hosted_vllm/own) cannot be batched"), ("lbb", "no endpoint `lbb`")):
        study.configure(batch=choice)
        assert main(["check"]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("ending", ["finished", "expired"])
def test_a_web_page_in_the_place_of_a_result_file_costs_nothing(study, provider, batched, ending):
    pages = [web.Response(text="<html>Gateway</html>", content_type="text/html")]
    batched()
    provider.behave = lambda call: "500" if call.serial == 3 else "ok"  # So that there is a second file.
    provider.fate = lambda batch: (ending, 15) if batch.id == "batch_0" else ("finished", 16)
    provider.at = lambda step: pages.pop() if step == "download" and pages else None
    study.job("lessons", "lab")
    assert paid(provider) == len(study.entries("outcome")) == 16


def test_replies_that_wait_while_an_amendment_adds_calls_are_kept(study, provider, batched):
    batched(retries=1)
    study.job("lessons", "lab")
    leave_waiting(study, provider)
    study.write_protocol(
        [provider.endpoint()], factors=FACTORS | {"outcome": ["success", "failure", "doubt"]}
    )
    assert main(["amend", "--reason", "One more outcome."]) == 0
    assert main(["batches", "--cancel", "lab"]) == 0
    study.play()
    assert paid(provider) == len(study.entries("outcome")) == 4 * (6 + 24)


def test_no_amendment_passes_for_the_registration_while_replies_wait(study, provider, batched, capsys):
    batched()
    leave_waiting(study, provider)
    plan = study.root / PLAN
    plan.write_text(plan.read_text().replace("margin: 0.10", "margin: 0.20"))
    assert main(["amend", "--reason", "A wider margin."]) == 1
    assert "--cancel lab" in capsys.readouterr().err


@pytest.mark.parametrize("route", ["openai", "gemini"])
def test_batches_that_only_expire_stop_and_use_up_no_retry(study, provider, batched, route):
    batched(route, retries=2)
    provider.fate = lambda batch: ("expired", 0) if len(provider.batches) < 5 else ("finished", 16)
    with pytest.raises(UnfinishedError, match="3 batches in a row expired"):
        study.job("lessons", "lab")
    study.job("lessons", "lab")
    # Gemini returns nothing of an expired batch, so its calls may have been run.
    assert len(RunJournals(study.records).repeated()) == (16 if route == "gemini" else 0)


def test_an_outage_stops_the_batches(study, provider, batched):
    batched(retries=2, worlds=32)
    provider.behave = lambda call: "500"
    with pytest.raises(UnfinishedError, match="32 calls in a row got no reply"):
        study.job("lessons", "lab")
    assert sizes(provider) == [32, 32, 32]


@pytest.mark.parametrize(
    ("before", "after", "spend"),
    [
        (PRICES, {"lab": {"input": 100, "output": 100}}, "$1.0000"),
        ({}, PRICES, "$10.00"),
        (PRICES, {}, "$10.00"),
    ],
)
def test_prices_may_change_while_a_batch_waits(study, provider, batched, before, after, spend):
    batched(prices=before)
    leave_waiting(study, provider)
    batched(prices=after)
    study.play()
    assert status_of(study).tally.spend == spend


def test_a_pilot_in_batches_says_nothing_of_the_time_of_live_calls(study, provider, batched, capsys):
    batched(worlds=256)
    study.play("pilot")
    assert main(["check"]) == 0
    assert " 27 min " in capsys.readouterr().out


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=8) | st.sampled_from(["body", '"body":', "}"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["body", "key", "a"]), inner),
    max_leaves=8,
)


@given(JSON, JSON, st.sampled_from([None, 0, 2]), st.booleans())
def test_a_body_is_cut_from_its_line_byte_for_byte(noise, inside, indent, only_ascii):
    body = json.dumps({"choices": inside}, indent=indent, ensure_ascii=only_ascii)
    text = (
        f'{{ "a": {json.dumps(noise)}, "response" : {{"status_code":200, "body":  {body} }},"custom_id":"x"}}'
    )
    line = read_line(text.encode())
    assert (line.id, line.status, line.body) == ("x", 200, body.encode())
    assert json.loads(line.wrapper)["a"] == noise and json.loads(line.wrapper)["response"]["body"] is None


@given(JSON, st.binary(max_size=20))
def test_a_line_of_any_other_shape_is_no_reply(value, garbage):
    for raw in (
        garbage,
        json.dumps(value).encode(),
        json.dumps({"custom_id": "x", "result": value}).encode(),
    ):
        line = read_line(raw)
        assert line is None or line.status is None
