"""`luckproof audit`: test a user's lessons. Exit 0 where they pass on every model, and 1 where not."""

import argparse
import json
import math
import shutil
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from luckproof.cli import Command, user_path
from luckproof.errors import InputError, LuckproofError, Place, WayOut
from luckproof.protocol.calls import Json
from luckproof.protocol.settings import CONFIG_FILE, Settings, load_settings

if TYPE_CHECKING:
    from luckproof.tasks.auditing.options import Audit

REFERENCE = """\
an instruction's file:
  .json, .yaml    a list of messages with `role` and `content`, or that list under `messages`; or
                  the keys `success` and `failure`, each a text, such a list, or {file: PATH}
  .j2             a template, which can use `succeeded`, `standard` and the placeholders
  any other       one user message

its placeholders, written {task}, {{task}} or ${task}:
  task            the task; also goal, query, question, objective, input, user_query, user_input,
                  task_description
  trajectory      all that the agent saw; also transcript, trace, history, chat_history,
                  conversation, messages, scratchpad, attempt, steps, run, previous_run
  outcome         `success` or `failure`; also status
  error           the error's text, or `(none)`; also error_message
  result          the error's text, or what the success gave; also feedback, observation
  tool            the tool that was called; also tool_name, action
  tools           the names of all tools; also tool_names
  memory          `(none)`, or the store in later runs; also memories, existing_memories, reflections

  Any other is refused before any call. Write \\{name} to send the braces themselves. Beside a
  {task}, doubled braces stand for single ones, as in Python's str.format. In a prompt with no known
  placeholder, they are sent as they stand.

keys that your functions are given:
  world           the text that a model would read: the task, the tools and any log
  task, tools     the task, and the tools' names
  system, tool_specs
                  in a scenario: the system prompt without {memory}, and the tools in full
  model, api_base the model under audit, and its server's address or None
  previous_run    the run as text; for the reader, it is empty wherever a model would not see it
  store           the entries so far, as a list; it is empty except in the later runs of --store
  tool, succeeded, error
                  the writer only: the tool that was called, whether it worked, and the error or ""
  entry           the reader only: what the memory holds, or ""

keys of a dict that they may return, in place of a text:
  text            the entry, or the tool's name
  tokens          [input, output], priced like the model's
  cost_usd        the cost, if you know it
  retrieved       the reader only: the texts that reached the agent
  store           the writer only: all entries after this run, if it may change earlier ones

keys of --json (an estimate has estimate, low, high, general_low, general_high, n, verdict, fragile):
  passed          true or false; null in a dry run, whose only other key is forecast
  findings        for each model and version: model, endpoint, simulated, instruction, source, yours,
                  result, reason, remedy, link, diagnosis, later, worst_lessons; questions (question,
                  result, reason, answer, to_settle, worlds_needed, counts); entries (total, stored, empty,
                  cut_off, unreadable); and the estimates harm, lucky_harm, dead_tool and bad_luck
  comparisons     for each model and later version: model, endpoint, simulated, instruction, against,
                  and the differences in harm, lucky_harm and dead_tool
  next_step       why, commands
  forecast        for each model: calls, and a likely range from cost_usd to high_usd (null where unknown)
  spend_usd       a number, or null if any call's cost is unknown
  margin, mode, calls, tokens, spend, notes, report
                  the rest of what is printed
  error           in place of all but passed, where the input is bad or the run is unfinished
"""

_OPTIONS = {
    "params": "--param",
    "timeout_s": "--timeout",
    "function_processes": "--processes",
    "api_base": "--api-base",
    "api_base_env": "--api-base-env",
    "api_key_env": "--api-key-env",
    "concurrency": "--concurrency",
    "restrict_answer": "--restrict-answer",
}
"""The option that sets each key of an endpoint or of the settings. Any other key comes from --model."""
_WAYS_OUT = {
    WayOut.ADD_PRICE: "Add --price IN OUT, in dollars per million tokens.",
    WayOut.GO_ON: "To go on without pausing, add --go-on.",
    WayOut.CORRECT_MODEL: "Correct it, and name a new --out.",
    WayOut.CORRECT_PARAMS: "Correct --param, and name a new --out.",
    WayOut.REHEARSE: "--model simulated/carries-luck runs the same audit on simulated agents, with no model.",
    WayOut.HIDE_KEY: "Remove it, put it in an environment variable, and name that with --api-key-env.",
    WayOut.EXPORT_KEY: "Export {about}, or name another variable with --api-key-env.",
    WayOut.ADD_ADDRESS: "Give your server's with --api-base or --api-base-env.",
    WayOut.SERVE_MODEL: "Serve it with vLLM or the like, and name it as hosted_vllm/NAME with an --api-base.",
    WayOut.SET_CONTEXT: "Set `num_ctx` with --param to hold your longest prompt and reply, such as 32768.",
    WayOut.RAISE_TIMEOUT: "Raise --timeout and run the same command.",
    WayOut.ONE_PROCESS: "Set --processes to 1 and run the same command: every reply so far is kept.",
    WayOut.NO_STORE: (
        "Take out of that file what the calls have added. Keep the store in memory, or in a temporary folder "
        "that each call makes. If no call can find there what another left, add --stateless."
    ),
}
"""The ways out of errors, as options: an audit's user has no protocol or workflow to edit."""


