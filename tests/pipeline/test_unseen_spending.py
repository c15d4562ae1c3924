"""The default budget holds where a cost is not known beforehand: at a gateway, in a long reply, in code."""

import pytest
from audited import learning_text, runner
from test_spending import Billing, cost_of, printed_command, write

from luckproof.pipeline import results

WRITER = """
import os, socket

def write(run):
    with open("written.txt", "a") as log:
        log.write("x")
    {work}
    return {answer}
"""


class Gateway(Billing):
    def __init__(self):
        super().__init__()
        self.headers = {}

    async def _handle(self, request):
        response = await super()._handle(request)
        response.headers.update(self.headers)
        return response


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(results, "write_page", lambda run, pdf: None)
    with Gateway() as server:
        yield server


@pytest.mark.parametrize("params", [{"max_tokens": 4096}, {}])
def test_the_cost_in_a_proxys_header_counts_toward_the_default(study, provider, params):
    write(study, provider, worlds=16, params=params, prices={})
    provider.tokens = lambda: 4000
    provider.headers = {"x-litellm-response-cost": str(cost_of(4000))}
    said = study.run(expect=1)
    assert "the budget of $5 is used up" in said and 4 < provider.bill <= 5
    study.luckproof(*printed_command(said))
    assert sum(entry["cost_usd"] for entry in study.entries("outcome")) == pytest.approx(provider.bill)
    study.luckproof("verify", study.records)


@pytest.mark.parametrize(
    ("served", "headers"),
    [
        ("claude-opus-5.5", {}),
        ("lab", {"x-litellm-model-name": "azure/gpt-5.2", "x-litellm-response-cost": "0.0"}),
        ("lab", {"x-litellm-model-api-base": "https://gateway.invalid/v1"}),
    ],
)
def test_a_gateway_that_shows_a_paid_model_and_no_cost_needs_a_price(study, provider, served, headers):
    write(study, provider, worlds=12, prices={})
    provider.served, provider.headers = lambda call: served, headers
    for _ in range(2):
        said = study.run(expect=2)
        assert "prices.lab: missing" in said and "gateway" in said and len(provider.calls) == 1
    study.luckproof(*printed_command(said))
    assert len(provider.calls) == 24


@pytest.mark.parametrize("cost", ["0.0", "None", "nan", "inf", "-1"])
def test_a_proxy_before_ones_own_model_needs_nothing(study, provider, cost):
    write(study, provider, worlds=4, prices={})
    provider.headers = {
        "x-litellm-response-cost": cost,
        "x-litellm-model-name": "openai/qwen3",
        "x-litellm-model-api-base": provider.url,
    }
    study.run()
    assert [entry["cost_usd"] for entry in study.entries("outcome")] == [None] * 8


@pytest.mark.parametrize("short_replies", [0, 3])
def test_replies_of_the_greatest_length_do_not_pass_the_default(study, provider, short_replies):
    write(study, provider, worlds=12, prices={"lab": {"input": 0, "output": 20}})
    lengths = iter([50] * short_replies + [131_072] * 24)
    provider.tokens, provider.delay = lambda: next(lengths), 0.05
    assert "the budget of $5 is used up" in study.run(expect=1)
    assert len(provider.calls) == short_replies + 1  # Each costs $2.62.


def test_nor_do_they_pass_a_named_budget(study, provider):
    write(study, provider, worlds=12, prices={"lab": {"input": 0, "output": 20}})
    provider.tokens, provider.delay = lambda: 131_072, 0.05
    assert "the budget of $12 is used up" in study.run("confirmatory", "--config", "budget_usd=12", expect=1)
    assert len(provider.calls) == 4  # Each costs $2.62.


def test_tries_that_fail_at_once_do_not_use_up_the_default(study, provider):
    write(study, provider, worlds=4)
    provider.behave = lambda call: "drop" if call.serial < 2 else "ok"
    study.run()


@pytest.fixture
def audit(provider, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.text = learning_text
    run = runner(provider, capsys, monkeypatch, own=("--writer=mine:write", "--only-mine"))
    connect = f"socket.create_connection(('127.0.0.1', {provider.url.rpartition(':')[2]})).close()"

    def with_code(*words, variable, work=None, answer="'An entry.'", expect):
        """Unless it is given other work, the code connects to the stand-in."""
        monkeypatch.setenv(variable, "a-made-up-key")
        (tmp_path / "mine.py").write_text(WRITER.format(work=work or connect, answer=answer))
        return run(*words, expect=expect), len((tmp_path / "written.txt").read_text())

    return with_code


@pytest.mark.parametrize("work", [None, "os.system('true')", "import orjson"])
def test_code_that_may_spend_unseen_stops_after_a_few_calls_until_a_budget_is_named(audit, work):
    result, calls = audit(variable="OPENAI_API_KEY", work=work, expect=2)
    assert calls <= 4 and "mine:write" in result["error"] and "up to 20 times" in result["error"]
    budget = printed_command(result["error"])[-2:]
    result, calls = audit(*budget, variable="OPENAI_API_KEY", work=work, expect=1)
    assert "findings" in result and calls == 20


@pytest.mark.parametrize(
    "code",
    [
        {"variable": "OPENAI_API_KEY", "work": "pass"},
        {"variable": "HOSTED_VLLM_API_KEY"},
        {"variable": "OPENAI_API_KEY", "answer": "{'text': 'An entry.', 'cost_usd': 0}"},
    ],
)
def test_code_that_costs_nothing_or_reports_its_cost_needs_no_budget(audit, code):
    result, calls = audit(**code, expect=1)
    assert "findings" in result and calls == 20
