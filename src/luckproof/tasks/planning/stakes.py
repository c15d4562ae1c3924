"""Whether the fixed stake of `t-and-betting` would lose power, which it does unless events are rare."""

from dataclasses import replace
from pathlib import Path

from luckproof.analysis.plan.terms import GENERAL, T_AND_BETTING
from luckproof.errors import InputError
from luckproof.pipeline.experiment import Experiment

_STUDIES = 200
_WORTH_SAYING = 0.1
_WAY_OUT = "Unless this is a replication, remove `inference`."


def stake_notes(root: Path, experiment: Experiment) -> list[str]:
    plan = experiment.plan
    if plan.inference != T_AND_BETTING or plan.estimator.inference != GENERAL:
        return []
    # Only now: numpy and scipy are slow to import.
    from luckproof.analysis.power.simulated_studies import diagnose
    from luckproof.tasks.planning.expectations import expectations

    try:
        expected = expectations(root, experiment)
    except InputError:
        expected = None
    if expected is None or expected.effect == 0:
        return [
            "Note: the fixed stake of `t-and-betting` misses most effects unless the events are rare, and "
            f"the plan has no effect under `assumed` to tell by. {_WAY_OUT}"
        ]
    scenario = expected.scenarios[expected.effect]
    fixed, default = (
        diagnose(tried, expected.family, scenario, expected.pool, _STUDIES, experiment.seed)["detect"]
        for tried in (plan, replace(plan, inference=GENERAL))
    )
    if default - fixed < _WORTH_SAYING:
        return []
    return [
        f"Warning: the fixed stake of `t-and-betting` loses power here. It finds "
        f"`{expected.family[0].name}` in {fixed:.0%} of {_STUDIES} simulated studies, and the default "
        f"rule in {default:.0%}. {_WAY_OUT}"
    ]
