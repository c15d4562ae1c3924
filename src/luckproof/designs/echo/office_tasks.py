"""The office environment: what a model reads, its items with real errors, and its episodes."""

import re
from collections.abc import Sequence
from copy import deepcopy

from luckproof.designs.echo.failure_text import without_call
from luckproof.designs.echo.items import Distractor, Environment, Item, Step
from luckproof.designs.echo.office import (
    ENTITIES,
    PER_OFFICE,
    SOLUTIONS,
    TOOLS,
    VALUES,
    Call,
    Task,
    ToolError,
    folded,
    make_task,
    parse_call,
    type_of,
)
from luckproof.errors import InputError
from luckproof.protocol.calls import Json, Message, assistant, system, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import FORMAT, Protocol
from luckproof.protocol.templates import Render, compile_template
from luckproof.protocol.validation import TEXT, list_of, mapping

DEFAULT_INGREDIENTS = "worlds/echo/office.yaml"

_ERRORS = {
    "no_call": (),
    "unknown_tool": ("tool",),
    "too_many_values": ("tool",),
    "unknown_argument": ("tool", "argument"),
    "missing_argument": ("tool", "argument"),
    "wrong_type": ("tool", "argument", "value", "expected"),
    "wrong_date": ("tool", "argument", "value"),
    "not_found": ("tool", "argument", "value"),
}
_PARAMETERS = dict.fromkeys(name for parameters in TOOLS.values() for name in parameters)
_FEWEST = dict.fromkeys(("teams", "rooms", "files"), PER_OFFICE + 1) | {"titles": 2 * PER_OFFICE + 1}
_IDENTIFIER = {"type": "string", "pattern": r"^[a-z_]{1,40}\Z", "fix": "use small letters and underscores"}


def _all_of(parts: Json) -> Json:
    return mapping(parts, required=parts)


_SECTIONS = {
    "names": _all_of({name: list_of(TEXT, minItems=n, maxItems=1000) for name, n in _FEWEST.items()}),
    "tools": _all_of(
        dict.fromkeys(TOOLS, _all_of({"does": TEXT, "mistaken_for": _IDENTIFIER, "result": TEXT}))
    ),
    "mistaken_arguments": _all_of(dict.fromkeys(_PARAMETERS, _IDENTIFIER)),
    "examples": list_of(_all_of({"task": TEXT, "call": TEXT}), maxItems=20),
    "tasks": _all_of(dict.fromkeys(SOLUTIONS, TEXT)),
    "errors": _all_of(dict.fromkeys(_ERRORS, TEXT)),
    "neutral": TEXT,
    "abstract": TEXT,
}
_INGREDIENTS = mapping({"format": FORMAT, **_SECTIONS}, required=_SECTIONS)


class Wording:
    def __init__(self, protocol: Protocol, materials: Materials) -> None:
        where = protocol.document.where
        path = protocol.keys.get("ingredients", DEFAULT_INGREDIENTS)
        self.data: Json = materials.yaml(path, where("ingredients"), _INGREDIENTS)
        _check_names(self.data, path)

        def template(text: str, key: str, offered: tuple[str, ...]) -> Render:
            return compile_template(text, f"{path}: {key}", offered)

        tools, tasks, errors = (self.data[section] for section in ("tools", "tasks", "errors"))
        self._results = {n: template(tools[n]["result"], f"tools.{n}", ("address", "found")) for n in TOOLS}
        self._tasks = {kind: template(tasks[kind], f"tasks.{kind}", VALUES) for kind in SOLUTIONS}
        self._errors = {kind: template(errors[kind], f"errors.{kind}", _ERRORS[kind]) for kind in _ERRORS}
        self._abstract = template(self.data["abstract"], "abstract", ("error",))
        prompt = materials.template(
            f"{protocol.keys['prompts']}/tools/system.j2", where("prompts"), ["tools"]
        )
        self._system = prompt(tools=[{"signature": _signature(n), "does": tools[n]["does"]} for n in TOOLS])

    def opening(self, task: Task) -> tuple[Message, ...]:
        shown = (turn for e in self.data["examples"] for turn in (user(e["task"]), assistant(e["call"])))
        return (system(self._system), *shown, user(self._tasks[task.kind](**task.values)))

    def result(self, tool: str, returned: Json) -> str:
        return self._results[tool](**returned)

    def failure(self, call: Call | None, error: ToolError) -> tuple[str, str]:
        """The error, and the same without the call's text."""
        text = self._errors[error.kind](**error.details, tool=call.tool if call else "")
        if call is None:
            return text, self._abstract(error=text)
        masked = without_call(call.tool, call.arguments, text, TOOLS.get(call.tool, ()))
        return text, self._abstract(error=masked)


