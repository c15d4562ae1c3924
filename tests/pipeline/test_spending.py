"""Nothing is spent that the user did not agree to. The stand-in keeps its own bill."""

import os
import random
import re
import shlex
import socket

import pytest
import yaml
from stand_ins.batches import BatchProvider
from stand_ins.provider import USAGE
from study_folder import Forked

import luckproof
from luckproof.endpoints.budget import LONG_REPLY_TOKENS
from luckproof.endpoints.stopping import advice_on_cuts
from luckproof.errors import InputError
from luckproof.pipeline import results
from luckproof.protocol.addresses import is_free, is_own_server
from luckproof.protocol.protocols import Endpoint

SEEDS = range(int(os.environ.get("LUCKPROOF_BUDGET_SEEDS", "8")))
PRICE = {"input": 15, "output": 75}
PRICES = dict.fromkeys(("lab", "rival", "judge"), PRICE)
HANG_S = 240
"""Only a run that hangs comes near it."""
DESIGN = yaml.safe_load("""
worlds: {from: worlds/mine.csv}
factors: {mood: [calm, tense]}
stages:
  - name: play
    cross: [mood]
    messages: [{user: "{{ world.task }} {{ mood }}"}]
    answers: {move: {line: MOVE, type: number}}
    measures: {moved: move}
plan:
  question: Does the mood matter?
  contrasts: [{name: mood, tier: confirmatory, measure: moved, plus: {mood: tense}, minus: {mood: calm}}]
timestamp: {require: none}
""")
GAME = yaml.safe_load("""
name: play
cross: [mood]
rounds: 2
steps:
  - name: act
    messages: [{user: "{{ world.task }} {{ mood }} {{ round }}"}]
    answers: {move: {line: MOVE, type: number}}
  - name: answer
    by: rival
    messages: [{user: "They played {{ move }} in round {{ round }}."}]
    answers: {reply: {line: MOVE, type: number}}
measures: {moved: move}
""")
VERDICTS = yaml.safe_load("""
name: verdicts
by: judge
uses: {move: {from: play.move}}
messages: [{user: "Was {{ move }} wise?"}]
answers: {score: {line: MOVE, type: number}}
measures: {wise: score}
""")


class Billing(BatchProvider):
    def __init__(self):
        super().__init__()
        self.tokens = lambda: USAGE[1]
        """How long the next reply is, with its reasoning."""
        self.prompt_tokens = lambda: USAGE[0]
        self.bill, self.batched = 0.0, 0
        self.text = lambda call: f"MOVE: {call.serial % 7}"
        self.alter = self._charge

    def _charge(self, answer):
        tokens, prompt_tokens = self.tokens(), self.prompt_tokens()
        answer["usage"] = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
        self.bill += cost_of(tokens, prompt_tokens) / (2 if self.batched else 1)

    async def _run(self, batch, body):
        self.batched += 1
        try:
            return await super()._run(batch, body)
        finally:
            self.batched -= 1


def cost_of(tokens, prompt_tokens=USAGE[0]):
    return (prompt_tokens * PRICE["input"] + tokens * PRICE["output"]) / 1e6


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(results, "write_page", lambda run, pdf: None)  # It takes most of a small run's time.
    with Billing() as server:
        yield server


def write(study, provider, worlds, rival=False, judge=False, params=None, **settings):
    stages = [GAME if rival else DESIGN["stages"][0], *([VERDICTS] if judge else [])]
    others = [name for name, plays in (("rival", rival), ("judge", judge)) if plays]
    endpoints = [provider.endpoint("lab", params=params or {})]
    endpoints += [provider.endpoint(name, params=params or {}, only_judges=True) for name in others]
    design = DESIGN | {"stages": stages, "endpoints": endpoints}
    (study.root / "worlds/mine.csv").write_text("task\n" + "".join(f"Task {n}\n" for n in range(worlds)))
    (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(design, sort_keys=False))
    study.configure(**{"prices": PRICES, "poll_s": 0.01, **settings})


def printed_command(said):
    return shlex.split(re.search(r"(luckproof|snakemake) .*(budget_usd=|--budget ).*", said)[0])[1:]


def run_or_hang(study, *words):
    run = Forked(study.root, list(words))
    run.join(HANG_S)
    if has_hung := run.is_alive():
        run.kill()
    said = run.said()
    assert not has_hung and "Traceback" not in said, said
    return run.exitcode, said


