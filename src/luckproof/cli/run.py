"""`luckproof run [NAME]`: what a Snakemake target does, in one process."""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from luckproof.cli import Command, chosen_protocol
from luckproof.errors import InputError
from luckproof.protocol.settings import load_settings
from luckproof.protocol.yaml_text import parse_yaml

TARGETS = ("confirmatory", "pilot", "rehearsal", "freeze", "power", "publish")


def add_arguments(parser: Command) -> None:
    parser.protocol()
    parser.add_argument("--target", choices=TARGETS, default=TARGETS[0], help="default: confirmatory")
    meaning = "in place of a key of workflow/config.yaml, such as budget_usd=20"
    parser.value("--config", "KEY=VALUE", meaning, action="extend", nargs="+", type=_setting, default=[])


def run(arguments: argparse.Namespace) -> int:
    run_target(arguments)
    return 0


def run_target(arguments: argparse.Namespace) -> Path | None:
    """Runs the chosen target. Returns the folder of its tables, if it makes any."""
    root = Path()
    config = {key: parse_yaml(value, f"--config {key}").data for key, value in arguments.config}
    settings = load_settings(root, config | chosen_protocol(arguments))
    settings = replace(settings, command=tuple(arguments.words))
    if arguments.target == "power":
        from luckproof.tasks.planning.power import run_power

        _announce(root, settings.protocol)
        run_power(root, settings)
        return None
    if arguments.target == "publish":
        from luckproof.tasks.publishing.publish import BUNDLE, publish

        _announce(root, settings.protocol)
        publish(root, settings)
        return root / "records" / settings.protocol / BUNDLE

    from luckproof.pipeline.results import closing_lines
    from luckproof.pipeline.runner import finish, registered_run
    from luckproof.pipeline.stop_request import turn_at

    if arguments.target == "freeze":
        frozen = registered_run(root, "confirmatory", settings, stamp_only=True)
        print(f"The registration is in {frozen.manifests[0].folder}.")
        return None
    registered = registered_run(root, arguments.target, settings)
    with turn_at(registered.folder):
        finish(root, registered, settings)
        print("\n".join(closing_lines(registered)))
    return registered.folder


def _announce(root: Path, name: str) -> None:
    """Prints the protocol and its models, as a run does, for a target that starts no run."""
    from luckproof.pipeline.experiment import working_experiment
    from luckproof.pipeline.preflight import announce

    with suppress(InputError):  # The target itself says what is wrong, if it needs the working files.
        announce(working_experiment(root, name).protocol, "luckproof run NAME")


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not KEY=VALUE. A protocol's name goes before --config."
        )
    return key, value
