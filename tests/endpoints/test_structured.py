"""Native tools and JSON schemas: out on every route, and back from every format."""

import asyncio
import copy
import json
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from stand_ins.canned import QUESTION, Canned, call

from luckproof.designs.study import Stage
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.errors import InputError, RecordError
from luckproof.pipeline.checks.panel import check_params
from luckproof.pipeline.checks.trial_calls import Trial, require_abilities
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying.call_checks import Inspection, hold_against_bytes
from luckproof.protocol.calls import Key, Reply
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import load_settings
from luckproof.records.run_journals import RunJournals

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Bern", "Zürich"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = tuple(
    {"name": name, "description": f"Ask {name}.", "parameters": SCHEMA} for name in ("north", "south")
)
WITH_TOOLS, WITH_SCHEMA = replace(QUESTION, tools=TOOLS), replace(QUESTION, schema=SCHEMA)
CITY = {"city": "Zürich"}
WRITTEN = json.dumps(CITY, ensure_ascii=False)


def answers(name):
    """A call of that tool, in each route's format."""
    message = {"content": None, "tool_calls": [{"function": {"name": name, "arguments": WRITTEN}}]}
    chat = {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    item = {"type": "function_call", "name": name, "arguments": WRITTEN}
    block = {"type": "tool_use", "name": name, "input": CITY}
    anthropic = {"type": "message", "content": [block], "stop_reason": "tool_use"}
    part = {"functionCall": {"name": name, "args": CITY}}
    use = {"toolUse": {"name": name, "input": CITY}}
    parsed = {"content": "", "tool_calls": [{"function": {"name": name, "arguments": CITY}}]}
    return {
        "hosted_vllm/m": chat,
        "groq/llama-3.3-70b-versatile": chat,
        "openai/gpt-5-pro": {"object": "response", "status": "completed", "output": [item]},
        "anthropic/claude-sonnet-4-6": anthropic,
        "anthropic/claude-3-haiku-20240307": anthropic,
        "gemini/gemini-3.5-flash": {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]},
        "bedrock/converse/amazon.nova-pro-v1:0": {
            "output": {"message": {"content": [use]}},
            "stopReason": "tool_use",
        },
        "bedrock/us.anthropic.claude-sonnet-4-6": {
            "output": {"message": {"content": [use]}},
            "stopReason": "tool_use",
        },
        "cohere_chat/command-a-03-2025": {"message": message, "finish_reason": "TOOL_CALL"},
        "ollama_chat/m": {"message": parsed, "done": True, "done_reason": "stop"},
    }


@pytest.fixture(autouse=True)
def aws_keys(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "stand-in")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")


def hold(entry, intent):
    return hold_against_bytes(entry, intent["request"], READER.implementations[2])


def forged(intent, old, new):
    assert old in intent["sent"]["body"]
    return intent | {"sent": intent["sent"] | {"body": intent["sent"]["body"].replace(old, new)}}


@pytest.mark.parametrize("model", answers(""))
def test_tools_go_out_and_a_call_without_text_is_an_answer(model):
    before = copy.deepcopy(TOOLS)
    with Canned(body=answers("south")[model]) as server:
        attempt, intent, outcome = call(model, server.url, WITH_TOOLS)
    assert attempt.result == Reply("", "ok", tool_calls=[{"name": "south", "arguments": WRITTEN}])
    assert before == TOOLS
    assert hold(intent, intent) == hold(outcome, intent) == []
    for old, new in [('"north"', '"east"'), ("Ask south.", "Never ask south."), ("Bern", "Basel")]:
        with pytest.raises(RecordError, match="bytes sent"):
            hold(forged(intent, old, new), intent)


@pytest.mark.parametrize("model", answers(""))
def test_a_schema_goes_out_and_a_hidden_tools_arguments_are_the_text(model):
    with Canned(body=answers("json_tool_call")[model]) as server:
        attempt, intent, outcome = call(model, server.url, WITH_SCHEMA)
    assert attempt.result == Reply(WRITTEN)
    assert hold(intent, intent) == hold(outcome, intent) == []
    with pytest.raises(RecordError, match="schema"):
        hold(forged(intent, "Bern", "Basel"), intent)


def experiment_with(study, endpoints, request, **stage_keys):
    """A design of one stage, which makes that request."""

    async def play(endpoint, world, ask):
        await ask(Key("pick", stage_keys.get("by", endpoint.id), world, "only"), request)
        return []

    study.write_protocol(endpoints)
    stage = Stage("pick", [], play, 1, tools=bool(request.tools), schema=bool(request.schema), **stage_keys)
    design = SimpleNamespace(stages=[stage], worlds_of=lambda endpoint: [0, 1])
    return replace(working_experiment(study.root, "mine"), design=design)


LOCAL = {"id": "small", "model": "local/some/model"}


WITH_A_NUMBER = replace(WITH_SCHEMA, schema={"type": "object", "properties": {"km": {"type": "number"}}})


