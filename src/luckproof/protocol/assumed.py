"""What a researcher assumes about each measure before any data. It drives a rehearsal and `power` alike."""

from collections.abc import Mapping

from luckproof.protocol.calls import Json
from luckproof.protocol.validation import SHARE, TEXT, described, list_of, mapping, named

_NUMBER = {"type": "number"}
_SPREAD = {"type": "number", "minimum": 0}
_WHERE = named({"type": ["string", "number", "boolean", "array"]})

ASSUMED = named(
    mapping(
        {
            "mean": described(_NUMBER, "The mean, wherever `cells` says nothing else."),
            "cells": described(
                list_of(mapping({"where": _WHERE, "mean": _NUMBER}, ["where", "mean"]), default=[]),
                "Other means, `where` factors or the `endpoint` have these levels. A later entry wins.",
            ),
            "other_endpoints": described(
                list_of(TEXT), "Ids that `cells` may name although the panel lacks them."
            ),
            "world_spread": described(
                {**_SPREAD, "default": 0},
                "The standard deviation between worlds, which for a yes or a no is in log odds. Half its "
                "variance is a world's, and half a cell's within that world. Endpoints share both, except "
                "in a contrast `between` them.",
            ),
            "noise": described(
                {**_SPREAD, "default": 0},
                "For a number, the standard deviation between the samples of one cell. Numbers are drawn as "
                "normal.",
            ),
            "missing": described({**SHARE, "default": 0}, "The share of answers missing at random."),
            "applies": described(
                SHARE, "For `power`, the share of rows to which a conditional measure applies."
            ),
            "persistence": described(
                SHARE, "For `power`, the chance that a round keeps the luck of the round before."
            ),
        },
        required=["mean"],
    )
)
"""The schema of `assumed`, by measure. `mean` holds where no entry of `cells` does; a later entry wins."""


def level(value: object) -> str:
    """A value as a plan and a table both spell it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def assumed_mean(assumed: Json, levels: Mapping[str, object]) -> float:
    """The mean that a measure's `assumed` entry gives at these levels of factors, draws and `endpoint`."""

    def matches(factor: str, wanted: object) -> bool:
        options = wanted if isinstance(wanted, list) else [wanted]
        return factor in levels and level(levels[factor]) in map(level, options)

    for entry in reversed(assumed["cells"]):
        if all(matches(factor, wanted) for factor, wanted in entry["where"].items()):
            return float(entry["mean"])
    return float(assumed["mean"])
