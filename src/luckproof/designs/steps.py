"""A step is one prompt with its answers: an entry of `steps`, or a stage that has none."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

from luckproof.designs.answers import Answer
from luckproof.designs.command_step import OWN_VARIABLE, Command, freeze_function
from luckproof.designs.wording import Entry, Filling, filled
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json
from luckproof.protocol.templates import Template
from luckproof.protocol.validation import require_known

ROUND, STATE = "round", "state"
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""The form of a tool's name that every provider accepts."""
_NO_PARAMETERS: Json = {"type": "object", "properties": {}}


class Step:
    """A prompt with its answers. It makes one call for a written reply, and one for each scored text."""

    by: str | None = None
    """A guest, who answers in place of the endpoint whose episode it is."""
    by_factor: str | None = None
    """A factor whose level in each cell is the guest."""
    follows: "Step | None" = None
    """The step that `continues` names. Of an earlier stage, that is its last."""
    is_continued = False
    may_follow_no_call = False
    """Whether its `tool` turn goes out as the user's where the reply before called no tool."""

    def __init__(self, entry: Entry, offered: list[str], names: list[str], state: Collection[str]) -> None:
        """Reads a step. `offered` are the variables before its call, and `names` those taken in its stage."""
        _require_one_kind_of_call(entry)
        wording, self.entry = entry.wording, entry
        self.name: str = entry.get("name")
        self.continues: str | None = entry.get("continues")
        self.enforce_schema: bool = entry.get("enforce_schema")
        self.use_cut_off = entry.get("cut_off") == "use"

        self.command = Command(entry, offered) if "command" in entry else None
        self.messages = [
            (role, text.template(offered)) for turn in entry["messages"] for role, text in turn.items()
        ]
        self.tools = Tools(entry["tools"], offered, are_served=bool(self.command))
        self.params = _params(entry["params"], offered)
        self.function = entry["function"].template(()) if "function" in entry else None
        """Gives the name of a Python function that answers in the model's place, or nothing."""
        self.code_in = ""
        """Where that function's modules are frozen, if they are."""
        if self.function and wording.language.freezes_code:
            self.code_in = freeze_function(self.function, wording)
        self.argument = entry["argument"].expressions([*offered, *wording.texts])
        self.ask_again = entry["ask_again"].template(offered) if "ask_again" in entry else None
        """A user turn for a reply from which an answer cannot be read."""

        self.answers: dict[str, Answer] = {}
        for name, given in entry["answers"].items():
            given.take_name(name, names)
            self.answers[name] = Answer(name, given, offered)
        self.scores = [answer for answer in self.answers.values() if answer.scored]
        only_scores = bool(self.scores) and len(self.scores) == len(self.answers)
        self.writes = not only_scores
        scored = [answer.name for answer in self.scores]
        self.parts = [self.name, *scored] if self.writes else scored
        """A name for each of its calls."""
        self._require_readable_answers()

        self.when = entry["when"].optional_expression(offered)
        for name in entry.get("update"):
            require_known(name, state, f"`{name}` is not under the stage's `state`.", entry["update"].where)
        self.update = entry["update"].expressions([*offered, *self.answers])

        self.shown = wording.variables_of(self._templates_of_requests())
        """The variables that reach a request, each with a template that uses it."""
        if self.command:
            self.shown.pop(OWN_VARIABLE, None)
        self.texts = {name: text for name, text in wording.texts.items() if name in self.shown}
        reading = [template for answer in self.answers.values() for template in answer.templates]
        self._require_offered(self.shown | wording.variables_of(reading), [*offered, *wording.texts])
        self.steering = wording.variables_of([*reading, self.when, *self.update.values()])
        """The variables that decide whether it is played, how it is read, and what state it leaves."""

    def guest_in(self, cell: Json) -> str | None:
        return level(cell[self.by_factor]) if self.by_factor else self.by

    def _templates_of_requests(self) -> list[Template | None]:
        return [
            *(template for _, template in self.messages),
            *self.tools.templates,
            *self.params.templates,
            *self.argument.values(),
            *(self.command.templates if self.command else ()),
            self.function,
            self.ask_again,
            *(answer.scored for answer in self.scores),
        ]

    def _require_readable_answers(self) -> None:
        entry, has_tools = self.entry, bool(self.tools.templates)
        for name, answer in self.answers.items():
            if answer.source == "tool_call" and not has_tools:
                raise entry["answers"][name].error("no tool is on offer.", "Give the stage `tools`.")
        fields = [answer.label for answer in self.answers.values() if answer.source == "json"]
        if self.enforce_schema and (not fields or any("." in field for field in fields)):
            raise entry["enforce_schema"].error("needs `json` answers, and none of them nested.")
        if self.scores and (has_tools or self.function or self.command):
            cause = "a text cannot be scored beside `tools`, a `function` or a `command`."
            raise entry["answers"].error(cause, "Use two steps.")
        if self.ask_again and (self.scores or has_tools or self.function):
            raise entry["ask_again"].error("a reminder cannot go with `tools`, a `function` or a `score`.")

    def _require_offered(self, variables: dict[str, Template], offered: Sequence[str]) -> None:
        """Refuses a variable that this step lacks. A named text can hold those of any stage."""
        if foreign := min(variables.keys() - offered, default=None):
            kind = "step" if "steps" in self.entry.path else "stage"
            cause = f"the {kind} `{self.name}` has no `{foreign}` under `uses`, or among its draws and state."
            raise InputError(cause, variables[foreign].place_of(foreign))


