"""Sizes that can settle their questions: the audit's default, the shipped examples, and a hopeless study."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from audited import EXAMPLES, learning_text, planned

from luckproof.analysis.judging import Judge
from luckproof.analysis.power.simulated_studies import diagnose
from luckproof.analysis.sets import MatchedSets
from luckproof.analysis.verdicts import INSIDE
from luckproof.cli import main
from luckproof.pipeline.experiment import working_experiment
from luckproof.tasks.auditing.audit_run import default_worlds
from luckproof.tasks.auditing.options import WORLDS
from luckproof.tasks.planning.expectations import expectations

ROOT = Path(__file__).parents[2]
INSTRUCTION = EXAMPLES / "reflect-after.md"


def test_a_harmless_memory_that_errs_one_time_in_fifty_passes_nine_default_audits_in_ten():
    plan = planned(INSTRUCTION).plan
    errs = np.random.default_rng(0).random((2000, WORLDS, 2)) < 0.02
    sets = MatchedSets(errs.astype(float), np.arange(WORLDS), np.array([1.0, -1]), 0, 1)
    harm = plan.contrasts["harm:your-instruction"]
    is_bounded = Judge(plan, {}, []).judge([(harm, [sets])], [])[harm.name].claims & INSIDE > 0
    assert is_bounded.mean() ** 2 > 0.9, "it must pass after both kinds of luck"


def test_a_half_done_audit_keeps_its_size_without_the_option(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.text = learning_text
    words = [
        "audit",
        "--model=hosted_vllm/lab",
        f"--api-base={provider.url}/v1",
        f"--instruction={INSTRUCTION}",
    ]
    words += ["--out=out", "--price", "1", "1", "--param=max_tokens=100", "--budget=0.002"]
    assert default_worlds(Path("out")) == WORLDS
    assert main([*words, "--worlds=4"]) == 1 and default_worlds(Path("out")) == 4
    assert main(words) == 1, "it stops at the same budget, and is not refused for other options"


@pytest.mark.parametrize(
    "name", ["anchoring", "conjoint", "dose", "luck-by-score", "position-bias", "repeated-game", "sycophancy"]
)
def test_a_shipped_example_can_show_what_it_assumes(name):
    experiment = working_experiment(ROOT, name)
    expected = expectations(ROOT, experiment)
    scenario = expected.scenarios[expected.effect]
    planned, few = (
        diagnose(experiment.plan, expected.family, one, expected.pool, 200, "1")["claim"]
        for one in (scenario, replace(scenario, worlds=4))
    )
    assert few < 0.2 and planned > 0.75


def test_freezing_a_study_with_almost_no_chance_says_so(study):
    path = study.root / "protocol/anchoring.yaml"
    text = path.read_text().replace("mean: 1.05", "mean: 1.005").replace("require: calendar", "require: none")
    text = text.replace("  assumed:", "  power: {worlds: [32], studies: 200}\n  assumed:")
    path.write_text(
        text.replace(", api_base_env: LAB_URL, params: {max_tokens: 1000}", "").replace(
            "hosted_vllm/my-model", "simulated/as-assumed"
        )
    )
    assert "only in the worlds that are run" in study.luckproof("run", "anchoring", "--target", "power")
    warning = "last power analysis gives it a chance of"
    assert warning in study.luckproof("run", "anchoring", "--target", "freeze")
    assert warning in (study.root / "records/anchoring/confirmatory/registration/registration.md").read_text()
