"""What a pilot's answers suggest for a measure's entry under `assumed`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

from luckproof.analysis.intervals import by_world
from luckproof.analysis.judging import Judge
from luckproof.analysis.plan.terms import ROUND, Contrast, Measure
from luckproof.analysis.power.simulated_answers import USUAL_PERSISTENCE, Scenario, chances_around
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json

_WIDEST_LOG_ODDS = 3
_WORLDS_TO_MATCH_ON = 8000


def assumed_from(
    measure: Measure, rows: Sequence[Json], endpoints: Collection[str], apart: Sequence[str]
) -> Json | None:
    """A measure's entry under `assumed`, from a pilot's rows. Levels of `apart` get their own means."""
    factors, rows = (*measure.factors, *apart), list(measure.rows_in(rows, endpoints))
    planned, rows = len(rows), list(filter(measure.applies_to, rows))
    answered = [row for row in rows if row[measure.column] is not None]
    if not answered:
        return None
    levels = {tuple(level(row[f]) for f in factors): {f: row[f] for f in factors} for row in answered}
    number = {key: position for position, key in enumerate(levels)}
    frame = pd.DataFrame(
        {
            "endpoint": [row[measure.endpoint] for row in answered],
            "world": [row["world"] for row in answered],
            "cell": [number[tuple(level(row[f]) for f in factors)] for row in answered],
            "value": [float(row[measure.column]) for row in answered],
        }
    )
    by_cell = frame.groupby("cell")["value"]
    # Half an event is added, because none in a small pilot does not show a rate of zero.
    means = (by_cell.sum() + 0.5) / (by_cell.count() + 1) if measure.binary else by_cell.mean()
    frame["residual"] = frame["value"] - frame.groupby(["endpoint", "cell"])["value"].transform("mean")
    spread, noise = (_log_odds_spread(frame), 0.0) if measure.binary else _spread_and_noise(frame)
    cells = zip(levels.values(), means, strict=True)
    entry = {
        "mean": _rounded(means.mean()),
        "cells": [{"where": where, "mean": _rounded(mean)} for where, mean in cells if where],
        "world_spread": _rounded(spread),
        "noise": _rounded(noise),
        "missing": _rounded(1 - len(answered) / len(rows)),
    }
    if measure.condition:
        entry["applies"] = _rounded(len(rows) / planned)
    if measure.has_rounds:
        entry["persistence"] = _rounded(_persistence(measure, answered, list(frame["residual"])))
    return entry


def _persistence(measure: Measure, rows: Sequence[Json], residuals: Sequence[float]) -> float:
    """The correlation of a round's residual with the last one's. The world's share makes it err high."""
    keys = [measure.endpoint, "world", "sample", *(f for f in measure.factors if f != ROUND)]
    at = {
        (tuple(map(row.get, keys)), int(row[ROUND])): residual
        for row, residual in zip(rows, residuals, strict=True)
    }
    pairs = np.array([(residual, at[key, n - 1]) for (key, n), residual in at.items() if (key, n - 1) in at])
    if not pairs.any():
        return USUAL_PERSISTENCE
    return float(np.clip(pairs.prod(axis=1).mean() / (pairs**2).mean(), 0, 1))


def spreads_as_in_pilot(contrast: Contrast, pilot: Judge, scenario: Scenario, pool: Sequence[str]) -> Json:
    """The scenario's spread and noise, scaled so that the contrast varies between worlds as in the pilot.

    How much of a number's variance cancels in a contrast depends on what its cells and endpoints share
    within a world, and the simulation's even halves are only a guess at that.
    """
    grid = pilot.grids[contrast.measure.name]
    taken = grid.planned.any(axis=2).sum(axis=1)
    shares = dict(zip(grid.endpoints, taken / taken.max(), strict=True))
    large = replace(scenario, worlds=_WORLDS_TO_MATCH_ON, shares=shares)
    simulated = Judge(pilot.plan, large.studies(1, np.random.default_rng(0)), large.world_rows())
    wanted, given = (_variance(judge, contrast, pool) for judge in (pilot, simulated))
    scale = math.sqrt(wanted / given) if wanted > 0 and given > 0 else 1
    return {key: _rounded(scale * getattr(scenario.populations[0], key)) for key in ("world_spread", "noise")}


def _variance(judge: Judge, contrast: Contrast, pool: Sequence[str]) -> float:
    """The variance of the contrast's value in one world. NaN where too few worlds have one."""
    groups = by_world(judge.groups(contrast, pool))
    return float(sum(pd.Series(group.means.ravel()).var() for group in groups))


def _spread_and_noise(frame: pd.DataFrame) -> tuple[float, float]:
    """The spread between worlds and the noise between samples. With one sample a cell, all is spread."""
    samples = frame.groupby(["endpoint", "world", "cell"])["residual"]
    counts, means = samples.count(), samples.mean()
    noise = float((samples.var().fillna(0) * (counts - 1)).sum()) / max(int((counts - 1).sum()), 1)
    sampling = noise * float((1 / counts).mean())
    fitted = means.groupby(["endpoint", "cell"]).ngroups
    variance = float((means**2).sum()) / max(len(means) - fitted, 1) - sampling
    return math.sqrt(max(variance, 0)), math.sqrt(noise)


def _log_odds_spread(frame: pd.DataFrame) -> float:
    """The spread at which two answers in one world agree as much as the pilot's do."""
    covariance = _covariance(frame, ["world", "cell"])
    if covariance is None:  # Answers in different cells share only the world's half.
        covariance = 2 * (_covariance(frame, ["world"]) or 0)
    rates = frame.groupby("cell")["value"].mean()

    def excess(spread: float) -> float:
        return float(np.mean([chances_around(rate, spread).var() for rate in rates])) - covariance

    if covariance <= 0 or excess(0) >= 0:
        return 0
    if excess(_WIDEST_LOG_ODDS) <= 0:
        return _WIDEST_LOG_ODDS
    return float(optimize.brentq(excess, 0, _WIDEST_LOG_ODDS, xtol=0.01))


def _covariance(frame: pd.DataFrame, keys: list[str]) -> float | None:
    """The covariance of two answers that share these keys. None if no two do."""
    groups = frame.groupby(keys)["residual"]
    pairs = int((groups.count() * (groups.count() - 1)).sum())
    return float((groups.sum() ** 2).sum() - (frame["residual"] ** 2).sum()) / pairs if pairs else None


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
