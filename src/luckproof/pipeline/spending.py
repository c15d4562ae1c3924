"""What the user agreed to spend on a run, whether that is enough, and how to agree to more.

`endpoints/budget.py` holds the calls to it.
"""

import json
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from luckproof.endpoints.budget import Budget
from luckproof.endpoints.prices import Price, price_of
from luckproof.errors import InputError, Place, Problem, WayOut
from luckproof.pipeline.experiment import CONFIRMATORY, PILOT, REHEARSAL, Experiment
from luckproof.pipeline.forecast import dollars, open_cost
from luckproof.pipeline.runs.run import Run
from luckproof.pipeline.runs.status import noted_tally
from luckproof.protocol.addresses import is_free
from luckproof.protocol.calls import Json, Request
from luckproof.protocol.files import write_atomically
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import CONFIG_FILE, UNLIMITED, Settings
from luckproof.records.journal import Journal
from luckproof.records.run_journals import journal_paths
from luckproof.records.stored import read_stored

DEFAULT_BUDGET_USD = 5
_HEADROOM = 1.2
"""The factor by which a budget that we propose exceeds the cost, for what the last calls reserve."""
_AGREEMENT_FILE = "work/agreed.json"
_GATEWAYS = "work/gateways"
"""The folder with an empty file for each endpoint whose replies have shown a paid model behind it."""
_BUDGET_WORDS = re.compile(r"(\bbudget_usd=|--budget[= ])[^\s']+")


@dataclass(frozen=True)
class _Agreement:
    """What a run may spend, as it is kept in the run's folder."""

    budget_usd: float | None
    """The budget in dollars, or None until the user names one."""
    in_file: float | None
    """What the settings file said at the time. Only a change there replaces the run's budget."""
    prices: dict[str, Json]
    """The prices that the user has given, by endpoint."""

    @property
    def cap(self) -> float:
        return DEFAULT_BUDGET_USD if self.budget_usd is None else self.budget_usd

    @property
    def sentence(self) -> str:
        if self.cap == math.inf:
            return "The budget is unlimited."
        return f"The budget is ${self.cap:g}{', by default' if self.budget_usd is None else ''}."


def cap_of(folder: Path, settings: Settings) -> float:
    """The most that the run may spend, in dollars. It is infinite where there is no limit."""
    return _agreement(folder, settings).cap


def keep_budget(folder: Path, settings: Settings) -> None:
    """Stores the budget. From now on, a command that names none has this one."""
    if folder.name != REHEARSAL and (agreement := _agreement(folder, settings)) != _kept(folder):
        write_atomically(folder / _AGREEMENT_FILE, json.dumps({"format": 1, **asdict(agreement)}))


def with_kept_prices(folder: Path, experiment: Experiment, settings: Settings) -> Settings:
    """Adds the prices given earlier, or a command that leaves one out would spend past the budget unseen."""
    kept = _agreement(folder, settings).prices
    lacking = (e.id for e in experiment.protocol.endpoints if e.id in kept and not price_of(e, settings))
    return replace(settings, prices={**settings.prices, **{name: kept[name] for name in lacking}})


def budget_sentence(folder: Path) -> str:
    """The budget that the run last had. It is empty where only an older release has worked on the run."""
    return kept.sentence if (kept := _kept(folder)) else ""


def open_budget(run: Run, journals: Sequence[Journal], settings: Settings) -> Budget | None:
    endpoints = {endpoint.id: endpoint for endpoint in run.experiment.protocol.endpoints}

    @cache
    def price(name: str) -> Price | None:
        # An amendment may have dropped an endpoint whose every attempt failed.
        return price_of(endpoints[name], settings) if name in endpoints else None

    keep_budget(run.folder, settings)
    agreement = _agreement(run.folder, settings)
    if run.mode == REHEARSAL or agreement.cap == math.inf:
        return None
    return Budget(run.folder, journals, agreement.cap, price, is_default=agreement.budget_usd is None)


def require_prices(
    folder: Path, experiment: Experiment, settings: Settings, calling: Sequence[Endpoint]
) -> None:
    if cap_of(folder, settings) == math.inf:
        return
    unpriced = [endpoint for endpoint in experiment.hosted if price_of(endpoint, settings) is None]
    # Whoever types a budget for their own servers alone expects a bill, as from a gateway on this machine.
    expects_a_bill = settings.budget_usd is not None and unpriced == experiment.hosted
    are_own_free = not expects_a_bill or noted_tally(folder).cost_usd > 0  # They report what they bill.
    gateways = [endpoint for endpoint in calling if (folder / _GATEWAYS / endpoint.id).exists()]
    problems = [
        Problem(
            f"missing. The price of {endpoint.model} is unknown, so no budget can hold."
            + (" Its replies show a gateway to a paid model." if endpoint in gateways else ""),
            Place(CONFIG_FILE, None, ("prices", endpoint.id)),
            WayOut.ADD_PRICE,
            endpoint.id,
        )
        for endpoint in calling
        if endpoint in unpriced and (endpoint in gateways or not (are_own_free and is_free(endpoint)))
    ]
    if problems:
        command = _command(folder, experiment, settings, UNLIMITED)
        raise InputError.of([*problems, Problem(f"Or spend without a limit: {command}")])