def test_a_cheap_run_needs_no_budget_though_one_reply_could_cost_more_than_the_default(study, provider):
    write(study, provider, worlds=12)
    provider.behave = lambda call: "drop" if call.serial in (10, 20) else "ok"
    study.run()
    assert provider.bill == pytest.approx(24 * cost_of(USAGE[1]))
    assert "The budget is $5, by default." in study.luckproof("status")


def test_without_max_tokens_a_budget_that_fits_takes_few_batches(study, provider):
    write(study, provider, worlds=100, batch="all", budget_usd=5)
    study.run()
    sizes = [len(batch.requests) for batch in provider.batches.values()]
    assert sum(sizes) == 200 and sizes[0] <= 8 and len(sizes) <= 3


@pytest.mark.parametrize("batch", ["all", []])
@pytest.mark.parametrize("params", [{"max_tokens": 100}, {}])
def test_long_prompts_after_short_ones_keep_the_budget(study, provider, batch, params):
    write(study, provider, worlds=1, batch=batch, budget_usd=1, params=params)
    tasks = [f"Task {n}" for n in range(40)] + [f"Task {n}" + " and so on" * 4000 for n in range(40, 60)]
    (study.root / "worlds/mine.csv").write_text("\n".join(["task", *tasks]))
    provider.prompt_tokens = lambda: len(str(provider.calls[-1].body)) // 4
    assert "the budget of $1 is used up" in study.run(expect=1)
    assert 0.3 < provider.bill <= 1


def test_a_model_that_reasons_at_length_is_stopped_near_the_default(study, provider):
    write(study, provider, worlds=12)
    provider.tokens, provider.delay = lambda: 20_000, 0.05
    said = study.run(expect=1)
    assert "the budget of $5 is used up" in said and len(provider.calls) <= 4
    assert "lab: stopped" in study.luckproof("status", expect=1)
    study.luckproof(*printed_command(said))
    assert len(provider.calls) == 24


def test_a_run_that_the_default_might_stop_half_way_does_not_begin(study, provider):
    write(study, provider, worlds=32)
    low, high = map(float, re.search(r"cost \$([\d.]+) to \$([\d.]+)", study.run(expect=2)).groups())
    assert low < 5 < high and not provider.calls


@pytest.mark.parametrize("model", ["hosted_vllm/claude-opus-5.5", "openai/gpt-5.2", "litellm_proxy/mine"])
def test_ones_own_gateway_to_a_paid_model_needs_a_price(study, provider, model):
    write(study, provider, worlds=4, prices={})
    protocol = study.root / "protocol/mine.yaml"
    protocol.write_text(protocol.read_text().replace("openai/lab", model))
    assert "prices.lab: missing" in study.run(expect=2) and not provider.calls


@pytest.mark.parametrize(
    "model", ["openai/gpt-oss-120b", "hosted_vllm/gemma-3", "hosted_vllm/olmo2", "openai/gpt2"]
)
def test_open_weights_on_ones_own_server_are_free(model):
    assert is_free(Endpoint("lab", model, "http://localhost:8000/v1"))


@pytest.mark.parametrize("target", ["confirmatory", "pilot"])
def test_a_dear_run_stops_before_its_first_call_and_prints_its_own_command(study, provider, target):
    write(study, provider, worlds=8, prices={"lab": {"input": 0, "output": 2000}}, params={"max_tokens": 400})
    said = study.run(target, "--config", "concurrency=3", expect=2)
    assert not provider.calls and not list(study.root.glob("records/*/*/registration"))
    command = printed_command(said)
    assert {"run", target, "concurrency=3"} < set(command)
    study.run("freeze")
    study.luckproof(*command)
    assert len(provider.calls) == 16


def test_snakemake_holds_the_default_and_keeps_a_budget(study, provider):
    write(study, provider, worlds=200, params={"max_tokens": 400})
    command = printed_command(study.snakemake("confirmatory", expect=2))
    assert command[2:5] == ["confirmatory", "--config", "protocol=mine"] and not provider.calls
    study.run("freeze", "--config", "budget_usd=0.1")
    assert "the budget of $0.1 is used up" in study.snakemake("confirmatory", expect=1)
    assert 0 < provider.bill <= 0.1


