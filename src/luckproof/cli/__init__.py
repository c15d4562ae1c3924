"""The `luckproof` command. Exit 0 is success, 1 a negative finding or an unfinished run, 2 bad input."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from luckproof.errors import LuckproofError
from luckproof.protocol.garbage import collect_seldom

COMMANDS = {
    "analyse": "compare results that were collected elsewhere, with paired intervals",
    "audit": "test whether your own lesson instruction or memory code learns from bad luck",
    "repeats": "count how often an agent repeats a failed tool call, in your own transcripts",
    "init": "lay out a study folder",
    "new": "copy a protocol, or the one in a record, under a new name",
    "check": "validate a protocol, and show its calls, cost and duration",
    "preview": "print a design's cells, and the exact messages of any of them, with no call",
    "run": "run a study, a pilot or a rehearsal in one process, or go on with it",
    "status": "show how far a run is",
    "readings": "show replies side by side, their prompts, and why answers are missing",
    "batches": "cancel a run's batches at their provider, and keep what is finished",
    "amend": "record a change to a frozen study",
    "label": "check a judge against labels, and correct the result for its errors",
    "verify": "check a run's folder or bundle",
    "report": "verify a record, and draw its report afresh",
    "reanalyse": "analyse a record with another plan, new measures or the newest parser",
    "compare": "set two records side by side, with intervals for the differences",
    "deposit": "upload a registration or bundle to Zenodo",
    "step": "one step of the workflow (Snakemake calls this; not for scripts)",
}


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def protocol_name(text: str) -> str:
    """A protocol's name, also from the path `protocol/NAME.yaml` to which a shell completes it."""
    return text.removeprefix("protocol/").removesuffix(".yaml")


class Command(argparse.ArgumentParser):
    """A command's parser, with the kinds of argument that several commands have."""

    def flag(self, name: str, meaning: str) -> None:
        self.add_argument(name, action="store_true", help=meaning)

    def value(self, name: str, metavar: str | None, meaning: str, **more: Any) -> None:
        self.add_argument(name, metavar=metavar, help=meaning, **more)

    def path(self, name: str, metavar: str, meaning: str, **more: Any) -> None:
        self.value(name, metavar, meaning, type=user_path, **more)

    def repeatable(self, name: str, metavar: str | None, meaning: str, **more: Any) -> None:
        self.value(name, metavar, meaning, action="append", default=[], **more)

    def record(self) -> None:
        self.path("record", "RECORD", "a run's folder, a bundle or its zip")

    def protocol(self, default: str = "the protocol in workflow/config.yaml") -> None:
        """Adds the argument for a protocol's name, which `chosen_protocol` reads."""
        either = self.add_mutually_exclusive_group()
        either.add_argument("name", nargs="?", type=protocol_name, metavar="NAME", help=f"default: {default}")
        either.add_argument("--protocol", type=protocol_name, metavar="NAME", help="the same, as a flag")

    def reference(self, text: str) -> None:
        """Ends the help with this text, laid out as it is."""
        self.epilog, self.formatter_class = text, argparse.RawDescriptionHelpFormatter


def chosen_protocol(arguments: argparse.Namespace) -> dict[str, str]:
    """The setting `protocol`, if the command line names one."""
    name = arguments.name or arguments.protocol
    return {"protocol": name} if name else {}


def discard_output() -> None:
    """Discards further output once `| head` has read enough, or Python would try the pipe at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def parser_for(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = Command(
        prog="luckproof",
        description="Pre-registered experiments on language models, with records that anyone can verify.",
        epilog="Large studies run through Snakemake: snakemake --cores 8 confirmatory --config protocol=NAME",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        # No shortened flags: one could mean --publish by accident, and a new flag could break a script.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported, which keeps --help quick.
        if name in words[:1]:
            add_command(command, name)
            command.set_defaults(words=words)
    return parser


def add_command(parser: Command, name: str) -> None:
    module = importlib.import_module(f"luckproof.cli.{name}")
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)


def _is_absent_example(word: str) -> bool:
    from luckproof.protocol.shipped import shipped_folder

    is_shipped = word.startswith("examples/") and os.path.isfile(shipped_folder() / word)  # noqa: PTH113
    return is_shipped and not Path(word).exists()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:  # The process is ours.
        collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An accent must not crash an ASCII terminal.
    if words == ["--version"]:
        from importlib.metadata import version

        print("luckproof", version("luckproof"))
        return 0
    parser = parser_for(words)
    if not words:
        parser.print_help(sys.stderr)
        return 2
    arguments = parser.parse_args(words)
    try:
        code = int(arguments.run(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        discard_output()
        return 1
    except LuckproofError as error:
        # It may quote a stranger's record, which must not drive the terminal.
        print("".join(c if c.isprintable() or c == "\n" else " " for c in str(error)), file=sys.stderr)
        if example := next(filter(_is_absent_example, words), None):
            print(f"{example} comes with a study folder: luckproof init study && cd study", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        print(f"{error}. Nothing recorded is lost: mend that and run the same command.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 1