def _require_one_kind_of_call(entry: Entry) -> None:
    if not any(key in entry for key in ("messages", "function", "command")):
        raise entry["messages"].error("missing.", "Add it.")
    for key in ("messages", "function", "ask_again", "enforce_schema"):
        if entry.get(key) and "command" in entry:
            raise entry[key].error("a `command` makes its own requests.", "Remove this.")
    for key in ("home", "env", "input", "quiet_s", "limits", "notes", "sandbox"):
        if key in entry and "command" not in entry:
            raise entry[key].error("goes only with a `command`.")


def _params(entry: Entry, offered: Sequence[str]) -> Filling:
    params = Filling(entry, offered)
    for template in params.templates:
        if other := min(template.uses - {"world", ROUND, *entry.wording.factors}, default=None):
            reason = "every combination is checked before the run"
            cause = f"a parameter cannot depend on `{other}`, since {reason}."
            raise InputError(cause, template.name, "Use the factors, `world` or `round`.")
    return params


class Tools:
    """A step's native tools. Called with a cell's variables, it gives those that are on offer there."""

    def __init__(self, entry: Entry, offered: Sequence[str], are_served: bool) -> None:
        """Compiles the tools. Those that `are_served` to a command also say what each call gives."""
        self._error, self._are_served = entry.error, are_served
        self._expression = entry.expression(offered) if isinstance(entry.value, str) else None
        self._listed = [] if self._expression else [self._compiled(tool, offered) for tool in entry]
        self.naming: list[Template] = [tool["name"] for tool in self._listed]
        """The templates that decide the tools' names."""
        parts = [part for tool in self._listed for part in tool.values()]
        self.templates = [part for part in parts if isinstance(part, Template)]
        if self._expression:
            self.naming = self.templates = [self._expression]

    def _compiled(self, tool: Entry, offered: Sequence[str]) -> Json:
        parts: Json = {key: tool[key].template(offered) for key in ("name", "description")}
        parts["parameters"] = tool.get("parameters")
        if isinstance(parts["parameters"], str):
            parts["parameters"] = tool["parameters"].expression(offered)
        for key in ("returns", "error", "fails"):
            if key in tool and not self._are_served:
                raise tool[key].error("only a `command` gets a tool's result.")
            if key in tool:
                parts[key] = tool[key].expression(offered) if key == "fails" else tool[key].template(offered)
        return parts

    def __call__(self, variables: Json) -> tuple[Json, ...]:
        if self._expression:
            tools = self._expression(variables)
        else:  # A factor can take a tool away, by leaving its name empty.
            tools = [tool for tool in filled(self._listed, variables) if tool["name"]]
        if not isinstance(tools, list | Iterator):
            raise self._error(f"it must give a list of tools, not {tools!r:.80}.")
        checked = tuple(map(self._checked, tools))
        if len({tool["name"].lower() for tool in checked}) < len(checked):
            raise self._error("two tools have the same name.")
        return checked

    def _checked(self, tool: Any) -> Json:
        if not (isinstance(tool, dict) and _TOOL_NAME.fullmatch(str(tool.get("name", "")))):
            way_out = "Each needs a `name` of up to 64 ASCII letters, digits, `_` and `-`."
            raise self._error(f"{tool!r:.80} is no tool.", way_out)
        name, parameters = tool["name"], tool.get("parameters") or _NO_PARAMETERS
        if not (isinstance(parameters, dict) and parameters.get("type") == "object"):
            raise self._error(f"the `parameters` of {name} must be a JSON schema with `type: object`.")
        checked = {
            "name": name,
            "description": str(tool.get("description", "")),
            "parameters": plain(parameters),
        }
        if not self._are_served:
            return checked
        fails, error = tool.get("fails", False), str(tool.get("error", "It failed."))
        if "returns" not in tool:
            raise self._error(f"say what the tool {name} `returns`.")
        if not isinstance(fails, int) or fails < 0:
            cause = f"`fails` of {name} must give true, false or a number of calls, not {fails!r:.40}."
            raise self._error(cause)
        if problem := _schema_problem(json.dumps(parameters)):
            raise self._error(f"the `parameters` of {name} are no JSON schema: {problem}.")
        return checked | {"returns": str(tool["returns"]), "fails": fails, "error": error}


@lru_cache(1024)
def _schema_problem(text: str) -> str:
    from jsonschema import Draft202012Validator

    if re.search(r'"\$(dynamicR|r)ef": "[^#]', text):
        return "a `$ref` points outside it"
    errors = Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(json.loads(text))
    return next((error.message for error in errors), "")


def plain(values: Json) -> Json:
    """A copy made through JSON, so that a number from a table is a plain one."""
    copied: Json = json.loads(json.dumps(values, default=list))
    return copied
