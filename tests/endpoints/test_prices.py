"""The forecast's range, and the prices of batches, tiers and caches, through the commands."""

import json
import re

import pytest
from routed import total_tally, write_papers_protocol
from stand_ins.openrouter import OpenRouter
from study_folder import DESIGN

from luckproof.endpoints.prices import Price

OPUS, GEMINI, GROK, MISTRAL = "claude-opus-5.5", "gemini-3.8-flash", "grok-4.7", "mistral-large-4"
A_DOLLAR_AN_OUTPUT_TOKEN = {"lab": {"input": 0, "output": 1e6}}
MANUAL = "Keep to the manual. " * 400


@pytest.fixture
def router():
    with OpenRouter() as server:
        yield server


def reached_by_variable(provider, monkeypatch, model, **params):
    """Without `api_base`, so that the model keeps its list price."""
    route = model.split("/")[0].upper()
    monkeypatch.setenv(f"{route}_API_BASE", provider.url + ("" if route == "ANTHROPIC" else "/v1"))
    monkeypatch.setenv(f"{route}_API_KEY", "key-of-the-test")
    if route == "OPENROUTER":
        params = {"provider": {"only": [model.split("/")[1]]}, **params}
    return {"id": "lab", "model": model, "params": {"max_tokens": 100, **params}}


def amounts(said, start):
    line = next(line for line in said.splitlines() if line.startswith(start))
    return [float(found.replace(",", "")) for found in re.findall(r"\$([\d,]+(?:\.\d+)?)", line)]


def offer(tag, input_, output):
    return {"tag": tag, "pricing": {"prompt": str(input_ / 1e6), "completion": str(output / 1e6)}}


def test_the_papers_panel_is_priced_by_the_batches_that_each_model_has(study):
    said = study.luckproof("check", "lessons-from-luck-2", env={"OPENROUTER_API_KEY": "key-of-the-test"})
    for name, share in {OPUS: 0.5, GROK: 0.8, "kimi-k3": 0.76, "qwen-3.8-max": 0.575}.items():
        _, live, _, batched = amounts(said, name)
        assert batched / live == pytest.approx(share, abs=0.01)
    assert len(amounts(said, MISTRAL)) == len(amounts(said, "deepseek-v4-pro")) == 2
    assert amounts(said, "The cheapest way") == amounts(said, "total")[2:]
    assert "set `batch=all`" in said and "at most" not in said
    assert "The budget is $5, by default" in said
    assert int(re.search(r"budget_usd=(\d+)", said)[1]) > amounts(said, "total")[1]
    assert amounts(said, "The pilot makes 3,872 calls")[0] == pytest.approx(
        amounts(said, "total")[0] / 32, abs=1
    )


@pytest.mark.parametrize(
    ("params", "high"),
    [({}, 2600), ({"max_tokens": 1000}, 1000), ({"extra_body": {"reasoning": {"effort": "high"}}}, 8600)],
)
def test_a_guess_allows_for_reasoning_as_far_as_the_request_does(study, provider, params, high):
    study.write_protocol([provider.endpoint(params=params)], worlds=2)
    study.configure(prices=A_DOLLAR_AN_OUTPUT_TOKEN)
    assert amounts(study.luckproof("check"), "lab") == [40 * 300, 40 * high]


def test_a_pilots_tokens_replace_the_guess_and_their_spread_gives_the_range(study, provider):
    def reason_at_length(answer):
        answer["usage"] = {"prompt_tokens": 200, "completion_tokens": 19_000 + len(provider.calls) % 2 * 2000}

    provider.alter = reason_at_length
    study.write_protocol([provider.endpoint(params={})], worlds=8, pilot={"worlds": 4})
    study.configure(prices={"lab": {"input": 0, "output": 1}})
    study.run("pilot")
    study.configure(prices=A_DOLLAR_AN_OUTPUT_TOKEN)
    said = study.luckproof("check")
    assert amounts(said, "lab") == [160 * 19_000, 160 * 21_000]  # Two standard errors, of four worlds.
    assert "A guess" not in said


