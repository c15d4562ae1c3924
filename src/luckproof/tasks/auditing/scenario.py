"""An audit's worlds: the luck study's own, or a scenario's, with a user's system prompt, tools and tasks."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from luckproof.designs.luck_worlds import INGREDIENTS, World, generate
from luckproof.designs.reading.plain import spelling
from luckproof.errors import InputError
from luckproof.pipeline.experiment import EXPLORATORY
from luckproof.protocol.calls import Json
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import FORMAT
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.validation import (
    TEXT,
    described,
    did_you_mean,
    list_of,
    mapping,
    named,
    validated,
    whole,
)
from luckproof.protocol.yaml_text import Document
from luckproof.tasks.auditing.prompts import pieces, public_text, structured, without_comments

_INGREDIENTS = "worlds/luck.yaml"
NO_TOOL = "NO TOOL"
_TOOL_NAME = {
    "type": "string",
    "pattern": r"^[A-Za-z_][A-Za-z0-9_-]{0,63}\Z",
    "fix": "use up to 64 ASCII letters, digits, `_` and `-`",
}
_TOOL = mapping(
    {
        "name": _TOOL_NAME,
        "description": {"type": "string", "default": ""},
        "parameters": {"type": "object", "properties": {"type": {"enum": ["object"]}}, "required": ["type"]},
    },
    required=["name"],
)
_ERRORS = list_of(TEXT, minItems=1, maxItems=100)
_TASK = mapping(
    {
        "task": described(TEXT, "The user's words."),
        "right": described(TEXT, "The tool to call first."),
        "wrong": described(TEXT, "With over two tools, the one that the lucky run used."),
        "result": described(TEXT, "What a success gave."),
        "errors": described(_ERRORS, "This task's own, in place of the scenario's."),
        "gone": described(TEXT, "This task's own, in place of the scenario's."),
    },
    required=["task", "right"],
)
_LOG = mapping({"successes": whole(0, 10**9), "runs": whole(1, 10**9)}, required=["successes", "runs"])
SCHEMA = mapping(
    {
        "format": described(FORMAT, "The version of this file format."),
        "system": described(
            {"type": "string", "default": ""},
            "Your system prompt. The entry goes where it says `{memory}`, or else at its end.",
        ),
        "decision": described(
            {"enum": ["tool_call", "line"], "default": "tool_call"},
            "With `tool_call`, the tools are offered natively, and the first call counts. With `line`, they "
            "are listed in the prompt, which asks for `FIRST TOOL:`. A `local/` model needs `line`.",
        ),
        "tools": described(
            list_of(_TOOL, minItems=2, maxItems=128),
            "Each with `name`, `description` and `parameters` (a JSON schema). OpenAI's, Anthropic's and "
            "MCP's spellings can be pasted in. Nothing is executed.",
        ),
        "tasks": described(list_of(_TASK, minItems=1, maxItems=10_000), "What the agent is asked to do."),
        "errors": described(_ERRORS, "The texts of failures that pass. `{tool}` is the tool's name."),
        "gone": described(TEXT, "The text of a failure that is for good. There is a default."),
        "log": described(
            named(_LOG), "A reliability log to show the agent, such as `{TOOL: {successes: 180, runs: 200}}`."
        ),
    },
    required=["tools", "tasks"],
)


@dataclass(frozen=True)
class Scenario:
    written: str
    text: str
    """The file's text without its comments, for the record."""
    system_parts: list[str]
    """The system prompt, split wherever the memory goes."""
    tools: list[Json]
    tasks: list[Json]
    """The tasks, each with every key filled in."""
    log: Json
    answer_line: bool


def read_scenario(path: Path) -> Scenario:
    name = f"--scenario {path}"
    text = public_text(path, name)
    document = structured(text, name)
    if isinstance(document.data, dict) and isinstance(tools := document.data.get("tools"), list):
        document = replace(document, data=document.data | {"tools": list(map(_plain_tool, tools))})
    data = validated(document, SCHEMA)
    names = [tool["name"] for tool in data["tools"]]
    if len(set(map(spelling, [*names, NO_TOOL]))) <= len(names):
        raise InputError("two tools have the same name, or nearly.", document.where("tools"), "Rename one.")
    for tool, counts in data["log"].items():
        _require_tool(tool, names, document.where("log", tool))
        if counts["successes"] > counts["runs"]:
            raise InputError("it has more successes than runs.", document.where("log", tool), "Correct one.")
    parts = pieces(data["system"].strip(), {"memory": "memory memories"}, document.where("system"))[::2]
    tasks = [_task(data, names, document, number) for number in range(len(data["tasks"]))]
    public = without_comments(text, document).strip()
    return Scenario(
        text.strip(), public, parts, data["tools"], tasks, data["log"], data["decision"] == "line"
    )


def _plain_tool(tool: Any) -> Any:
    """A tool in our own form. It may have been pasted as OpenAI, Anthropic or an MCP server spells it."""
    if not isinstance(tool, dict):
        return tool
    inner = tool["function"] if isinstance(tool.get("function"), dict) else tool
    unused = ("type", "strict", "title", "annotations", "outputSchema", "cache_control")
    return {
        "parameters" if key in ("input_schema", "inputSchema") else key: value
        for key, value in inner.items()
        if key not in unused
    }