def require_agreed(run: Run, settings: Settings, endpoint: Endpoint, request: Request) -> None:
    """Stops a run after a cost that no budget counts, at a gateway or in the user's code, unless agreed."""
    folder, experiment = run.folder, run.experiment
    if not request.function:
        if not (mark := folder / _GATEWAYS / endpoint.id).exists():
            write_atomically(mark, "")
        require_prices(folder, experiment, settings, [endpoint])
    elif _agreement(folder, settings).budget_usd is None:
        design, panel = experiment.design, experiment.protocol.endpoints
        calls = sum(s.calls(e, design.worlds_of(e)) for s in design.stages if s.has_function for e in panel)
        # For one's own servers alone, a number would call for a price.
        has_price = not experiment.hosted or any(price_of(one, settings) for one in experiment.hosted)
        command = _command(folder, experiment, settings, str(DEFAULT_BUDGET_USD) if has_price else UNLIMITED)
        raise InputError(
            f"{request.function} can reach a provider and reports no cost, so no budget limits what it "
            f"spends. Your code will be called up to {calls:,} times in all.",
            way_out="Have it return `cost_usd` beside `text` (0 if it is free). Or agree to those calls, "
            f"whatever they cost, by naming a budget for the rest:\n  {command}",
        )


def require_within_default(root: Path, folder: Path, experiment: Experiment, settings: Settings) -> None:
    """Refuses a run with no budget that may cost more than the default, and so be stopped half way.

    One that has begun is left to its cap, so that batches which are paid for still get collected.
    """
    if _agreement(folder, settings).budget_usd is not None or journal_paths(folder):
        return
    cost, _ = open_cost(root, experiment, settings, folder)
    if cost.high > DEFAULT_BUDGET_USD:
        raise InputError(
            f"This run will likely cost {dollars([cost])}, and without a budget a run may spend "
            f"${DEFAULT_BUDGET_USD}. No call was made.",
            way_out=f"To agree to more:\n  {_command(folder, experiment, settings, _fitting(cost.high))}",
        )


def budget_notes(root: Path, folder: Path, experiment: Experiment, settings: Settings) -> list[str]:
    """What `check` says of the budget, where the run has anything left to pay for."""
    settings = with_kept_prices(folder, experiment, settings)
    agreement = _agreement(folder, settings)
    cost, unpriced = open_cost(root, experiment, settings, folder)
    notes = [agreement.sentence] if cost.high else []
    needed_usd = cost.high + noted_tally(folder).cost_usd
    if cost.high and needed_usd > agreement.cap:
        command = _command(folder, experiment, settings, _fitting(needed_usd))
        notes.append(f"The run may need more than that. To agree to more: {command}")
    try:
        require_prices(folder, experiment, settings, unpriced)
    except InputError as error:
        notes.append(str(error))
    return notes


def ways_on(root: Path, run: Run, settings: Settings, needed_usd: float) -> str:
    """What to do once a run's budget is used up. `needed_usd` would let one more call leave."""
    cost, _ = open_cost(root, run.experiment, settings, run.folder)
    # The forecast knows nothing of what a user's function reports.
    amount = _fitting(needed_usd + (cost.high or needed_usd))
    rest = f"The rest will likely cost {dollars([cost])}. " if cost.high else ""
    text = f"{rest}To go on:\n  {_command(run.folder, run.experiment, settings, amount)}"
    if run.mode == CONFIRMATORY:  # No other run can be closed.
        text += "\nOr end the run at the worlds that are complete:\n"
        text += f"  luckproof amend {run.name} --reason TEXT --close"
    return text


def _agreement(folder: Path, settings: Settings) -> _Agreement:
    kept, in_file = _kept(folder) or _Agreement(None, None, {}), settings.budget_usd_in_file
    newest_first = (settings.budget_usd, in_file if in_file != kept.in_file else None, kept.budget_usd)
    budget_usd = next((usd for usd in newest_first if usd is not None), None)
    return _Agreement(budget_usd, in_file, {**kept.prices, **settings.prices})


def _kept(folder: Path) -> _Agreement | None:
    path = folder / _AGREEMENT_FILE
    if not path.exists():
        return None
    return read_stored(path, _Agreement, str(path), way_out="Delete it, and give the run's budget again.")


def _fitting(usd: float) -> str:
    """A budget to propose for this cost: with headroom, and rounded up to two digits."""
    step = 10 ** (math.floor(math.log10(usd * _HEADROOM)) - 1)
    return f"{math.ceil(usd * _HEADROOM / step) * step:.10g}"


def _command(folder: Path, experiment: Experiment, settings: Settings, budget: str) -> str:
    """The user's own command, with this budget in it."""
    words = settings.command
    if words[:1] not in (("run",), ("audit",)):
        target = PILOT if folder.name.startswith(PILOT) else CONFIRMATORY
        given = {"protocol": experiment.protocol.name, **settings.given, "budget_usd": budget}
        pairs = (f"{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in given.items())
        return shlex.join(["snakemake", "--cores", "8", target, "--config", *pairs])
    command, had_one = _BUDGET_WORDS.subn(rf"\g<1>{budget}", shlex.join(["luckproof", *words]))
    if had_one:
        return command
    option = "--budget " if words[0] == "audit" else "--config budget_usd="
    return f"{command} {option}{budget}"
