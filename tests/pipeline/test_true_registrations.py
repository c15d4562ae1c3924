"""A new registration is refused where its record would be untrue, or would mix providers."""

import pytest

from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import check_params, registration_faults
from luckproof.pipeline.experiment import working_experiment
from luckproof.pipeline.runs.run import open_run

DEEPSEEK, ROUTED = "deepseek/deepseek-v4-pro", "openrouter/deepseek/deepseek-v4-pro"


def write(study, provider, model, /, **params):
    study.write_protocol([provider.endpoint(model=model, params={"max_tokens": 9, **params})])
    return working_experiment(study.root, "mine")


@pytest.mark.parametrize(
    ("model", "params", "fault"),
    [
        (DEEPSEEK, {"temperature": 0}, "ignores `temperature`"),
        (DEEPSEEK, {"extra_body": {"presence_penalty": 1}}, "ignores `presence_penalty`"),
        (DEEPSEEK, {"temperature": 0, "extra_body": {"thinking": {"type": "disabled"}}}, None),
        (DEEPSEEK, {}, None),
        ("deepseek/deepseek-chat", {"temperature": 0}, None),
        ("deepseek/deepseek-chat", {"temperature": 0, "reasoning_effort": "high"}, "ignores"),
        (ROUTED, {"temperature": 0, "provider": {"only": ["deepseek"]}}, "ignores"),
        (ROUTED, {"temperature": 0, "provider": {"only": ["alibaba"]}}, None),
        (ROUTED, {}, "no pinned provider"),
        (ROUTED, {"provider": {"order": ["alibaba"]}}, "no pinned provider"),
    ],
)
def test_what_is_a_fault(study, provider, model, params, fault):
    causes = {problem.cause for problem in registration_faults(write(study, provider, model, **params))}
    assert [fault in cause for cause in causes] == ([True] if fault else [])


def test_the_way_out_for_deepseek_passes_every_check(study, provider):
    write(study, provider, DEEPSEEK, temperature=0)
    with pytest.raises(InputError, match="turn thinking off with `reasoning_effort: none`"):
        study.freeze("pilot")
    experiment = write(study, provider, DEEPSEEK, temperature=0, reasoning_effort="none")
    assert not registration_faults(experiment)
    check_params(experiment)


def test_a_pilot_may_be_unpinned_and_a_registration_may_not(study, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "stand-in")
    write(study, provider, ROUTED)
    assert study.freeze("pilot").mode == "pilot"
    with pytest.raises(InputError, match=r"endpoints\[0\]\.params: .* Add `provider: \{only: \[NAME\]\}`"):
        study.freeze()
    assert not (study.records / "registration").exists()
    assert "no pinned provider" in study.luckproof("check", expect=2)


def test_a_frozen_run_keeps_its_fault_and_gains_no_new_one(study, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "stand-in")
    first = provider.endpoint(model=ROUTED)
    study.write_protocol([first])
    with monkeypatch.context() as release_3:
        release_3.setattr("luckproof.pipeline.freeze.require_faultless", lambda *_, **__: None)
        study.freeze()
    study.write_protocol([first], title="Another")
    study.luckproof("amend", "--reason", "A title.")
    study.write_protocol([first, provider.endpoint("b", model="openrouter/a/b")], title="Another")
    assert "openrouter/a/b has no pinned" in study.luckproof("amend", "--reason", "More.", expect=2)
    assert len(open_run(study.records).manifests) == 2


def test_new_keeps_a_known_pin_and_asks_for_any_other(study):
    said = study.luckproof("new", "known", "--model", "openrouter/moonshotai/kimi-k3")
    (endpoint,) = working_experiment(study.root, "known").protocol.endpoints
    assert endpoint.params["provider"]["only"] == ["moonshotai"] and "luckproof run known" in said
    said = study.luckproof("new", "other", "--model", "openrouter/a/b")
    assert "Add `provider: {only: [NAME]}`" in said and "luckproof run" not in said