@pytest.mark.parametrize("request_", [WITH_TOOLS, WITH_A_NUMBER])
def test_a_local_model_is_refused_only_where_it_has_calls(study, request_):
    panel = [LOCAL, {"id": "sim", "model": "simulated/as-assumed"}]
    with pytest.raises(InputError, match=r"`pick`.*local/ model cannot"):
        check_params(experiment_with(study, panel, request_))
    only_sim = {"by": "sim", "calls_in": lambda endpoint, world: int(endpoint.id == "sim")}
    check_params(experiment_with(study, panel, request_, **only_sim))


@pytest.mark.parametrize(
    ("keys", "request_", "message"),
    [
        ({"model": "perplexity/sonar"}, WITH_TOOLS, "cannot send the requests of the stage `pick`"),
        ({"model": "zai/glm-5"}, WITH_SCHEMA, "record would be untrue"),
        (
            {"model": "anthropic/claude-3-haiku-20240307"},
            replace(WITH_TOOLS, schema=SCHEMA),
            "record would be untrue",
        ),
        ({"params": {"response_format": {"type": "json_object"}}}, WITH_SCHEMA, "sets this itself"),
    ],
)
def test_a_route_that_cannot_send_it_is_refused_without_a_call(study, provider, keys, request_, message):
    with pytest.raises(InputError, match=message):
        check_params(experiment_with(study, [provider.endpoint(**keys)], request_))
    assert provider.calls == provider.trials == []


@pytest.mark.parametrize(
    ("request_", "field", "message"),
    [(WITH_TOOLS, "tools", "does not call them"), (WITH_SCHEMA, "response_format", "does not follow")],
)
def test_a_server_that_ignores_it_is_found_by_a_trial(study, provider, request_, field, message):
    experiment, settings = experiment_with(study, [provider.endpoint()], request_), load_settings(study.root)
    require_abilities(experiment, settings, experiment.protocol.endpoints)
    assert (len(provider.trials), provider.calls) == (1, [])
    assert "Bern" not in json.dumps(provider.trials[0].body)
    provider.ignores = {field}
    with pytest.raises(InputError, match=message):
        require_abilities(experiment, settings, experiment.protocol.endpoints)


@pytest.mark.parametrize("require", [Trial.require_tools, Trial.require_schema])
@pytest.mark.parametrize(("text", "passes"), [("Switzerland is a", False), ("", True), ("<think>Well", True)])
def test_a_trial_that_is_cut_off_fails_only_if_it_shows_prose(require, text, passes):
    with Canned(body={"choices": [{"message": {"content": text}, "finish_reason": "length"}]}) as server:
        trial = require(
            Trial(Endpoint("lab", "hosted_vllm/m", server.url), "pick", "here", load_settings(None))
        )
        with nullcontext() if passes else pytest.raises(InputError, match="the stage `pick`"):
            asyncio.run(trial)


DECLARED = """
study: factorial
worlds: {from: worlds/trips.csv}
factors: {mood: [calm, hurried]}
stages:
  - name: picks
    cross: [mood]
    messages: [{user: "You are {{ mood }}. Call the tool to book the trip to {{ world.city }}."}]
    tools: [{name: "book_{{ world.city }}", description: Book the trip.}]
    answers: {tool: {tool_call: name}}
    measures: {booked: tool == "book_" ~ world.city}
  - name: ratings
    cross: [mood]
    messages: [{user: "You are {{ mood }}. Is {{ world.city }} near or far? Answer in JSON."}]
    enforce_schema: true
    answers: {distance: {json: distance, options: [near, far]}}
    measures: {far: distance == "far"}
plan:
  question: Does hurry matter?
  contrasts:
    - {name: hurry, tier: confirmatory, measure: far, test: two-sided,
       plus: [{mood: hurried}], minus: [{mood: calm}]}
timestamp: {require: none}
"""


def write_declared(study, endpoints):
    (study.root / "worlds/trips.csv").write_text("city\nBern\nOslo\nRome\n")
    (study.root / "protocol/mine.yaml").write_text(f"{DECLARED}endpoints: {json.dumps(endpoints)}\n")


def test_a_declared_design_gets_both_forms_from_three_formats_and_verifies(study, provider):
    models = ("hosted_vllm/m", "anthropic/claude-sonnet-4-6", "gemini/gemini-3.5-flash")
    write_declared(
        study, [provider.endpoint(f"e{n}", m.split("/")[0], model=m) for n, m in enumerate(models)]
    )
    study.configure(budget_usd="unlimited")
    provider.text = lambda call: '{"distance": "far"}'
    tables = study.play()
    assert [row["booked"] for row in tables["picks"]] == [row["far"] for row in tables["ratings"]] == [1] * 18
    inspection = Inspection(open_run(study.records))
    RunJournals(study.records, inspection.inspector).all()
    assert (len(provider.calls), inspection.unchecked_calls) == (36, 0)
