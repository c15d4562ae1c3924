"""Estimators 1 and 2 stored some results of amendments under their planned tiers. `load` mends that."""

import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.errors import RecordError
from luckproof.protocol.protocols import Protocol
from luckproof.records.registration.manifest import (
    Manifest,
    is_amended_after_replies,
    read_manifests,
    registration_number,
)

Frames = dict[str, pd.DataFrame]
ProtocolOf = Callable[[Manifest], Protocol]


def mark_amended_tiers(folder: Path, frames: Frames, frozen_protocol: ProtocolOf) -> None:
    if _calls_amended_confirmatory(folder, frames, frozen_protocol):
        frames["estimates"].loc[:, "tier"] = "amended"
        warnings.warn(
            "This record was amended after its first reply, so the rows of `estimates` have been given the "
            "tier `amended`. `registered_estimates` holds the first manifest's, and `luckproof verify` "
            "prints the confirmatory ones.",
            stacklevel=4,
        )


def _calls_amended_confirmatory(folder: Path, frames: Frames, frozen_protocol: ProtocolOf) -> bool:
    """Estimator 1 does so after any amendment, and estimator 2 where a model was replaced."""
    try:
        manifests = read_manifests(folder)
    except RecordError:
        return False
    rules = ESTIMATOR.implementations.get(manifests[-1].fields["methods"].get("estimator", 0))
    if not (rules and is_amended_after_replies(manifests)):
        return False
    if rules.stores_replacements_as_registered:
        first, last = (
            {endpoint.id: endpoint.model for endpoint in frozen_protocol(manifests[number]).endpoints}
            for number in (registration_number(manifests), -1)
        )
        counted = {*first, *frames["estimates"].query("tier != 'amended'")["endpoint"]}
        return any(first.get(id_) != model for id_, model in last.items() if id_ in counted)
    if rules.sets_amended_apart:
        return False
    columns = ["contrast", "estimate", "low", "high", "verdict"]
    amended, registered = (
        frame.loc[frame["tier"] == "confirmatory", columns].reset_index(drop=True)
        for frame in (frames["estimates"], frames["registered_estimates"])
    )
    return not amended.equals(registered)
