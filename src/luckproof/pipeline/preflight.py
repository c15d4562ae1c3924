"""What is said and checked before a target's first step, whichever runner calls the steps."""

import sys
from pathlib import Path

from luckproof.endpoints.batch.offers import check_choice
from luckproof.endpoints.prices import price_of
from luckproof.errors import InputError, Problem
from luckproof.pipeline.checks.panel import check_access, misnamed_endpoints
from luckproof.pipeline.experiment import CONFIRMATORY, PILOT, REHEARSAL, Experiment, working_experiment
from luckproof.pipeline.freeze import is_current, refuse_if_changed
from luckproof.pipeline.runs.run import Run, open_run, run_folder
from luckproof.pipeline.runs.status import still_calling
from luckproof.pipeline.spending import keep_budget, require_prices, require_within_default, with_kept_prices
from luckproof.pipeline.stop_request import StopRequest
from luckproof.protocol.protocols import Endpoint, Protocol, refuse_retired
from luckproof.protocol.settings import Settings
from luckproof.protocol.text import one_line
from luckproof.records.progress_notes import noted_journals, require_whole
from luckproof.records.registration.manifest import is_frozen


def announce(protocol: Protocol, choosing: str) -> None:
    """A target's first lines. `choosing` is how the runner in use is told a protocol's name."""
    lines = [
        f"Protocol: {protocol.name}, “{protocol.title}”",
        f"Models: {', '.join(map(_model, protocol.endpoints))}",
    ]
    if protocol.name == "first-run":  # What runs when nobody has chosen.
        lines.append(
            f"For another protocol: {choosing}. For your own models: luckproof new NAME --model MODEL"
        )
    print(*map(one_line, lines), sep="\n", file=sys.stderr, flush=True)


def announce_rehearsal() -> None:
    print("A rehearsal calls no model: simulated agents stand in for them.", file=sys.stderr, flush=True)


def _model(endpoint: Endpoint) -> str:
    name = f"{endpoint.id} (simulated)" if endpoint.kind == "simulated" else endpoint.model
    return f"{name} on {endpoint.worlds} worlds" if endpoint.worlds else name


def experiment_or_ways_on(root: Path, name: str, mode: str = CONFIRMATORY) -> Experiment:
    """The working experiment. An edit that breaks a frozen study is also told as a change to that study."""
    try:
        return working_experiment(root, name, mode)
    except InputError as error:
        if is_frozen(folder := root / "records" / name / CONFIRMATORY):
            try:
                refuse_if_changed(root, open_run(folder))
            except InputError as changed:
                raise InputError.of([*error.problems, Problem(""), *changed.problems]) from None
        raise


def run_to_resume(root: Path, experiment: Experiment, mode: str, settings: Settings) -> Run | None:
    """The frozen run, if any, after notes on odd settings. It changes nothing, so a dry run may ask."""
    if mode != PILOT:
        experiment.require_plan()
    notes = misnamed_endpoints(experiment, settings)
    if mode != REHEARSAL:
        notes += check_choice(experiment.protocol.endpoints, settings)
    for note in notes:
        print(note, file=sys.stderr)
    folder = run_folder(root, experiment, mode)
    if not (is_current(folder, experiment) if mode == REHEARSAL else is_frozen(folder)):
        refuse_retired(experiment.protocol.document)
        return None
    run = open_run(folder)
    refuse_if_changed(root, run)
    return run


def require_ready(folder: Path, experiment: Experiment, settings: Settings, resumed: bool) -> None:
    """Checks that no journal has lost replies and that no needed key is missing. Keeps the budget."""
    StopRequest(folder).clear()
    if resumed:
        for journal in noted_journals(folder):
            require_whole(journal)
    if any(endpoint.kind != "simulated" for endpoint in experiment.protocol.endpoints):
        check_access(experiment, settings, still_calling(folder, experiment))
    keep_budget(folder, settings)


def require_affordable(root: Path, folder: Path, experiment: Experiment, settings: Settings) -> None:
    """Checks before any call, even a trial call, that each has a price and a dear run has a budget."""
    calling = still_calling(folder, experiment) if experiment.hosted else []
    if hosted := [endpoint for endpoint in experiment.hosted if endpoint.id in calling]:
        settings = with_kept_prices(folder, experiment, settings)
        require_prices(folder, experiment, settings, hosted)
        if any(price_of(endpoint, settings) for endpoint in hosted):
            require_within_default(root, folder, experiment, settings)