def test_check_live_asks_for_the_batches_and_tiers_of_the_pinned_provider(study, router):
    write_papers_protocol(study, router, 64, [OPUS, GEMINI])
    router.offers = {
        f"anthropic/{OPUS}": [offer("anthropic", 5, 25)],
        f"anthropic/{OPUS}:batch": [offer("anthropic", 3.5, 17.5), offer("azure", 1, 1)],
        f"google/{GEMINI}": [offer("google-ai-studio", 1, 4), offer("google-ai-studio/flex", 0.5, 2)],
        f"google/{GEMINI}:batch": [offer("google-vertex/global", 0.5, 2)],
    }
    said = study.luckproof("check", "--live")
    assert f"{OPUS}: {{input: 5, output: 25, batch_share: 0.7}}" in said
    assert f"{GEMINI}: {{input: 1, output: 4, batch_share: 1}}" in said
    assert f"set `service_tier: flex` under the `params` of {GEMINI} and `batch=all`" in said
    cheapest = 0.7 * amounts(said, OPUS)[1] + 0.5 * amounts(said, GEMINI)[1]
    assert amounts(said, "The cheapest way")[1] == pytest.approx(cheapest, abs=1)
    study.configure(prices={OPUS: {"input": 5, "output": 25, "batch_share": 0.7}})
    assert f"{OPUS}: {{input" not in study.luckproof("check", "--live")


def test_under_batch_all_a_model_or_pin_without_batches_goes_live(study, router):
    names = [OPUS, GEMINI, GROK, MISTRAL]
    calls = write_papers_protocol(study, router, 2, names)
    router.without_batches = {f"google/{GEMINI}": 404, f"x-ai/{GROK}": 400}
    study.configure(budget_usd="unlimited", batch="all", poll_s=0.01)
    said = study.run()
    assert f"called live: {MISTRAL}" in said and f"{GROK}: OpenRouter has no batches" in said
    assert {batch.fields["model"] for batch in router.batches.values()} == {f"anthropic/{OPUS}"}
    tally = total_tally(study)
    assert (tally.answered, tally.batched, len(router.log)) == (calls, calls / 4, calls)
    assert tally.cost_usd == pytest.approx(router.bill)
    study.luckproof("verify", study.records)


def test_an_endpoint_that_is_named_for_batches_never_goes_live_unasked(study, router):
    write_papers_protocol(study, router, 2, [GEMINI])
    router.without_batches = {f"google/{GEMINI}": 404}
    study.configure(budget_usd="unlimited", batch=[GEMINI], poll_s=0.01)
    assert "did not take a batch" in study.run(expect=1)
    assert not router.log


@pytest.mark.parametrize(("served", "share"), [("flex", 0.5), ("default", 1)])
def test_the_journal_counts_cache_writes_and_the_tier_served(study, provider, monkeypatch, served, share):
    def bill(answer):
        answer["service_tier"] = served
        answer["usage"]["prompt_tokens_details"] = {"cache_write_tokens": 100, "cached_tokens": 20}

    provider.alter = bill
    study.write_protocol(
        [reached_by_variable(provider, monkeypatch, "openai/gpt-5.6", service_tier="flex")], 2
    )
    study.run()
    owed = share * 40 * (80 * 5 + 100 * 6.25 + 20 * 0.5 + 50 * 30) / 1e6
    assert total_tally(study).cost_usd == pytest.approx(owed)
    study.luckproof("verify", study.records)


def test_the_forecast_counts_flex_and_the_writes_that_openai_makes_unasked(study, provider, monkeypatch):
    def low(model, **params):
        study.write_protocol(
            [reached_by_variable(provider, monkeypatch, model, **params)], 200, stages=stages
        )
        return amounts(study.luckproof("check"), "lab")[0]

    stages = with_system_turn(MANUAL)
    output = 4000 * 100 * 10 / 1e6  # Both models list $2 and $10.
    plain = (low("openrouter/openai/gpt-6.1-sol") - output) / 1.25
    assert plain == pytest.approx(4000 * 2050 * 2 / 1e6, rel=0.05)
    assert low("openrouter/openai/gpt-6.1-sol", service_tier="flex") == pytest.approx(
        (1.25 * plain + output) / 2, abs=0.01
    )


def with_system_turn(text):
    return [stage | {"messages": [{"system": text}, *stage["messages"]]} for stage in DESIGN["stages"]]


