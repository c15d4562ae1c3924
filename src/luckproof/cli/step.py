"""`luckproof step`: what the workflow's rules call."""

import argparse
import asyncio
import json
from pathlib import Path

from luckproof.cli import Command
from luckproof.pipeline.experiment import PILOT
from luckproof.pipeline.jobs import Job
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.stop_request import Signals
from luckproof.protocol.settings import load_settings

_STEPS = ("freeze", "stamp", "fixed", "calls", "tables", "fit", "report", "result", "power", "publish")


def add_arguments(parser: Command) -> None:
    parser.add_argument("step", choices=_STEPS)
    parser.add_argument("--folder", type=Path, default=Path(), help="the run's folder")
    parser.add_argument("--config", type=json.loads, default={}, help="Snakemake's --config, as JSON")
    parser.add_argument("--name", default="", help="the stage or table")
    parser.add_argument("--endpoint", default="")
    parser.add_argument("--shard", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)


def run(arguments: argparse.Namespace) -> int:
    """Runs one step. Each is a process of its own, so it imports only what it needs."""
    root, folder, step = Path(), arguments.folder, arguments.step
    settings = load_settings(root, arguments.config)
    if step in ("freeze", "stamp"):
        from luckproof.pipeline.freeze import freeze, stamp

        if step == "freeze":
            freeze(root, PILOT if folder.name.startswith(PILOT) else folder.name, settings)
        else:
            stamp(root, open_run(folder), settings)
    elif step == "calls":
        from luckproof.pipeline.worker import make_calls

        job = Job(arguments.name, arguments.endpoint, arguments.shard, arguments.threads)
        asyncio.run(make_calls(root, open_run(folder), job, settings, Signals()))
    elif step == "power":
        from luckproof.tasks.planning.power import run_power

        run_power(root, settings)
    elif step == "publish":
        from luckproof.tasks.publishing.publish import publish

        publish(root, settings)
    else:
        from luckproof.pipeline import results

        if step == "fixed":
            results.write_fixed_table(open_run(folder), arguments.name)
        elif step == "tables":
            results.write_tables(open_run(folder), settings)
        elif step == "fit":
            results.write_estimates(open_run(folder))
        elif step == "report":
            results.write_page(open_run(folder), settings.pdf)
        else:
            print(*results.closing_lines(open_run(folder)), sep="\n")
    return 0
