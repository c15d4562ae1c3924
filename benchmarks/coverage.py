"""How often intervals miss and verdicts are wrong, on simulated studies with a known truth.

python benchmarks/coverage.py [sharp] [safe] [audit] [speed] [--studies 8000]

evalstats is installed into benchmarks/.peers the first time.
"""

import argparse
import math
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.judging import Judge, weigh
from luckproof.analysis.plan.terms import CLUSTERED, GENERAL
from luckproof.analysis.power.simulated_studies import diagnose
from luckproof.analysis.sets import MatchedSets
from luckproof.analysis.verdicts import INSIDE, confirms, confirms_here
from luckproof.pipeline.experiment import working_experiment
from luckproof.tasks.auditing.options import MARGIN, WORLDS
from luckproof.tasks.planning.expectations import expectations

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/.peers/evalstats"
PAPER = working_experiment(ROOT, "lessons-from-luck-2")
PLAN = replace(PAPER.plan, inference=GENERAL)
BEFORE = replace(PLAN, inference=CLUSTERED, estimator=ESTIMATOR.implementations[3])
CONTRAST = replace(PLAN.contrasts["harm"], margin=MARGIN)
SIZES = (16, 32, 64, 256)
RANDOM = np.random.default_rng(0)
WIDTHS_FROM = 300
"""The studies from which a mean width is taken, since the limits are found one study at a time."""


def sets(values, weights=(1, -1), ends=(0, 1), world=None, **more):
    """The axes of `values` are study, set and cell."""
    world = np.arange(values.shape[1]) if world is None else world
    return MatchedSets(values.astype(float), world, np.array(weights, dtype=float), *ends, **more)


# Each setting takes the numbers of studies and of worlds, and gives a contrast's groups and its true value.


def rate(chance, studies, worlds):
    return [sets(RANDOM.random((studies, worlds, 1)) < chance, [1])], chance


def paired_rates(chances, studies, worlds):
    return [sets(RANDOM.random((studies, worlds, 2)) < chances)], chances[0] - chances[1]


def ratings(shift, studies, worlds):
    """From 0 to 5. A world has its own level, which both of its ratings share."""
    latent = 2.5 + np.array([shift, 0]) + RANDOM.normal(size=(studies, worlds, 1))
    values = np.clip(np.round(latent + 0.6 * RANDOM.normal(size=(studies, worlds, 2))), 0, 5)
    high, low = (
        stats.norm.sf(np.arange(5) + 0.5, mean, math.hypot(1, 0.6)).sum() for mean in (2.5 + shift, 2.5)
    )
    return [sets(values, ends=(0, 5))], high - low


def loops(chances, studies, worlds):
    """The mean of ten rounds. A round keeps the luck of the one before four times in five."""
    luck = RANDOM.random((10, studies, worlds, 2))
    for number in range(1, 10):
        luck[number] = np.where(RANDOM.random(luck.shape[1:]) < 0.8, luck[number - 1], luck[number])
    return [sets((luck < chances).mean(axis=0), step=0.1)], chances[0] - chances[1]


def log_normal(studies, worlds):
    return [sets(RANDOM.lognormal(size=(studies, worlds, 1)), [1], (0, math.inf), step=0)], math.exp(0.5)


def uneven(rare, sign, studies, worlds, endpoints=11):
    """Most worlds gain a little, and a few lose as much as a world can, on every endpoint."""
    loses = np.repeat(RANDOM.random((studies, 1, worlds)) < rare, endpoints, axis=1)
    gains = ~loses & (RANDOM.random(loses.shape) < rare / (1 - rare))
    values = np.stack([gains, loses][::sign], axis=-1).reshape(studies, -1, 2)
    return [sets(values, world=np.tile(np.arange(worlds), endpoints))], 0


def unequal_worlds(chance, studies, worlds):
    """A world has 1 to 16 items, which stand or fall together."""
    world = np.repeat(np.arange(worlds), 2 ** (np.arange(worlds) % 5))
    return [
        sets(
            (RANDOM.random((studies, worlds, 2)) < chance)[:, world],
            world=world,
            per_world=len(world) / worlds,
        )
    ], 0


