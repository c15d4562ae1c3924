"""The reader: a provider's trouble never becomes data, and a model's answer is never asked for again."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.canned import Canned, call

from luckproof.endpoints.attempt import Fault
from luckproof.endpoints.hosted.reader import read_response
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.endpoints.prices import price_of
from luckproof.errors import InputError, RecordError, UnfinishedError
from luckproof.pipeline.checks.panel import check_params, reader_after_amendment
from luckproof.pipeline.checks.warnings import endpoint_warnings
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.verifying.call_checks import hold_against_bytes
from luckproof.protocol.calls import Reply
from luckproof.protocol.settings import load_settings

CASES = {
    path.stem: json.loads(path.read_text())
    for path in Path(__file__).parent.with_name("replies").glob("*.json")
}


def read(data, status=200, request=None):
    return read_response(
        status, (data if isinstance(data, str) else json.dumps(data)).encode(), request or {}
    )


def labels(attempt):
    if isinstance(attempt.result, Fault):
        return {"fault", f"fault:{attempt.result.kind}", "not ok"}
    status = attempt.result.status
    return {"outcome", status, f"served {attempt.served_model}", *(["not ok"] if status != "ok" else [])}


def chat(content, finish="stop", **more):
    return {"choices": [{"message": {"content": content}, "finish_reason": finish}], **more}


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def typed(error_type, code=400, **metadata):
    return error("Provider returned error", code=code, metadata={"error_type": error_type, **metadata})


def natively(finish, native):
    return {
        "choices": [{"message": {"content": "a"}, "finish_reason": finish, "native_finish_reason": native}]
    }


TOLD_BY_TEXT = {
    "anthropic-grammar-limit-400",
    "control-anthropic-credit",
    "control-openai-quota",
    "gemini-no-credit-429",
    "openrouter-grammar-limit-400",
    "openrouter-in-flight-402",
}


@pytest.mark.parametrize("name", sorted(CASES))
def test_each_case_gets_its_result_on_its_route_and_verifies(name):
    case = CASES[name]
    assert case["should_be"] in labels(read(case["body"], case["status"]))
    with Canned(case["status"], case["body"]) as server:
        if case["model"].startswith("ollama/"):
            with pytest.raises(UnfinishedError, match="was not sent"):
                call(case["model"], server.url)
            assert server.requests == []
            return
        attempt, *entries = call(case["model"], server.url)
    assert case["should_be"] in labels(attempt)
    assert attempt.cost_usd == case.get("should_cost")
    assert attempt.provider == case.get("should_provider", attempt.provider)
    assert len(server.requests) == 1
    for entry in entries:
        doubts = hold_against_bytes(entry, entries[0]["request"], READER.implementations[3], server.url)
        # Only a fault's private text tells these kinds from others with the same status.
        assert len(doubts) == (name in TOLD_BY_TEXT and entry is entries[-1])


CONTEXT = "This model's maximum context length is 4096 tokens. However, you requested "


@pytest.mark.parametrize(
    ("status", "body", "label"),
    [
        # Words of the model's, of the prompt's, or of a proxy's.
        (400, error("Bad", code="tool_use_failed", failed_generation="insufficient_quota"), "malformed"),
        (400, error("[{'input': 'prompt is too long, content_filter'}]"), "fault:request"),
        (400, error("Unknown value 'max_tokens was reached'"), "fault:request"),
        (400, "<html>prompt is too long for the content filter</html>", "fault:request"),
        (403, error("Blocked by the campus", code="content_filter"), "fault:blocked"),
        (500, error("Failed", code="content_filter"), "fault:transient"),
        (200, error("The moderation service is down"), "fault:transient"),
        (200, chat("The credit balance is too low"), "ok"),
        # The prompt, or `max_tokens`?
        (400, error(CONTEXT + "9000 tokens (5000 in the messages, 4000 in the completion)."), "too_long"),
        (400, error(CONTEXT + "4097 tokens (4095 in the messages, 2 in the completion)."), "fault:request"),
        (
            400,
            error(CONTEXT + "4000 output tokens and your prompt contains at least 97 input tokens"),
            "fault:request",
        ),
        (400, error("Shorten the messages or completion.", code="context_length_exceeded"), "fault:request"),
        (400, error("Your input is too large.", code="context_length_exceeded"), "too_long"),
        (400, {"error_type": "TOO_MANY_TOKENS", "message": "max tokens must be under 4096"}, "fault:request"),
        (400, {"message": "Input is too long for requested model."}, "too_long"),
        # Other errors.
        (403, error("Flagged", code=403, metadata={"reasons": ["x"], "flagged_input": "y"}), "filtered"),
        (429, error("Quota", details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), "fault:quota"),
        (
            429,
            error("Quota", details=[{"violations": [{"quotaId": "RequestsPerMinute"}]}]),
            "fault:throttled",
        ),
        (400, [error("No", details=[{"reason": "API_KEY_INVALID"}])], "fault:key"),
        (407, "", "fault:network"),
        (301, "", "fault:model"),
        # OpenRouter's own fields.
        (200, typed("refusal", 403), "refused"),
        (400, error("No", error_type="refusal"), "refused"),
        (400, typed("context_length_exceeded"), "too_long"),
        (400, typed("token_limit_exceeded"), "fault:quota"),
        (403, typed("permission_denied", 403), "fault:blocked"),
        (400, typed("invalid_request", raw=json.dumps(error("No", code="content_filter"))), "filtered"),
        (400, typed("invalid_request", raw=json.dumps(error("Bad value: 'refusal'"))), "fault:request"),
        (404, error("None now", availability={"code": "no_endpoints", "retryable": True}), "fault:transient"),
        (200, {"choices": [{"finish_reason": "error", **typed("refusal")}]}, "refused"),
        (200, {**chat("half", "error"), **typed("max_tokens_exceeded")}, "cut_off"),
        (200, {**chat("half", "error"), **typed("provider_unavailable", 502)}, "fault:transient"),
        (200, natively("error", "PROHIBITED_CONTENT"), "filtered"),
        (200, natively("stop", "refusal"), "refused"),
        (200, natively("error", "STOP"), "fault:transient"),
        # Answers that are not whole.
        (200, chat("half", "error"), "fault:transient"),
        (200, chat("half", "a_new_word"), "fault:transient"),
        (200, chat("half", error={"code": 502}), "fault:transient"),
        (200, chat("", None), "fault:transient"),
        (200, chat("all", None), "ok"),
        (200, chat(None), "empty"),
        (200, {"choices": [{"finish_reason": "stop"}]}, "fault:transient"),
        (200, {"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "filtered"),
        (200, {"choices": [{"finish_reason": "length"}]}, "cut_off"),
        (200, chat(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), "malformed"),
        (424, {"message": "Model produced invalid sequence as part of ToolUse."}, "malformed"),
        (500, {"error": "error parsing tool call: raw='{', err=unexpected end of JSON input"}, "malformed"),
        (500, error("upstream said: error parsing tool call: raw='{'"), "fault:transient"),
        (200, {"usageMetadata": {"promptTokenCount": 3}}, "fault:transient"),
        (200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "malformed"),
        (200, {"object": "response", "status": "queued", "output": []}, "fault:transient"),
        (200, {"message": {"content": ""}, "done": True, "done_reason": "load"}, "fault:transient"),
        (200, {"status": "ok"}, "fault:transient"),
    ],
)
def test_structure_decides_and_what_is_not_recognised_is_a_fault(status, body, label):
    assert label in labels(read(body, status))


def test_converse_is_read_with_its_cached_tokens_and_no_invented_model():
    blocks = [{"reasoningContent": {"reasoningText": {"text": "no"}}}, {"text": "yes"}]
    usage = {"inputTokens": 3, "outputTokens": 2, "cacheReadInputTokens": 10}
    attempt = read({"output": {"message": {"content": blocks}}, "stopReason": "max_tokens", "usage": usage})
    assert (attempt.result, attempt.usage, attempt.served_model) == (Reply("yes", "cut_off"), (13, 2), None)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("openrouter-refusal-403", "fault:blocked"),
        ("openrouter-policy-in-choice", "fault:transient"),
        ("openrouter-in-flight-402", "fault:quota"),
        ("anthropic-grammar-limit-400", "fault:request"),
        ("openrouter-cost-and-provider", "ok"),
    ],
)
def test_reader_2_reads_as_it_was_released(name, label):
    case = CASES[name]
    attempt = READER.implementations[2].read_response(case["status"], json.dumps(case["body"]).encode(), {})
    assert label in labels(attempt)
    assert (attempt.provider, attempt.cost_usd) == (None, None)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 5}}, 0.25),
        ({"cost": 0.25, "is_byok": True}, None),
        *(({"cost": odd}, None) for odd in (-1, "0.2", True, float("nan"), {"total_cost": 1})),
    ],
)
def test_a_reported_cost_counts_only_if_it_is_the_whole_of_it(usage, cost):
    assert read(chat("hi", usage=usage)).cost_usd == cost


@pytest.mark.parametrize(
    "forged", [{"cost_usd": 0.0}, {"provider": "Alibaba"}, {"billed": "batch", "cost_usd": None}]
)
def test_the_cost_and_the_provider_are_held_against_the_bytes(forged):
    with Canned(200, CASES["openrouter-cost-and-provider"]["body"]) as server:
        _, intent, result = call("openrouter/qwen/qwen3-32b", server.url)
    with pytest.raises(RecordError, match="differs from the bytes"):
        hold_against_bytes(result | forged, intent["request"], READER.implementations[3])


def test_what_may_be_billed_never_counts_as_free():
    assert read(chat("yes")).usage is None
    assert read(CASES["groq-tool-use-failed"]["body"], 400).usage is None
    assert read(CASES["deepseek-no-capacity"]["body"]).usage == (20, 5)
    assert (read("", 504).usage, read("", 503).usage) == (None, (0, 0))


@pytest.mark.parametrize(("start", "label"), [("{", "too_large"), ("<html>", "fault:transient")])
def test_an_oversized_body_is_a_reply_only_if_it_could_be_one(start, label):
    with Canned(200, start + " " * 2**22) as server:
        attempt, intent, result = call("hosted_vllm/m", server.url)
    assert label in labels(attempt)
    doubts = hold_against_bytes(result, intent["request"], READER.implementations[2])
    assert ("oversized" in str(doubts)) == (label == "too_large")


@pytest.mark.parametrize(
    ("status", "body", "private"),
    [
        (429, error("Limit for model `m` in organization `org_01hxk3abcdefgh` on tokens"), "01hxk3"),
        (429, error("Limit in organization org-AbCdEfGhIjKlMnOpQrStUvWx"), "AbCdEf"),
        (200, {**error("Upstream", code=502), "user_id": "someone"}, "someone"),
        (403, CASES["xai-safety-403"]["body"], "0000"),
        (403, CASES["xai-safety-403"]["body"], "1111"),
        (403, {"error": "Your team 5f0c1a2b-77aa-4c1d-9e55-0123456789ab has no credits"}, "0123456789ab"),
        (403, {"message": "User: arn:aws:iam::123456789012:user/lab is not authorized"}, "123456789012"),
        (429, error("Quota of consumer 'project_number:987654321' in projects/987654321"), "987654321"),
        (402, error("Ask owner@example.org to pay"), "owner@"),
    ],
)
def test_account_ids_stay_out_of_the_journal(status, body, private):
    with Canned(status, body) as server:
        attempt, _, entry = call("hosted_vllm/m", server.url)
    assert private not in json.dumps(entry)
    assert labels(attempt) == labels(read(body, status))


def test_a_models_words_are_never_taken_for_account_ids():
    text = "Write to owner@example.org about Team: 0000."
    with Canned(200, chat(text)) as server:
        assert call("hosted_vllm/m", server.url)[0].result.text == text


def test_a_servers_text_cannot_drive_the_terminal():
    hostile = "a\x1b]0;title\x07\x9b2J\r\u202eb"
    shown = [read(hostile, 500).result.message, read(chat("", hostile)).result.message]
    assert all(text.isprintable() for text in [*shown, read(chat("hi", model=hostile)).served_model])


FIRST_READER = property(lambda method: 1 if method is READER else max(method.implementations))


@pytest.mark.parametrize(
    ("model", "params", "named"),
    [
        ("ollama/qwen3", {}, "through ollama_chat/"),
        ("text-completion-openai/davinci-002", {}, "cannot read"),
        (
            "mistral/mistral-small-2603",
            {"reasoning_effort": "low"},
            r"params\.reasoning_effort.*'high', not 'low'",
        ),
    ],
)
def test_what_only_reader_1_accepted_is_refused_before_freezing(
    study, provider, monkeypatch, model, params, named
):
    study.write_protocol([provider.endpoint(model=model, params=params)])
    with pytest.raises(InputError, match=named):
        study.freeze()
    monkeypatch.setattr(READER.__class__, "newest", FIRST_READER)
    experiment = study.freeze().experiment
    monkeypatch.undo()
    assert reader_after_amendment(experiment) == 1
    assert provider.calls == []


def test_a_run_of_reader_1_goes_on_under_it(study, provider, monkeypatch):
    study.write_protocol([provider.endpoint()])
    monkeypatch.setattr(READER.__class__, "newest", FIRST_READER)
    experiment = study.freeze().experiment
    monkeypatch.undo()
    provider.behave = lambda call: "no_choices" if call.serial == 0 else "ok"
    study.job("lessons", "lab")
    assert study.entries("fault") == []
    assert [entry["reply"]["status"] for entry in study.entries("outcome")].count("empty") == 1
    assert reader_after_amendment(experiment) == READER.newest


def test_check_warns_of_what_a_provider_does_unasked(study, provider):
    panel = [
        provider.endpoint("plain"),
        provider.endpoint("open", params={}),
        provider.endpoint("also-open", params={}),
        provider.endpoint("grok", model="xai/grok-4.3"),
        provider.endpoint(
            "deep", model="deepseek/deepseek-flash", params={"max_tokens": 9, "temperature": 0}
        ),
    ]
    study.write_protocol(panel)
    notes = "\n".join(endpoint_warnings(working_experiment(study.root, "mine")))
    assert "plain" not in notes
    for words in (
        "open, also-open: without `max",
        "grok: xAI's `max_tokens`",
        "deep: the provider points this name",
    ):
        assert notes.count(words) == 1


def test_the_example_panel_passes_the_checks_and_has_prices(study):
    experiment = working_experiment(study.root, "lessons-from-luck-2")
    check_params(experiment)
    assert all(price_of(endpoint, load_settings(study.root)) for endpoint in experiment.protocol.endpoints)


def mutations(value):
    """The body with any one part replaced by something of another kind."""
    junk = st.sampled_from([None, 0, -1, 1e400, True, "", "x", [], [None], {}, {"type": []}])
    if isinstance(value, dict) and value:
        keys = st.sampled_from(sorted(value))
        return junk | keys.flatmap(lambda key: mutations(value[key]).map(lambda new: {**value, key: new}))
    if isinstance(value, list) and value:
        return junk | mutations(value[0]).map(lambda new: [new])
    return junk


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(CASES)).flatmap(lambda name: mutations(CASES[name]["body"])),
    st.sampled_from([200, 400, 403]),
)
def test_no_response_crashes_the_reader(body, status):
    for request in ({}, {"continuation": "x"}):
        result = read(body, status, request).result
        assert isinstance(result, Reply) or result.retryable or result.problem.way_out