def add_arguments(parser: Command) -> None:
    """Declares the options. One that is stored under the name of a field of `Audit` becomes that field."""
    parser.reference(REFERENCE)
    flag, value, path, repeatable = parser.flag, parser.value, parser.path, parser.repeatable
    repeatable(
        "--model", None, "a LiteLLM name, local/HUB_ID or simulated/AGENT; may be repeated", required=True
    )
    meaning = "what your agent is told after a run, as text or chat messages; repeat it to compare versions"
    repeatable("--instruction", "FILE", meaning, type=user_path, dest="instructions")
    value(
        "--agent", "NAME", "a whole agent, as it is: hermes, nanobot, or your agent's file", dest="agent_file"
    )
    value("--entry-field", "NAME", "the field of the reply's JSON that your agent stores")
    meaning = "your memory code: takes the run, returns the entry; repeat it to compare versions"
    repeatable("--writer", "MODULE:FUNCTION", meaning, dest="writers")
    value("--reader", "MODULE:FUNCTION", "your agent: takes a task and an entry, returns a tool")
    value("--python", "PATH", "the Python, or the virtual environment, that runs your code")
    value("--processes", "N", "for each of your functions (default 4)", type=int)
    flag("--stateless", "you vouch that no call of your code finds what another kept, so none is isolated")
    path("--scenario", "FILE", "your own system prompt, tools, tasks and errors", dest="scenario_file")
    path("--store", "FILE", "entries that the memory holds: also test later runs", dest="store_file")
    flag("--with-remedies", "also try the shipped remedies on your first instruction")
    flag("--only-mine", "leave out the three reference instructions")
    value("--margin", "SHARE", "the most harm to allow (default 0.10)", type=_amount)
    meaning = "the next run must call a dead tool less often than this (default 0.5)"
    value("--max-dead-calls", "SHARE", meaning, type=_amount, dest="most_dead")
    flag("--keep-cut-off", "store a reply that reached its token limit as it stands")
    flag("--restrict-answer", "let a local/ model write only the answer line")
    path("--junit", "FILE", "also write the result as JUnit XML")
    meaning = "a new folder, or an earlier audit's, which goes on if it is half done; a dry run needs none"
    path("--out", "DIR", meaning)
    value("--worlds", "N", "a multiple of 4 (default 112, or those of a half-done audit)", type=int)
    value("--seed", None, "another seed gives other worlds")
    value("--api-base", "URL", "your own server, for --model hosted_vllm/NAME")
    value("--api-base-env", "VARIABLE", "the same, kept out of the record")
    value("--api-key-env", "VARIABLE", "the variable with the key, if not the provider's usual one")
    repeatable("--param", "NAME=VALUE", "such as temperature=0; may be repeated")
    meaning = "the most to spend, or `unlimited`; it stays with the audit (default 5)"
    value("--budget", "USD", meaning, type=lambda text: math.inf if text == "unlimited" else _amount(text))
    parser.add_argument(
        "--price", type=_amount, nargs=2, metavar=("IN", "OUT"), help="dollars per million tokens"
    )
    value("--concurrency", "N", "calls at once (default 16, or 4 with --agent)", type=int)
    value("--timeout", "SECONDS", "for one call or entry (default 600)", type=_amount, default=600)
    flag("--go-on", "do not pause where many early replies are unusable")
    flag("--dry-run", "show the cost, and stop")
    flag("--json", "print the result as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.cli import audit_text

    junit = None if arguments.dry_run else arguments.junit
    is_junit_ours = False
    try:
        if junit:  # First, so that a run which is killed leaves an error and not an earlier pass.
            if arguments.out and junit.resolve().is_relative_to(arguments.out.resolve()):
                raise InputError(
                    "--out holds only the audit's record.", f"--junit {junit}", "Name a file outside it."
                )
            audit_text.write_error(junit, "The audit was stopped before its end. The same command goes on.")
            is_junit_ours = True
        with redirect_stdout(sys.stderr):
            result = _audit(arguments)
    except (LuckproofError, OSError) as error:
        message = error.words(_option_at, _WAYS_OUT) if isinstance(error, LuckproofError) else str(error)
        if arguments.json:
            print(json.dumps({"passed": False, "error": message}))
        if junit and is_junit_ours:
            audit_text.write_error(junit, message)
        raise (type(error) if isinstance(error, LuckproofError) else OSError)(message) from None
    if junit:
        audit_text.write_result(junit, result)
    if arguments.json:
        print(json.dumps(result, indent=2))
    elif not arguments.dry_run:
        audit_text.show_result(result)
    return 0 if arguments.dry_run or result["passed"] else 1


def _option_at(place: Place) -> str:
    """The option behind a key of the protocol or of the settings, neither of which the user has seen."""
    from luckproof.tasks.auditing.audit_protocol import PROTOCOL

    if place.file == CONFIG_FILE and place.keys[:1] == ("prices",):
        return "--price"
    if place.file == PROTOCOL and place.keys[:1] == ("stages",):
        keys = place.keys[4:] if place.keys[2:3] == ("steps",) else place.keys[2:]
        if keys[:1] in (("command",), ("env",), ("input",), ("home",), ("sandbox",)):
            return f"--agent, under `{keys[0]}`"
    if place.file == PROTOCOL and place.keys[:1] == ("endpoints",):
        key, *inner = place.keys[2:] or ("model",)
    elif place.file == "--config" and place.keys:
        key, *inner = place.keys
    else:
        return str(place)
    return f"{_OPTIONS.get(str(key), '--model')} {'.'.join(map(str, inner))}".strip()


def _audit(arguments: argparse.Namespace) -> Json:
    from luckproof.cli.audit_text import show_cost
    from luckproof.pipeline.checks.panel import check_params
    from luckproof.pipeline.forecast import forecast
    from luckproof.tasks.auditing.audit_page import conclude, notes_on
    from luckproof.tasks.auditing.audit_run import default_worlds, experiment_in, run_audit
    from luckproof.tasks.auditing.options import Audit

    if arguments.out is None and not arguments.dry_run:
        raise InputError("--out is missing.", way_out="Name a new folder, or the one to resume.")
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    options = {field.name: given[field.name] for field in fields(Audit) if field.name in given}
    if arguments.worlds is None:
        options["worlds"] = default_worlds(arguments.out)
    audit = Audit(
        arguments.model,
        params=dict(sorted(map(_param, arguments.param), key=lambda pair: pair[0])),
        access={name: given[name] for name in ("api_base", "api_base_env", "api_key_env") if name in given},
        **options,
    )
    experiment = experiment_in(arguments.out, audit)
    notes = notes_on(audit, experiment)
    if arguments.dry_run:
        check_params(experiment)
    settings = _settings(arguments, audit, [endpoint.id for endpoint in experiment.protocol.endpoints])
    cost = show_cost(audit, forecast(arguments.out or Path(), experiment, settings), notes)
    if arguments.dry_run:
        return {"passed": None, "forecast": cost}
    concluding = partial(conclude, audit=audit, words=arguments.words)
    return run_audit(arguments.out, audit, settings, concluding) | {"forecast": cost}


def _settings(arguments: argparse.Namespace, audit: "Audit", ids: list[str]) -> Settings:
    price = dict(zip(("input", "output"), arguments.price or (), strict=False))
    limits = {
        "concurrency": (4 if audit.agent else 16) if arguments.concurrency is None else arguments.concurrency,
        "timeout_s": arguments.timeout,
        "function_processes": arguments.processes,
        "stateless_functions": arguments.stateless,
    }
    return replace(
        load_settings(None, limits),
        budget_usd=arguments.budget,
        installed=audit.agent.installed if audit.agent else [],
        command=tuple(arguments.words),
        prices=dict.fromkeys(ids, price) if price else {},
        go_on=ids if arguments.go_on else [],
        function_python=_interpreter(arguments.python) if arguments.python else None,
    )


def _interpreter(given: str) -> str:
    path = user_path(given)
    # Links are not followed: a virtual environment's python is a link to another one.
    if found := shutil.which(path / "bin/python" if path.is_dir() else path):
        return found
    raise InputError(
        "there is no such program.", f"--python {given}", "Give a path such as .venv/bin/python."
    )


def _param(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError("write it as NAME=VALUE, such as temperature=0.", "--param")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    raise argparse.ArgumentTypeError(f"`{text}` is not a number of 0 or more, such as 2.5")