def bill_like_claude(provider):
    """A marked prefix is written, but for the longest part of it that an earlier call wrote."""
    cached = set()

    def alter(answer):
        body = provider.calls[-1].body
        turns = [body.get("system") or [], *(message["content"] for message in body["messages"])]
        blocks = [block for turn in turns for block in ([{"text": turn}] if isinstance(turn, str) else turn)]
        texts = [block["text"] for block in blocks]
        end = max((place + 1 for place, block in enumerate(blocks) if "cache_control" in block), default=0)
        hit = max((place for place in range(end + 1) if tuple(texts[:place]) in cached), default=0)
        cached.add(tuple(texts[:end]))
        read, written, rest = (len("".join(part)) // 4 for part in (texts[:hit], texts[hit:end], texts[end:]))
        usage = {
            "input_tokens": rest,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
        answer["usage"] |= usage if "input_tokens" in answer["usage"] else {}

    provider.alter = alter


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "openrouter/anthropic/claude-sonnet-5.5"])
def test_claude_caches_a_long_shared_turn_and_the_record_verifies(study, provider, monkeypatch, model):
    bill_like_claude(provider)
    study.write_protocol(
        [reached_by_variable(provider, monkeypatch, model)], 3, stages=with_system_turn(MANUAL)
    )
    study.configure(concurrency=2)
    assert "ask Claude to cache" in study.luckproof("check")
    study.run()
    for call in provider.calls:
        system = call.body.get("system") or call.body["messages"][0]["content"]
        assert [(part["text"], part["cache_control"]) for part in system] == [
            (MANUAL.strip(), {"type": "ephemeral"})
        ]
        assert json.dumps(call.body).count("cache_control") == 1
    if model.startswith("anthropic/"):
        tally = total_tally(study)
        assert Price(3, 15).of(tally.tokens) - tally.cost_usd == pytest.approx(
            3e-6 * (len(MANUAL.strip()) // 4) * (59 * 0.9 - 0.25)
        )
    assert "neither show nor contradict" not in study.luckproof("verify", study.records)


@pytest.mark.parametrize(
    ("system", "concurrency"),
    [("Be brief.", 2), ("{{ world.task }} {{ decision }} {{ outcome }} " + MANUAL, 2), (MANUAL, 64)],
    ids=["short", "not shared", "all sent at once"],
)
def test_nothing_is_cached_where_that_would_not_pay(study, provider, monkeypatch, system, concurrency):
    endpoint = reached_by_variable(provider, monkeypatch, "anthropic/claude-sonnet-4-5")
    study.write_protocol([endpoint], 2, stages=with_system_turn(system))
    study.configure(concurrency=concurrency)
    study.run()
    assert len(provider.calls) == 40
    assert not any("cache_control" in json.dumps(call.body) for call in provider.calls)


@pytest.mark.parametrize("with_tools", [False, True])
def test_claude_caches_a_growing_conversation(study, provider, monkeypatch, with_tools):
    said = "{{ world.task }} {{ arm }} " + MANUAL
    steps = [
        {"name": f"turn{n}", "continues": f"turn{n - 1}", "messages": [{"user": said}]} for n in range(6)
    ]
    del steps[0]["continues"]
    for n, step in enumerate(steps):
        step["answers"] = {f"said{n}": {"tool_call": "name"} if with_tools else {"text": "whole"}}
        if with_tools:
            step |= {"tools": [{"name": "look"}], "messages": [{"tool" if n else "user": said}]}
    study.write_protocol(
        [reached_by_variable(provider, monkeypatch, "anthropic/claude-sonnet-4-5")],
        worlds=2,
        factors={"arm": ["a", "b"]},
        stages=[
            {"name": "chat", "cross": ["arm"], "rounds": 1, "steps": steps, "measures": {"y": "said5|length"}}
        ],
        texts={},
        plan={
            "question": "?",
            "contrasts": [
                {"name": "arm", "tier": "confirmatory", "plus": {"arm": "a"}, "minus": {"arm": "b"}}
            ],
        },
    )
    if not with_tools:
        bill_like_claude(provider)
    study.run()
    assert all("cache_control" in json.dumps(call.body["messages"][-1]) for call in provider.calls)
    tally = total_tally(study)
    assert with_tools or tally.cost_usd < Price(3, 15).of(tally.tokens) / 2
    study.luckproof("verify", study.records)


@pytest.mark.parametrize(("prompt_tokens", "input_", "output"), [(272_000, 2.5, 15), (272_001, 5, 22.5)])
def test_a_very_long_prompt_is_counted_at_its_higher_price(
    study, provider, monkeypatch, prompt_tokens, input_, output
):
    provider.alter = lambda answer: answer.update(
        usage={"prompt_tokens": prompt_tokens, "completion_tokens": 50}
    )
    study.write_protocol([reached_by_variable(provider, monkeypatch, "openai/gpt-5.4")], 2)
    study.configure(budget_usd="unlimited")
    study.run()
    assert total_tally(study).cost_usd == pytest.approx(40 * (prompt_tokens * input_ + 50 * output) / 1e6)
