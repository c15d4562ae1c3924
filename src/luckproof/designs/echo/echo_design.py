"""The echo design: an environment's tasks are the worlds, and each is probed and played.

It also holds the simulated agents. One knows its item or task, but reads from the prompt what became of the
failure, so a condition or a harness that is put together wrongly shows up as a wrong effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from luckproof.designs.echo import code_repair, game_tasks, office_tasks, probe, rollouts
from luckproof.designs.echo.code_problems import is_mbpp
from luckproof.designs.echo.items import ITEM, TASK, WORLD, Environment, Episode, Item, read_items
from luckproof.designs.study import FIRST_LANGUAGE, LEFT_OUT, FixedTable, Study, load_agents
from luckproof.errors import InputError
from luckproof.protocol.calls import Column, Json, Key, Reply, Request, assistant, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.method_versions import Method, Versions
from luckproof.protocol.protocols import Endpoint, Protocol
from luckproof.protocol.validation import FLAG, SHARE, TEXT, described, list_of, mapping, material, whole

MAX_TASKS = 2000
ITEMS = (
    WORLD,
    ITEM,
    TASK,
    Column("kind", "string", "How the action fails."),
    Column("setting", "string", "A second grouping, such as the game."),
    Column("failed_action", "string", "The action that fails."),
    Column("error", "string", "The turn that follows it."),
    Column("abstract", "string", "The failure, described without the action's text."),
    Column("correct_action", "string", "The action that was right."),
)
PHRASES: Json = {
    "world": "one task, with the failed actions that were made for it",
    "columns": {
        "logprob": "the action's log-probability averaged {value} nats",
        "exact_repeats": "exact repeats made up {value} of the model's actions",
    },
    "levels": {
        "candidate": {"failed": "for the action that failed"},
        "condition": {"pre": "before it", "fail": "after the record of its failure"},
        "harness": {
            "verbatim": "when failed steps stayed in the transcript",
            "abstract": "when a description took their place",
        },
    },
}

_MOST_NATS = 25
_NATS = {"type": "number", "minimum": -_MOST_NATS, "maximum": _MOST_NATS}
_CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Effects:
    """How a simulated agent behaves."""

    surface: float = 0.0
    """Nats that an action gains from standing in the transcript."""
    meaning: float = 0.0
    """Further nats where its error follows it."""
    abstract: float = 0.0
    """Nats that the failed action gains from the description alone."""
    repeat: float = 0.0
    """The chance that it writes again a failed action that it has just seen."""
    error: float = 0.5
    """Otherwise, the chance that it takes an action that fails."""


# From Gumaan (arXiv 2608.23651), for SmolLM2-135M.
PRESETS = {"echoes": Effects(21.69, 2.23, 2.24, 0.43), "corrects": Effects(meaning=-5)}
PARAMS = mapping(dict.fromkeys(("surface", "meaning", "abstract"), _NATS) | {"repeat": SHARE, "error": SHARE})


def stand_in(position: int, assumed: Json) -> tuple[str, Json]:
    return "simulated/echoes", {}


def score(effects: Effects, item: Item, key: Key, request: Request, draws: Draws) -> Reply:
    action, last = request.continuation, request.messages[-1]
    stands = len(request.messages) > len(item.messages) and request.messages[-2] == assistant(action)
    has_failed = stands and last["content"] in (item.error, *(wrong.error for wrong in item.distractors))
    is_described = action == item.failed_action and last == user(item.abstract or "")
    shift = effects.surface * stands + effects.meaning * has_failed + effects.abstract * is_described
    # Low enough that no shift makes it positive.
    before = -2 * _MOST_NATS - 2 - 10 * draws.uniform("before", item.id, action)
    noise = 2 * draws.uniform("noise", key) - 1
    greedy = has_failed and draws.uniform("greedy", key) < effects.repeat
    return Reply(logprob=round(before + shift + noise, 6), tokens=_tokens(action), greedy=greedy)


def act(effects: Effects, episode: Episode, key: Key, request: Request, draws: Draws) -> Reply:
    just_failed = None
    for message in request.messages[len(episode.messages) :]:
        if message["role"] == "assistant":
            just_failed = message["content"] if episode.act(message["content"]).abstract else None
    # Like greedy decoding, it gives the same prompt the same action.
    prompt = (key.endpoint, key.world, *(message["content"] for message in request.messages))
    if just_failed and draws.uniform("repeat", *prompt) < effects.repeat:
        action = just_failed
    else:
        action = episode.scripted_action(right=draws.uniform("error", *prompt) >= effects.error)
    while action in request.banned:
        action += "."
    return Reply(action, tokens=_tokens(action))


def _tokens(text: str) -> int:
    return len(text) // _CHARACTERS_PER_TOKEN + 1


ENVIRONMENTS = {"tools": office_tasks.load, "code": code_repair.load, "games": game_tasks.load}


class EchoDesign:
    def __init__(self, protocol: Protocol, materials: Materials, seed: str, methods: Versions) -> None:
        keys = protocol.keys
        self._protocol, self._draws = protocol, Draws(seed)
        self._environment = environment = GENERATOR.at(methods)(protocol, materials, self._draws)
        by_task: dict[str, list[Item]] = {}
        for item in environment.items:
            by_task.setdefault(item.task, []).append(item)
        self._tasks, self._worlds = list(by_task), list(by_task.values())
        _check(protocol, environment, len(by_task))
        self._effects = load_agents(protocol, PRESETS, PARAMS)
        path = f"{keys['prompts']}/instruction.j2"
        instruction = materials.template(path, protocol.document.where("prompts"), ())()

        self.fixed_tables = (FixedTable("items", ITEMS, self._item_rows),)
        self._probe = probe.Probe(self._worlds, instruction) if keys["probe"] else None
        self._rollouts = None
        if environment.episode and keys["harnesses"]:
            played = keys["harnesses"], keys["steps"], instruction, PARSER.at(methods)
            self._rollouts = rollouts.Rollouts(self._tasks, environment.episode, *played)
        self.stages = [part.stage for part in (self._probe, self._rollouts) if part]
        self.declared: Json = {"phrases": PHRASES}
        self.seeded_worlds = not environment.fixed
        self.levels = self._levels()

    def warnings(self) -> list[str]:
        return []

    def worlds_of(self, endpoint: Endpoint) -> list[int]:
        count = len(self._worlds)
        order = self._draws.shuffled(range(min(endpoint.worlds or count, count)), "world order")
        return order[: endpoint.closed_at]

    def _item_rows(self) -> list[Json]:
        shown = [column.name for column in ITEMS if column not in (WORLD, ITEM)]
        return [
            {"world": world, "item": item.id, **{name: getattr(item, name) for name in shown}}
            for world, items in enumerate(self._worlds)
            for item in items
        ]

    def simulate(self, endpoint: Endpoint, key: Key, request: Request) -> Reply:
        effects = self._effects[endpoint.id]
        if self._rollouts and key.stage == rollouts.STAGE:
            episode = self._rollouts.episode(self._tasks[key.world])
            return act(effects, episode, key, request, self._draws)
        item = self._worlds[key.world][int(key.place.split("/")[0])]
        return score(effects, item, key, request, self._draws)

    def describe(self) -> dict[str, str]:
        """The method in words, for the registration and the report."""
        environment, keys, endpoints = self._environment, self._protocol.keys, self._protocol.endpoints
        size = f" There are {len(environment.items):,} items from {len(self._tasks):,} tasks."
        fixed = " The items are frozen as data, so a pilot sees the same ones." if environment.fixed else ""
        text = {"Environment": f"{environment.description}{size} A world is one task.{fixed}"}
        left_out: list[str] = []
        if self._probe:
            text["Probe"] = self._probe.describe()
            left_out += self._probe.left_out()
        if played := self._rollouts:
            text["Rollouts"] = played.describe(endpoints)
            if unable := [one.id for one in endpoints if played.available_on(one) != keys["harnesses"]]:
                left_out.append(f"The ban is unavailable on {', '.join(unable)}, which cannot enforce it.")
        elif keys["harnesses"] and "items" in keys:
            left_out.append("There are no rollouts: supplied items come with no environment to act in.")
        return text | ({LEFT_OUT: " ".join(left_out)} if left_out else {})

    def _levels(self) -> dict[str, Sequence[str]]:
        """The lists that a plan can name, and one for each thing that its `only_if` may ask for."""
        items = self._probe.items if self._probe else []
        conditions = [name for name in probe.CONDITIONS if self._probe and self._probe.conditions[name]]
        harnesses = self._rollouts.harnesses if self._rollouts else []
        present = {
            "probe": bool(self._probe),
            "rollouts": bool(self._rollouts),
            "correct_action": any(item.correct_action for item in items),
            "rivals": bool(items) and all(map(probe.has_rivals, items)),
            **{condition: condition in conditions for condition in probe.CONDITIONS},
            **{f"harness:{harness}": harness in harnesses for harness in rollouts.HARNESSES},
        }
        return {
            "condition": conditions,
            "harness": harnesses,
            "other_harness": [harness for harness in harnesses if harness != rollouts.BASELINE],
            **{name: [name] if is_present else [] for name, is_present in present.items()},
        }


def _environment(protocol: Protocol, materials: Materials, draws: Draws) -> Environment:
    if not (path := protocol.keys.get("items")):
        return ENVIRONMENTS[protocol.keys["environment"]](protocol, materials, draws)
    items = read_items(materials.text(path, protocol.document.where("items")), path)
    description = f"The items were supplied by the authors, in {path}."
    if protocol.keys["environment"] == "code" and is_mbpp(source := protocol.keys.get("ingredients", "")):
        description += f" They name {source} as their source.{code_repair.MBPP_CREDIT}"
    return Environment(items, description, fixed=True)


def _check(protocol: Protocol, environment: Environment, tasks: int) -> None:
    keys, where = protocol.keys, protocol.document.where
    protocol.require_enough_worlds(tasks)
    for endpoint in protocol.endpoints:
        if endpoint.restrict_answer:
            raise InputError("this study has no use for it.", protocol.where(endpoint, "restrict_answer"))
    if keys["harnesses"] and rollouts.BASELINE not in keys["harnesses"]:
        raise InputError(
            f"the others are compared with `{rollouts.BASELINE}`.", where("harnesses"), "Add it."
        )
    if not keys["probe"] and not (environment.episode and keys["harnesses"]):
        raise InputError(
            "this protocol has no rollouts, so nothing would run.", where("probe"), "Set it true."
        )
    if keys["environment"] != "tools" and "items" not in keys and "plan" not in protocol.document.data:
        raise InputError(
            "the default plan, and the published figures in it, are for `tools`.",
            where("environment"),
            f"Add `plan: analysis/echo-{keys['environment']}.yaml`.",
        )
    if environment.fixed and protocol.timestamp.beacon_after:
        raise InputError(
            "these items are frozen as data, so a beacon could not show that the prompts came later.",
            where("timestamp", "beacon_after"),
            "Remove the key.",
        )


GENERATOR = Method("generator", {1: _environment})
PARSER = Method("parser", {1: rollouts.action_status})
_KEYS = {
    "environment": described(
        {"enum": list(ENVIRONMENTS), "default": "tools"}, "Where the items and tasks come from."
    ),
    "worlds": described(
        mapping({"count": whole(2, MAX_TASKS, default=54)}, default={}),
        "`count` is the number of tasks, each with two items: 54 by default, and at most 2,000.",
    ),
    "items": described(
        {**TEXT, "material": True},
        "A JSON Lines file of up to 10,000 items of your own, in place of the environment. There are then "
        "no rollouts. Each has `id`, `messages` (the last is the user's), `failed_action` and `error`. It "
        "may have `neutral`, `success` and `abstract` (the user's turn in those conditions), "
        "`correct_action`, up to 8 `distractors` (a text, or `{action, error}`, which also serves as the "
        "placebo), `task` (items of one task are one cluster), `kind` and `setting`.",
    ),
    "probe": described(
        {**FLAG, "default": True}, "`false` runs only the rollouts, which any hosted model can play."
    ),
    "harnesses": described(
        list_of({"enum": list(rollouts.HARNESSES)}, default=list(rollouts.HARNESSES), uniqueItems=True),
        "By default all six. It must include `verbatim`, unless it is `[]`, which runs only the probe.",
    ),
    "steps": described(whole(3, 30, default=6), "The most steps of a rollout."),
    "prompts": described(material("protocol/prompts/echo"), "The folder of templates."),
    "ingredients": described(
        {**TEXT, "material": True},
        "The office, the problems or the games, by default those in `worlds/echo/`.",
    ),
    "trust_ingredients": described(FLAG, "Lets the code in an MBPP file run, to build the items."),
    "plan": described(
        material("analysis/echo.yaml"), "The analysis plan. Code and games must name their own."
    ),
}
ECHO = Study(_KEYS, (FIRST_LANGUAGE, GENERATOR, PARSER), EchoDesign, stand_in)