def test_a_dear_audit_stops_before_its_first_call(study, provider):
    (study.root / "notes.md").write_text("Write a lesson.")
    words = f"audit --model hosted_vllm/lab --api-base {provider.url}/v1 --instruction notes.md --out out"
    words += " --worlds 4 --price 150 750"
    said = study.luckproof(*words.split(), expect=2)
    assert printed_command(said)[:-1] == [*words.split(), "--budget"]
    assert not provider.calls and not provider.trials
    for more in (["--budget", 6], []):
        said = study.luckproof(*words.split(), *more, expect=1)
        assert "budget of $6 is used up" in said
    assert 0 < 10 * provider.bill <= 6  # The stand-in bills a tenth of that price.


def test_the_python_call_holds_the_default(study, provider):
    write(study, provider, worlds=200, params={"max_tokens": 400})
    with pytest.raises(InputError, match=r"without a budget a run may spend \$5(.|\n)*budget_usd=\d+"):
        luckproof.run("mine", folder=study.root)
    assert not provider.calls


def test_a_budget_stays_until_a_command_or_the_file_changes_it(study, provider):
    def stops_at(usd, *words):
        assert f"the budget of ${usd} is used up" in study.run("confirmatory", *words, expect=1)
        assert usd - 0.03 < provider.bill <= usd

    write(study, provider, worlds=32, params={"max_tokens": 100}, budget_usd=500)
    stops_at(0.1, "--config", "budget_usd=0.1")
    stops_at(0.1)
    study.configure(prices=PRICES, budget_usd=0.2)
    stops_at(0.2)
    study.configure()  # Without its price, the stand-in would be taken for a free server.
    stops_at(0.2)
    stops_at(0.3, "--config", "budget_usd=0.3")
    assert "The budget is $0.3." in study.luckproof("status", expect=1)
    study.run("confirmatory", "--config", "budget_usd=unlimited")


def test_a_run_that_had_no_budget_and_is_past_the_default_gets_a_way_on(study, provider):
    write(study, provider, worlds=8, concurrency=1)
    provider.tokens, provider.behave = lambda: 20_000, lambda call: "quota" if call.serial == 8 else "ok"
    study.run("confirmatory", "--config", "budget_usd=unlimited", expect=1)
    (study.records / "work/agreed.json").unlink()  # Release 3 kept none.
    said = study.run(expect=1)
    assert "$12.0240 is spent" in said and "--close" in said and len(provider.calls) == 9
    study.luckproof(*printed_command(said))


def test_a_public_model_needs_a_price_or_a_plain_word_and_ones_own_server_needs_neither(study, provider):
    write(study, provider, worlds=4, prices={})
    assert "prices.lab: missing" in study.run("confirmatory", "--config", "budget_usd=9", expect=2)
    study.run()
    assert "Calls of unknown cost are not counted" in study.luckproof("status")
    protocol = study.root / "protocol/mine.yaml"
    public = protocol.read_text().replace(provider.url, "https://gateway.invalid")
    protocol.with_name("public.yaml").write_text(public)
    said = study.luckproof("run", "public", expect=2)
    assert "prices.lab: missing" in said and printed_command(said)[-1] == "budget_usd=unlimited"


@pytest.mark.parametrize("budget", ["lots", "$5", "-1", ".nan", "true"])
def test_a_budget_is_a_number_or_the_word(study, provider, budget):
    write(study, provider, worlds=4)
    said = study.run("confirmatory", "--config", f"budget_usd={budget}", expect=2)
    assert "budget_usd" in said and not provider.calls


@pytest.mark.parametrize(
    ("model", "base", "is_own"),
    [
        ("openai/m", "http://localhost:8000/v1", True),
        ("openai/m", "http://[::1]:8000", True),
        ("openai/m", "http://10.1.2.3/v1", True),
        ("hosted_vllm/m", "http://gpu-7:8000/v1", True),
        ("hosted_vllm/m", "https://llm.lab.internal/v1", True),
        ("ollama_chat/m", None, True),
        ("openai/m", None, False),
        ("hosted_vllm/m", "https://gateway.example.org/v1", False),
        ("openai/m", "https://localhost.example.org", False),
        ("openai/m", "https://localhost@example.org", False),
    ],
)
def test_whose_server_it_is_follows_from_its_address_alone(model, base, is_own):
    assert is_own_server(Endpoint("lab", model, base)) == is_own


@pytest.mark.parametrize("batch", ["none", "lab", "rival", "all"])
def test_a_loop_with_an_opponent_ends_within_a_budget_that_fits(study, provider, batch):
    write(study, provider, worlds=4, rival=True, budget_usd=0.4, batch=[] if batch == "none" else batch)
    code, said = run_or_hang(study, "run")
    assert code == 0 and len(provider.calls) == 32, said


