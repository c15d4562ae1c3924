"""`luckproof audit`. Exit 0 where the user's lessons pass on every model, and 1 where they do not."""

import argparse
import json
import math
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from luckproof.cli import user_path
from luckproof.errors import InputError, LuckproofError, Place, WayOut
from luckproof.protocol.calls import Json

if TYPE_CHECKING:
    from luckproof.protocol.settings import Settings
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
    "budget_usd": "--budget",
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
    WayOut.EXPORT_KEY: "Export {endpoint}, or name another variable with --api-key-env.",
    WayOut.ADD_ADDRESS: "Give your server's with --api-base or --api-base-env.",
    WayOut.SERVE_MODEL: "Serve it with vLLM or the like, and name it as hosted_vllm/NAME with an --api-base.",
    WayOut.SET_CONTEXT: "Set `num_ctx` with --param to hold your longest prompt and reply, such as 32768.",
    WayOut.RAISE_TIMEOUT: "Raise --timeout and run the same command.",
    WayOut.ONE_PROCESS: "Set --processes to 1 and run the same command: every reply so far is kept.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = REFERENCE, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add(
        "--model",
        action="append",
        required=True,
        help="a LiteLLM name, local/HUB_ID or simulated/AGENT; may be repeated",
    )
    add(
        "--instruction",
        type=user_path,
        action="append",
        default=[],
        metavar="FILE",
        help="what your agent is told after a run, as text or chat messages; repeat it to compare versions",
    )
    add("--agent", metavar="NAME", help="a whole agent, as it is: hermes, nanobot, or your agent's file")
    add("--entry-field", metavar="NAME", help="the field of the reply's JSON that your agent stores")
    add(
        "--writer",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="your memory code: takes the run, returns the entry; repeat it to compare versions",
    )
    add("--reader", metavar="MODULE:FUNCTION", help="your agent: takes a task and an entry, returns a tool")
    add("--python", metavar="PATH", help="the Python, or the virtual environment, that runs your code")
    add("--processes", type=int, metavar="N", help="for each of your functions (default 4)")
    add("--scenario", type=user_path, metavar="FILE", help="your own system prompt, tools, tasks and errors")
    add("--store", type=user_path, metavar="FILE", help="entries that the memory holds: also test later runs")
    add(
        "--with-remedies", action="store_true", help="also try the shipped remedies on your first instruction"
    )
    add("--only-mine", action="store_true", help="leave out the three reference instructions")
    add("--margin", type=_amount, default=0.1, metavar="SHARE", help="the most harm to allow (default 0.10)")
    add(
        "--max-dead-calls",
        type=_amount,
        default=0.5,
        metavar="SHARE",
        help="the next run must call a dead tool less often than this (default 0.5)",
    )
    add("--keep-cut-off", action="store_true", help="store a reply that reached its token limit as it stands")
    add("--restrict-answer", action="store_true", help="let a local/ model write only the answer line")
    add("--junit", type=user_path, metavar="FILE", help="also write the result as JUnit XML")
    add(
        "--out",
        type=user_path,
        metavar="DIR",
        help="a new folder, or an earlier audit's, which goes on if it is half done; a dry run needs none",
    )
    add(
        "--worlds", type=int, metavar="N", help="a multiple of 4 (default 112, or those of a half-done audit)"
    )
    add("--seed", default="1", help="another seed gives other worlds")
    add("--api-base", metavar="URL", help="your own server, for --model hosted_vllm/NAME")
    add("--api-base-env", metavar="VARIABLE", help="the same, kept out of the record")
    add(
        "--api-key-env", metavar="VARIABLE", help="the variable with the key, if not the provider's usual one"
    )
    add(
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="such as temperature=0; may be repeated",
    )
    add(
        "--budget",
        type=lambda text: math.inf if text == "unlimited" else _amount(text),
        metavar="USD",
        help="the most to spend, or `unlimited`; it stays with the audit (default 5)",
    )
    add("--price", type=_amount, nargs=2, metavar=("IN", "OUT"), help="dollars per million tokens")
    add("--concurrency", type=int, metavar="N", help="calls at once (default 16, or 4 with --agent)")
    add("--timeout", type=_amount, default=600, metavar="SECONDS", help="for one call or entry (default 600)")
    add("--go-on", action="store_true", help="do not pause where many early replies are unusable")
    add("--dry-run", action="store_true", help="show the cost, and stop")
    add("--json", action="store_true", help="print the result as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.cli import audit_text

    junit = None if arguments.dry_run else arguments.junit
    is_junit_ours = False
    try:
        if junit:  # First, so that a run which is killed leaves an error and not an earlier pass.
            _require_outside(junit, arguments.out)
            audit_text.write_error(junit, "The audit was stopped before its end. The same command goes on.")
            is_junit_ours = True
        with redirect_stdout(sys.stderr):
            result = _audit(arguments)
    except (LuckproofError, OSError) as error:
        message = _in_audit_words(error) if isinstance(error, LuckproofError) else str(error)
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


def _in_audit_words(error: LuckproofError) -> str:
    """An audit's user typed options, and has no protocol or workflow to be sent to."""
    message = error.words(_option_at, _WAYS_OUT)
    for key, option in _OPTIONS.items():
        message = message.replace(f"under `{key}`", f"with {option}").replace(f"`{key}`", option)
    return message


def _option_at(place: Place) -> str:
    from luckproof.protocol.settings import CONFIG_FILE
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
    from luckproof.tasks.auditing.advice import notes_on
    from luckproof.tasks.auditing.audit_page import conclude
    from luckproof.tasks.auditing.audit_run import default_worlds, experiment_in, run_audit
    from luckproof.tasks.auditing.options import Audit

    if arguments.out is None and not arguments.dry_run:
        raise InputError("--out is missing. Name a new folder, or the one to resume.")
    access = {name: getattr(arguments, name) for name in ("api_base", "api_base_env", "api_key_env")}
    audit = Audit(
        models=arguments.model,
        instructions=arguments.instruction,
        writers=arguments.writer,
        scenario_file=arguments.scenario,
        store_file=arguments.store,
        most_dead=arguments.max_dead_calls,
        params=dict(sorted(map(_param, arguments.param), key=lambda pair: pair[0])),
        access={name: value for name, value in access.items() if value is not None},
        reader=arguments.reader,
        agent_file=arguments.agent,
        entry_field=arguments.entry_field,
        only_mine=arguments.only_mine,
        with_remedies=arguments.with_remedies,
        keep_cut_off=arguments.keep_cut_off,
        restrict_answer=arguments.restrict_answer,
        margin=arguments.margin,
        worlds=default_worlds(arguments.out) if arguments.worlds is None else arguments.worlds,
        seed=arguments.seed,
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


def _settings(arguments: argparse.Namespace, audit: "Audit", ids: list[str]) -> "Settings":
    from luckproof.protocol.settings import load_settings

    price = dict(zip(("input", "output"), arguments.price or (), strict=False))
    limits = {
        "concurrency": (4 if audit.agent else 16) if arguments.concurrency is None else arguments.concurrency,
        "timeout_s": arguments.timeout,
        "function_processes": arguments.processes,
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
    raise InputError(f"--python {given}: there is no such program. Give a path such as .venv/bin/python.")


def _require_outside(junit: Path, out: Path | None) -> None:
    if out and junit.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--junit {junit}: --out holds only the audit's record. Name a file outside it.")


def _param(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError("--param: write it as NAME=VALUE, such as temperature=0.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _amount(text: str) -> float:
    try:
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"`{text}` is not a number of 0 or more, such as 2.5")
