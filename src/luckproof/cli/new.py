"""`luckproof new NAME --from OLD`: copy a protocol, or start a replication of a record."""

import argparse
import re
from pathlib import Path

from luckproof.cli import Command, protocol_name, user_path
from luckproof.protocol.protocols import protocol_path
from luckproof.protocol.shipped import shipped_folder, shipped_protocols
from luckproof.protocol.text import one_line
from luckproof.protocol.validation import NAME_PATTERN
from luckproof.tasks.planning.scaffold import OwnPanel, copy_protocol, panel_faults, panel_notes


def add_arguments(parser: Command) -> None:
    wanted = parser.add_mutually_exclusive_group(required=True)
    wanted.add_argument(
        "name", nargs="?", type=protocol_name, metavar="NAME", help="the copy is protocol/NAME.yaml"
    )
    wanted.add_argument("--list", action="store_true", help="list the protocols that come with luckproof")
    parser.value(
        "--from",
        "OLD",
        "the protocol to copy (default %(default)s), or a record to replicate: a folder, bundle or zip",
        dest="old",
        default="lessons-from-luck-2",
    )
    parser.repeatable(
        "--model", None, "a model for the copy's panel, as LiteLLM names it; repeat it for more"
    )
    parser.value("--api-base", "URL", "the address of your own server for those models")


def run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        protocols = shipped_protocols()
        for name, line in protocols.items():
            print(name.ljust(max(map(len, protocols))), line, sep="  ")
        return 0
    root, old, notes = Path(), protocol_name(arguments.old), list[str]()
    panel = OwnPanel(arguments.model, arguments.api_base)
    if _names_a_record(old):
        from luckproof.tasks.planning.replication import start_replication

        written, notes = start_replication(root, arguments.name, user_path(arguments.old), panel)
    else:
        written = copy_protocol(root, arguments.name, old, panel)
    if panel.models:
        notes += panel_notes(root, arguments.name)
    print("Wrote", *map(one_line, written), sep="\n  ")
    for note in notes:
        print(one_line(note))
    if panel.models and (faults := panel_faults(root, arguments.name)):
        print(*map(one_line, faults), f"Mend that, then: luckproof check {arguments.name}", sep="\n")
    elif panel.models:
        print(f"To see its calls and cost: luckproof check {arguments.name}")
        print(f"To register and run it:    luckproof run {arguments.name}")
    else:
        print(f"Edit `endpoints` in protocol/{arguments.name}.yaml, then: luckproof check {arguments.name}")
    return 0


def _names_a_record(old: str) -> bool:
    """Whether --from names a record. A plain name is a protocol's, unless only a folder has it."""
    if re.match(NAME_PATTERN, old):
        is_protocol = any((home / protocol_path(old)).exists() for home in (Path(), shipped_folder()))
        return not is_protocol and Path(old).is_dir()
    return "/" in old or old.endswith(".zip") or user_path(old).exists()