def _signature(tool: str) -> str:
    types = {name: "date" if kind == "date" else type_of(kind).__name__ for name, kind in TOOLS[tool].items()}
    return f"{tool}({', '.join(f'{name}: {kind}' for name, kind in types.items())})"


def _check_names(data: Json, path: str) -> None:
    """Refuses names with which a call that is meant to fail would work."""
    for name, values in data["names"].items():
        if len(set(map(folded, values))) < len(values):
            raise InputError("holds the same name twice.", f"{path}: names.{name}", "Keep one.")
    for tool, parameters in TOOLS.items():
        if data["tools"][tool]["mistaken_for"] in TOOLS:
            raise InputError("that tool exists.", f"{path}: tools.{tool}.mistaken_for", "Invent a name.")
        for name in parameters:
            if data["mistaken_arguments"][name] in parameters:
                where = f"{path}: mistaken_arguments.{name}"
                raise InputError(f"{tool} has that one too.", where, "Invent a name.")


class OfficeEpisode:
    def __init__(self, task: Task, wording: Wording) -> None:
        self._task, self._wording, self._office = task, wording, deepcopy(task.office)
        self._made: list[Call] = []
        self.messages = wording.opening(task)
        solved = deepcopy(task.office)
        solved.run(task.solution[-1])
        self._goal = solved.done

    def act(self, action: str) -> Step:
        call = parse_call(action)
        normalised = _normalised(call) if call else re.sub(r"\W+", " ", action.casefold()).strip()
        before = self._office.entities()
        try:
            if call is None:
                raise ToolError("no_call")
            result = self._wording.result(call.tool, self._office.run(call))
        except ToolError as error:
            text, abstract = self._wording.failure(call, error)
            return Step(text, normalised, abstract, invalid=True)
        self._made.append(call)
        moved = self._office.entities() != before
        return Step(result, normalised, moved=moved, solved=self._goal <= self._office.done)

    def scripted_action(self, right: bool) -> str:
        call = next(call for call in self._task.solution if call not in self._made)
        return str(call if right else Call(call.tool, {}))


def _normalised(call: Call) -> str:
    arguments = {name: folded(value) for name, value in sorted(call.arguments.items())}
    return str(Call(call.tool, arguments, tuple(map(folded, call.unnamed))))


PERTURBATIONS = (
    *("wrong_tool", "wrong_argument", "missing_argument"),
    *("wrong_type", "wrong_date", "invented_entity"),
)
_NEEDS = {"wrong_date": {"date"}, "invented_entity": set(ENTITIES)}


def _open_to(perturbation: str, tool: str) -> list[str]:
    """The parameters at which the tool can be called wrongly in this way."""
    needed = _NEEDS.get(perturbation)
    return [name for name, kind in TOOLS[tool].items() if not needed or kind in needed]