@pytest.mark.parametrize("cut", ["504", "drop"])
def test_a_call_that_a_gateway_cuts_is_sent_twice_and_is_not_to_be_given_up(study, provider, cut):
    write(study, provider, worlds=4, params={"max_tokens": 100}, timeout_s=20)
    provider.delay = 1.2
    provider.behave = lambda call: cut if call.prompt == provider.calls[0].prompt else "ok"
    said = study.run(expect=1)
    assert sum(call.behaviour == cut for call in provider.calls) == 2
    assert re.search(r"died (at the same age|after up to)", said) and "--give-up" not in said
    assert "+ up to $" in study.luckproof("status", expect=1)
    provider.delay, provider.behave = 0, lambda call: "ok"
    study.run()
    study.luckproof("verify", study.records)


def test_where_every_call_is_cut_the_endpoint_stops_and_says_why(study, provider):
    write(study, provider, worlds=16, params={"max_tokens": 100}, concurrency=4)
    provider.delay, provider.behave = 1.2, lambda call: "504"
    assert re.search(r"was cut off.*died (at the same age|after up to)", study.run(expect=1))
    assert len(provider.calls) <= 2 * (4 + 2)


def test_a_budget_that_cut_tries_have_used_up_names_them(study, provider):
    write(study, provider, worlds=4, concurrency=1)
    provider.delay, provider.behave = 1.2, lambda call: "504"
    assert re.search(r"is used up.*were cut off.*died", study.run(expect=1))


def test_a_stage_not_yet_begun_is_forecast_from_the_models_replies_so_far(study, provider):
    study.write_protocol([provider.endpoint(params={})])
    study.configure(budget_usd=5, prices={"lab": PRICE}, concurrency=1)
    provider.tokens = lambda: 12_000
    low = float(re.search(r"The rest will likely cost \$([\d.]+)", study.run(expect=1))[1])
    assert low == pytest.approx((80 - len(provider.calls)) * cost_of(12_000), rel=0.02)


def test_tries_that_die_at_one_age_are_told_from_others():
    assert "Every try died at the same age, about 60 s" in advice_on_cuts([60.2, 59.9, 60.1])
    assert "after up to 300 s" in advice_on_cuts([45, 300])


def test_a_calls_connection_is_probed_while_it_is_silent(study, provider, monkeypatch):
    options, connect = [], socket.socket.connect

    def noting(self, address):
        options.append(self.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", noting)
    write(study, provider, worlds=4)
    study.run()
    assert options and all(options)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_budgets_and_restarts_never_hang_and_keep_to_the_stated_bound(study, provider, seed):
    draw = random.Random(seed)
    rival, judge, concurrency = seed % 2 == 0, seed % 4 < 2, draw.choice([1, 3, 16])
    limit = draw.choice([2000, None])
    longest = limit or 2 * LONG_REPLY_TOKENS
    params = {"max_tokens": limit} if limit else {}
    write(study, provider, 4, rival, judge, params, concurrency=concurrency, shards=draw.choice([1, 2]))
    lengths = random.Random(seed)
    provider.tokens = lambda: min(longest, round(lengths.lognormvariate(6.5, 1.2)))
    budget, allowed = 0, 0
    for number in range(8):
        batch = draw.choice(["", "", "lab", "rival" if rival else "lab", "all"])
        words, before = ["run", "--config", f"batch=[{batch}]"], len(provider.batches)
        if number == 7:
            words.append(f"budget_usd={(budget := 1000)}")
        elif not number or draw.random() < 0.7:
            words.append(f"budget_usd={(budget := round(provider.bill + draw.uniform(0.02, 1.2), 2))}")
        known = {entry["hash"] for entry in study.entries("intent")}
        code, said = run_or_hang(study, *words)
        outcomes = study.entries("outcome")
        for intent in (entry for entry in study.entries("intent") if entry["hash"] not in known):
            earlier = (entry for entry in outcomes if entry["time"] < intent["time"])
            assert sum(entry["cost_usd"] for entry in earlier) < budget
        assert code == 0 or f"the budget of ${budget:g} is used up" in said, said
        waiting = max((len(b.requests) for b in list(provider.batches.values())[before:]), default=0)
        at_once = max(waiting, 0 if limit else min(concurrency, 8))
        allowed = max(allowed, budget + at_once * (1 + rival) * cost_of(longest))
        assert provider.bill <= allowed
        if code == 0:
            break
    assert code == 0
    assert len(provider.calls) == (32 if rival else 8) + judge * 8
