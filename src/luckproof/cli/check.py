"""`luckproof check [NAME]`: whether a protocol is valid, and what its run will cost."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from luckproof.cli import Command, chosen_protocol
from luckproof.endpoints.batch.offers import check_choice
from luckproof.pipeline.checks import cost_notes
from luckproof.pipeline.checks.panel import check_access, check_params, misnamed_endpoints, require_faultless
from luckproof.pipeline.checks.planned_cells import require_playable
from luckproof.pipeline.checks.warnings import protocol_notes
from luckproof.pipeline.describing.progress_screen import print_table
from luckproof.pipeline.experiment import CONFIRMATORY, Experiment, working_experiment
from luckproof.pipeline.forecast import Forecast, dollars, forecast, total
from luckproof.pipeline.freeze import changed_since_freezing, refuse_if_changed
from luckproof.pipeline.runs.other_runs import runs_known, study_of
from luckproof.pipeline.runs.run import open_run, run_folder
from luckproof.pipeline.runs.status import duration, still_calling
from luckproof.pipeline.spending import budget_notes
from luckproof.protocol.protocols import refuse_retired
from luckproof.protocol.settings import Settings, load_settings
from luckproof.records.registration.manifest import is_frozen
from luckproof.report.numbers import counted
from luckproof.report.other_runs import foreknowledge
from luckproof.tasks.planning.stakes import stake_notes


def add_arguments(parser: Command) -> None:
    parser.protocol()
    parser.flag("--live", "take today's prices, and try one small paid call per hosted endpoint")


def run(arguments: argparse.Namespace) -> int:
    root, settings = Path(), load_settings(Path(), chosen_protocol(arguments))
    experiment = working_experiment(root, settings.protocol)
    folder = run_folder(root, experiment, CONFIRMATORY)
    frozen = open_run(folder) if is_frozen(folder) else None
    if frozen and not changed_since_freezing(root, frozen):  # It goes on under its own methods.
        methods = frozen.manifests[-1].fields["methods"]
        experiment = working_experiment(root, settings.protocol, methods=methods)

    check_params(experiment)
    if not frozen:
        refuse_retired(experiment.protocol.document)
        require_playable(experiment)
        require_faultless(experiment)
    check_choice(experiment.protocol.endpoints, settings)

    _print_forecast(root, folder, experiment, settings, arguments.live)
    if not frozen and experiment.has_plan:
        for note in stake_notes(root, experiment):
            print(note)
        for line in foreknowledge(runs_known(folder), study_of(experiment)):
            print(f"Note: the report will warn: {line}")
    sys.stdout.flush()  # The notes come before any error below.

    if frozen:
        refuse_if_changed(root, frozen)
    experiment.require_plan()
    check_access(experiment, settings, still_calling(folder, experiment))
    files = counted(len(experiment.materials.used) - 1, "file")
    print(f"protocol/{settings.protocol}.yaml and its {files} are valid.")
    if not arguments.live:
        return 0
    from luckproof.pipeline.checks.trial_calls import try_endpoints

    results = try_endpoints(experiment, settings)
    print(*(line for _, line in results), sep="\n")
    return 0 if all(answered for answered, _ in results) else 1


def _print_forecast(root: Path, folder: Path, experiment: Experiment, settings: Settings, live: bool) -> None:
    today = {}
    if live:
        from luckproof.pipeline.checks.trial_calls import todays_prices

        today = todays_prices(experiment, settings)
    listed = {name: vars(price) for name, price in today.items() if price}
    current = replace(settings, prices={**listed, **settings.prices})
    forecasts = forecast(root, experiment, current)
    for warning in cost_notes.missing_prices(forecasts):
        print(warning)
    _print_table(forecasts)
    notes = [
        *misnamed_endpoints(experiment, settings),
        *protocol_notes(experiment),
        *cost_notes.waiting_notes(experiment, forecasts),
        *cost_notes.guess_notes(root, forecasts, current),
        *cost_notes.price_notes(forecasts, settings, today),
        *cost_notes.cheapest_way(forecasts, current),
        *check_choice(experiment.protocol.endpoints, current),
        *cost_notes.batch_notes(experiment, current),
        *budget_notes(root, folder, experiment, current),
    ]
    print("", *notes, sep="\n")


def _print_table(forecasts: list[Forecast]) -> None:
    headings = ["endpoint", "basis", "calls", "tokens in", "tokens out", "time", "cost"]
    rows = [[one.endpoint.id, _basis(one), *_figures([one])] for one in forecasts]
    totals = ["total", "", *_figures(forecasts)]
    if any(one.batched != one.live for one in forecasts):
        headings.append("cost in batches")
        for row, one in zip(rows, forecasts, strict=True):
            row.append(dollars([one.batched]) if one.batched != one.live else "-")
        totals.append(dollars([one.batched for one in forecasts]))
    print_table(headings, [*rows, totals], text_columns=2)


def _basis(one: Forecast) -> str:
    if one.endpoint.kind == "simulated":
        return "simulated"
    return "pilot" if one.from_pilot else "guess"


def _figures(forecasts: list[Forecast]) -> list[str]:
    seconds = [one.seconds for one in forecasts if one.seconds is not None]
    output = total(one.output_tokens for one in forecasts)
    return [
        f"{sum(one.calls for one in forecasts):,}",
        _tokens(sum(one.input_tokens for one in forecasts)),
        " to ".join(dict.fromkeys(map(_tokens, (output.low, output.high)))),
        duration(max(seconds)) if len(seconds) == len(forecasts) else "unknown",
        dollars([one.live for one in forecasts]),
    ]


def _tokens(count: float) -> str:
    return f"{count / 1e6:,.1f}M" if count >= 1e6 else f"{count:,.0f}"