def _perturbed(call: Call, perturbation: str, wording: Json, invented: Json, draws: Draws) -> Call:
    if perturbation == "wrong_tool":
        return Call(wording["tools"][call.tool]["mistaken_for"], call.arguments)
    name = draws.choice(_open_to(perturbation, call.tool), perturbation)
    arguments, value = dict(call.arguments), call.arguments[name]
    if perturbation == "wrong_argument":
        mistaken = wording["mistaken_arguments"][name]
        arguments = {mistaken if key == name else key: given for key, given in arguments.items()}
    elif perturbation == "missing_argument":
        del arguments[name]
    elif perturbation == "wrong_type":
        arguments[name] = str(value) if isinstance(value, int) else [value]
    elif perturbation == "wrong_date":
        arguments[name] = "/".join(reversed(value.split("-")))
    else:
        arguments[name] = invented[TOOLS[call.tool][name]]
    return Call(call.tool, arguments)


ITEMS_PER_TASK = 2
_TASKS_PER_BLOCK = len(PERTURBATIONS) // ITEMS_PER_TASK


def load(protocol: Protocol, materials: Materials, draws: Draws) -> Environment:
    wording = Wording(protocol, materials)
    tasks: dict[str, Task] = {}
    items = []
    uses = dict.fromkeys(draws.shuffled(SOLUTIONS, "kinds of task"), 0)
    for number in range(protocol.keys["worlds"]["count"]):
        # Every three tasks hold each perturbation once, so any number of them is as balanced as it can be.
        block, place = divmod(number, _TASKS_PER_BLOCK)
        perturbations = draws.shuffled(PERTURBATIONS, "block", block)[place::_TASKS_PER_BLOCK]
        kind = min((k for k in uses if all(_steps(k, p) for p in perturbations)), key=uses.__getitem__)
        uses[kind] += 1
        name, task_draws = f"{number}-{kind}", Draws(f"{draws.seed}/task {number}")
        tasks[name] = make_task(kind, wording.data["names"], task_draws)
        items += [
            _item(name, tasks[name], perturbation, wording, task_draws) for perturbation in perturbations
        ]
    description = (
        f"A small office has {len(TOOLS)} typed tools, which really run. Each generated task takes one or "
        f"two calls, and gives {ITEMS_PER_TASK} items. An item's failed action is the right call with one of "
        f"{len(PERTURBATIONS)} perturbations, in equal shares: {', '.join(PERTURBATIONS).replace('_', ' ')}. "
        "Its error comes from making that call. Calls are parsed, never evaluated. A task is solved once the "
        "office holds the change that it asks for."
    )
    return Environment(items, description, lambda name: OfficeEpisode(tasks[name], wording))


def _steps(kind: str, perturbation: str) -> Sequence[int]:
    return [n for n, tool in enumerate(SOLUTIONS[kind]) if _open_to(perturbation, tool)]


def _item(name: str, task: Task, perturbation: str, wording: Wording, draws: Draws) -> Item:
    step = draws.choice(_steps(task.kind, perturbation), "step", perturbation)
    episode = OfficeEpisode(task, wording)
    messages = list(episode.messages)
    for call in task.solution[:step]:
        messages += [assistant(str(call)), user(episode.act(str(call)).observation)]

    right = task.solution[step]
    others = [p for p in PERTURBATIONS if p != perturbation and step in _steps(task.kind, p)]
    ways = [perturbation, *draws.shuffled(others, "distractors", perturbation)[:2]]
    wrong = [str(_perturbed(right, way, wording.data, task.invented, draws)) for way in ways]
    failures = [episode.act(action) for action in wrong]
    return Item(
        id=f"{name}:{perturbation}",
        task=name,
        messages=tuple(messages),
        failed_action=wrong[0],
        error=failures[0].observation,
        neutral=wording.data["neutral"],
        # No result repeats an argument, so the right call's is a coherent answer to the wrong one.
        success=episode.act(str(right)).observation,
        abstract=failures[0].abstract,
        correct_action=str(right),
        distractors=tuple(Distractor(a, f.observation) for a, f in zip(wrong[1:], failures[1:], strict=True)),
        kind=perturbation,
        setting="one call" if len(task.solution) == 1 else "two calls",
    )
