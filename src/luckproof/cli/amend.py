"""`luckproof amend [NAME]`: record a change to a frozen study."""

import argparse
from pathlib import Path

from luckproof.cli import Command, chosen_protocol
from luckproof.errors import InputError
from luckproof.protocol.settings import load_settings


def add_arguments(parser: Command) -> None:
    parser.value("--reason", "TEXT", "why; the report shows it", required=True)
    parser.protocol(default="the frozen protocol, if there is only one")
    parser.repeatable("--withdraw", "ID", "close this endpoint's remaining calls for good; may be repeated")
    parser.repeatable(
        "--give-up",
        "ID",
        "close this endpoint's calls that have used up their retries, as missing; may be repeated",
    )
    parser.path(
        "--record", "DIR", "the folder of a pilot or an audit, which can be amended only with --give-up"
    )
    parser.value(
        "--close",
        "N",
        "end the run for good at the worlds that are complete, in their seeded order; with N, at least "
        "the first N worlds are kept and finished",
        nargs="?",
        const=0,
        type=_count,
    )
    parser.flag("--dry-run", "say what it would do, and record nothing")
    parser.flag("--upgrade", "also take this release's parser and estimator")


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no number of worlds. A protocol's name goes first.")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    if arguments.record:
        _amend_unregistered(arguments)
    else:
        _amend_registered(arguments)
    if arguments.dry_run:
        print("Nothing was recorded. Without --dry-run, this amendment would be.")
    return 0


def _amend_unregistered(arguments: argparse.Namespace) -> None:
    from luckproof.pipeline.amending.amend import give_up_unregistered

    if not arguments.give_up or arguments.withdraw or arguments.upgrade or arguments.close is not None:
        raise InputError(
            "--record goes with --give-up alone.", way_out="For any other change, start a new run."
        )
    give_up_unregistered(arguments.record, arguments.reason, arguments.give_up, print, arguments.dry_run)
    if not arguments.dry_run:
        print("That is recorded. Go on with the command that stopped.")


def _amend_registered(arguments: argparse.Namespace) -> None:
    from luckproof.pipeline.amending.amend import amend
    from luckproof.records.registration.gate import chain_of, describe
    from luckproof.records.registration.proofs import evidence_of

    root, chosen = Path(), chosen_protocol(arguments)
    frozen = sorted(path.parts[-4] for path in root.glob("records/*/confirmatory/registration/manifest.json"))
    if frozen and not chosen:
        # An amendment cannot be taken back, so which study it is for is never guessed.
        if len(frozen) > 1:
            cause = f"Several protocols are frozen here ({', '.join(frozen)})."
            raise InputError(cause, way_out="Name one with --protocol.")
        chosen = {"protocol": frozen[0]}
    settings = load_settings(root, chosen)
    amended = amend(
        root,
        arguments.reason,
        arguments.withdraw,
        settings,
        arguments.upgrade,
        arguments.give_up,
        say=print,
        dry_run=arguments.dry_run,
        close=arguments.close,
    )
    if arguments.dry_run:
        return
    manifest, chain = amended.manifests[-1], chain_of(amended.policy)
    fields = manifest.fields
    print(
        f"Amendment {len(amended.manifests) - 1} is recorded in {manifest.folder}, after "
        f"{fields['replies_seen']:,} replies.\n"
        f"Changed files: {', '.join(fields['changed']) or 'none'}. "
        f"Withdrawn: {', '.join(fields['withdrawn']) or 'none'}. "
        f"Calls given up: {len(amended.given_up) or 'none'}.\n"
        f"It is {describe(evidence_of(manifest.path, chain), chain)}.\n"
        f"Go on with: luckproof run {settings.protocol}"
    )