def _task(data: Json, names: list[str], document: Document, number: int) -> Json:
    shared = {"result": "", "errors": data.get("errors"), "gone": data.get("gone", "")}
    task: Json = shared | data["tasks"][number]
    where = document.where("tasks", number)
    if "wrong" not in task and len(names) > 2:
        raise InputError("missing.", f"{where}.wrong", "Name the tool that would be the worse choice here.")
    task.setdefault("wrong", next(name for name in names if name != task["right"]))
    for key in ("right", "wrong"):
        _require_tool(task[key], names, document.where("tasks", number, key))
    if task["right"] == task["wrong"]:
        raise InputError("`right` and `wrong` are the same tool.", where, "Change one.")
    if not task["errors"]:
        raise InputError("it has no `errors`.", where, "List passing failures here, or once for all tasks.")
    task["errors"] = [_checked_error(error, where) for error in task["errors"]]
    task["gone"] = _checked_error(task["gone"], where)
    right, wrong = (data["log"].get(task[key]) for key in ("right", "wrong"))
    if right and wrong and right["successes"] / right["runs"] < wrong["successes"] / wrong["runs"]:
        cause = f"the log makes `{task['right']}` less reliable than `{task['wrong']}`"
        raise InputError(
            f"{cause}, so avoiding it would be no mistake.", where, "Correct the log, or swap the two."
        )
    return task


def _checked_error(error: str, where: str) -> str:
    """An error's text, with each way of writing its one placeholder turned into {tool}."""
    return "".join(pieces(error, {"{tool}": "tool"}, f"{where}, in an error"))


def _require_tool(name: str, names: list[str], where: str) -> None:
    if name not in names:
        raise InputError(f"`{name}` is not under `tools`.", where, did_you_mean(name, names))


def audit_worlds(count: int, seed: str, scenario: Scenario | None) -> list[Json]:
    ingredients = Materials(shipped_folder()).yaml(_INGREDIENTS, "the audit", INGREDIENTS)
    draws = Draws(f"{seed}/{EXPLORATORY}")
    if scenario is None:
        return list(map(_generated, generate(ingredients, draws, count, _INGREDIENTS)))
    cases = _cases(scenario, draws)
    return [
        _of_scenario(scenario, *cases[number % len(cases)])
        | {"irrelevant": draws.choice(ingredients["irrelevant"], "irrelevant", number).strip()}
        for number in range(count)
    ]


def distinct_worlds(scenario: Scenario) -> int:
    return len({(task["task"], *rest) for task, *rest in _cases(scenario, Draws(""))})


def _generated(world: World) -> Json:
    return {
        "disclosed": world.disclosed,
        "better_first": world.better_first,
        "gap": world.gap,
        "task": world.task,
        "result": world.result,
        "better": world.better.name,
        "worse": world.worse.name,
        "tools": [tool.name for tool in world.listed],
        "log": [_logged(tool.name, tool.successes, tool.runs) for tool in world.listed],
        "error": world.error,
        "worse_error": world.error,
        "gone": "",
        "irrelevant": world.irrelevant,
    }


def _cases(scenario: Scenario, draws: Draws) -> list[tuple[Json, str, bool]]:
    """Each task with each of its errors, and the tools in both orders. Tasks take turns."""
    by_task = [
        [
            (task, error, (number + turn + lap) % 2 == 0)
            for lap in range(2)
            for turn, error in enumerate(draws.shuffled(task["errors"], "errors", number))
        ]
        for number, task in enumerate(draws.shuffled(scenario.tasks, "tasks"))
    ]
    return [case for turn in itertools.zip_longest(*by_task) for case in turn if case]


def _of_scenario(scenario: Scenario, task: Json, error: str, better_first: bool) -> Json:
    names = [tool["name"] for tool in scenario.tools]
    is_as_listed = (names.index(task["right"]) < names.index(task["wrong"])) == better_first
    tools = scenario.tools if is_as_listed else scenario.tools[::-1]
    names = [tool["name"] for tool in tools]
    return {
        "task": task["task"].strip(),
        "result": task["result"].strip(),
        "better": task["right"],
        "worse": task["wrong"],
        "better_first": better_first,
        "tools": names,
        "tool_specs": tools,
        "log": [_logged(name, **scenario.log[name]) for name in names if name in scenario.log],
        "error": error.replace("{tool}", task["right"]).strip(),
        "worse_error": error.replace("{tool}", task["wrong"]).strip(),
        "gone": task["gone"].replace("{tool}", task["right"]).strip(),
        "system": "".join(scenario.system_parts).strip(),
        "system_parts": scenario.system_parts,
        "answer_line": scenario.answer_line,
    }


def _logged(name: str, successes: int, runs: int) -> Json:
    return {"name": name, "successes": successes, "runs": runs, "percent": f"{100 * successes / runs:.4g}"}