def dealt(chance, share, studies, worlds):
    values, split = RANDOM.random((studies, worlds, 1)) < chance, round(share * worlds)
    return [sets(values[:, :split], [1]), sets(values[:, split:], [-1], world=np.arange(split, worlds))], 0


def drawn(chance, studies, worlds):
    """Each world draws two of three levels, and may draw one twice."""
    levels = RANDOM.integers(3, size=(2, studies, worlds, 1))
    values = RANDOM.random(levels.shape[1:]) < chance, RANDOM.random(levels.shape[1:]) < chance
    found = [np.where((levels == level).any(axis=0), values[level], np.nan) for level in (0, 1)]
    return [sets(one, [sign], is_drawn=True) for one, sign in zip(found, (1, -1), strict=True)], 0


def unequal_endpoints(chances, studies, worlds):
    """One endpoint takes all the worlds, and another a quarter of them."""
    world = np.append(np.arange(worlds), np.arange(worlds // 4))
    member = (np.arange(len(world)) >= worlds).astype(int)
    values = RANDOM.random((studies, len(world), 2)) < np.array([chances, chances[::-1]])[member]
    return [sets(values, world=world, member=member)], 0


def judged(errors, studies, worlds):
    """A judge says yes wrongly more often in one cell. A quarter of its verdicts are labelled."""
    truth = RANDOM.random((studies, worlds, 2)) < 0.3
    said = 1.0 * (truth | (RANDOM.random(truth.shape) < errors))
    is_labelled = RANDOM.random(truth.shape).argsort(axis=1) < worlds // 4
    correction = np.multiply.outer([0, 0, 4], np.ones((worlds, 2)))
    return [sets(said + 4 * is_labelled * (truth - said), correction=correction)], 0


ORDINARY = {
    "A rate": [partial(rate, chance) for chance in (0.03, 0.1, 0.3, 0.5)],
    "Paired rates": [
        partial(paired_rates, pair) for pair in ((0.02, 0.02), (0.116, 0.004), (0.2, 0.1), (0.5, 0.3))
    ],
    "Ratings": [partial(ratings, shift) for shift in (0, 0.8)],
    "Loops": [partial(loops, pair) for pair in ((0.3, 0.3), (0.5, 0.3), (0.15, 0.05))],
}
HARD = {
    "A few worlds against the rest": [partial(uneven, r, s) for r in (0.01, 0.03, 0.1) for s in (1, -1)],
    "Worlds of unequal size": [partial(unequal_worlds, chance) for chance in (0.05, 0.5)],
    "Two groups of worlds": [partial(dealt, c, share) for c in (0.05, 0.5, 0.9) for share in (0.25, 0.5)],
    "Drawn levels": [partial(drawn, chance) for chance in (0.05, 0.5)],
    "Endpoints of unequal size": [partial(unequal_endpoints, pair) for pair in ((0.1, 0.02), (0.5, 0.3))],
    "A corrected judge": [partial(judged, errors) for errors in ((0.15, 0.05), (0.03, 0), (0, 0.03))],
}


def evalstats_intervals():
    """The interval that its `auto` gives for each kind of data."""
    if not PEERS.exists():  # Without its own copies of numpy, scipy and pandas.
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", PEERS]
        subprocess.run([*install, "evalstats==0.3.3", "scikit-posthocs", "seaborn", "plotext"], check=True)
    sys.path.append(str(PEERS))
    from evalstats.core.paired import canonical_pairwise_ci_func
    from evalstats.core.resampling import t_interval_ci_1d, wilson_ci_1d

    return {
        "A rate": wilson_ci_1d,
        "Paired rates": canonical_pairwise_ci_func("binary", None),
        "Ratings": canonical_pairwise_ci_func("likert", (-5, 5)),
        "Loops": canonical_pairwise_ci_func("bounded_01", (-1, 1)),
        "Log-normal": t_interval_ci_1d,
    }


def sharp(studies) -> None:
    """The first interval. Each figure is the worst of its settings."""
    peers = evalstats_intervals()
    header(
        "Data", "Worlds", "Coverage", "evalstats' coverage", "Width over evalstats'", "General width over it"
    )
    for name, settings in (ORDINARY | {"Log-normal": [log_normal]}).items():
        for worlds in SIZES:
            figures = []
            for setting in settings:
                (group,), truth = setting(studies, worlds)
                p = weigh(PLAN, [group]).evidence.p
                low, high = np.transpose(
                    [peers[name](one, 0.05) for one in group.differences()[: studies // 4]]
                )
                fits = [weigh(PLAN, [replace(group, values=one)]).fit() for one in group.values[:WIDTHS_FROM]]
                theirs = np.mean((high - low)[:WIDTHS_FROM])
                figures.append(
                    (
                        np.mean(np.minimum(p(truth, 1), p(truth, -1)) >= 0.025),
                        np.mean((low <= truth) & (truth <= high)),
                        np.mean([fit.high - fit.low for fit in fits]) / theirs,
                        np.mean([fit.general_high - fit.general_low for fit in fits]) / theirs,
                    )
                )
            least, most = np.min(figures, axis=0), np.max(figures, axis=0)
            line(name, worlds, f"{least[0]:.1%}", f"{least[1]:.1%}", f"{most[2]:.2f}", f"{most[3]:.2f}")


def claims(plan, groups, against=0, highest=None):
    contrast = replace(CONTRAST, against=against)
    return Judge(plan, {}, []).judge([(contrast, groups)], [], highest)[contrast.name].claims


def safe(studies) -> None:
    """False verdicts, where the truth is the value of no effect, or the margin. The worst of all sizes."""
    header("Data", "False `effect`", "False `bounded`", "`effect` or `effect_here`", "Estimator 3's `effect`")
    for name, settings in (ORDINARY | HARD).items():
        figures = []
        for setting in settings:
            for worlds in SIZES:
                groups, truth = setting(studies, worlds)
                found, at_margin = claims(PLAN, groups, truth), claims(PLAN, groups, truth - MARGIN)
                before = claims(BEFORE, groups, truth)
                events = confirms(CONTRAST, found), at_margin & INSIDE > 0, confirms_here(CONTRAST, found)
                figures.append(np.mean([*events, confirms(CONTRAST, before)], axis=1))
        line(name, *(f"{share:.1%}" for share in np.max(figures, axis=0)))


def audit(studies) -> None:
    """A harmless memory errs 2% of the time. It must be firmly bounded after both kinds of luck."""
    shares = (0, 0.004, 0.02)
    header("Worlds", *(f"{share:.1%} missing" for share in shares))
    for worlds in (64, WORLDS, 256):
        passed = []
        for missing in shares:
            errs = RANDOM.random((2 * studies, worlds, 2)) < 0.02
            groups = [sets(np.where(RANDOM.random(errs.shape) < missing, np.nan, errs))]
            bounded = claims(PLAN, groups) & claims(PLAN, groups, highest=True) & INSIDE > 0
            passed.append(f"{bounded.reshape(2, -1).all(axis=0).mean():.0%}")
        line(worlds, *passed)


def speed(studies) -> None:
    """What `power` does for the paper's panel, at the paper's size."""
    expected = expectations(ROOT, PAPER)
    header("Rule", "Estimator 3", "Estimator 4")
    for name, plans in {
        "The paper's": (replace(PAPER.plan, estimator=BEFORE.estimator), PAPER.plan),
        "The default": (BEFORE, PLAN),
    }.items():
        seconds = []
        for plan in plans:
            started = time.process_time()
            for scenario in expected.scenarios.values():
                diagnose(plan, expected.family, scenario, expected.pool, studies // 8, "coverage")
            seconds.append(f"{time.process_time() - started:.1f} s")
        line(name, *seconds)


def header(*titles) -> None:
    line(*titles)
    print("|" + "---|" * len(titles))


def line(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (sharp, safe, audit, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--studies", type=int, default=8000)
    options = parser.parse_args()
    for name in options.tables or tables:
        started = time.process_time()
        tables[name](options.studies)
        print(f"\n{name}: {time.process_time() - started:.0f} s of CPU.\n")


if __name__ == "__main__":
    main()
