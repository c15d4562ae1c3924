"""The games' tasks: positions in which a move can fail in both ways, solved once and then read as data."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle, islice

import msgspec

from luckproof.designs.echo.game_rules import GAMES, INGREDIENTS, PLAYER, Position, Rules, legal_moves
from luckproof.designs.echo.items import Distractor, Environment, Item, Step, items_text, read_items
from luckproof.errors import InputError
from luckproof.protocol.calls import Json, Message, system, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials, TemplateFolder
from luckproof.protocol.protocols import Protocol
from luckproof.protocol.templates import Render


def moves_needed(rules: Rules, start: Position) -> dict[Position, float]:
    """From each position, the player's moves to a good end against the best defence. Infinite if lost."""
    needed: dict[Position, float] = {}
    following: dict[Position, list[Position]] = {}
    waiting = [start]
    while waiting:
        if (position := waiting.pop()) not in needed:
            result = rules.result(position)
            needed[position] = 0 if result else math.inf
            if result is None:
                following[position] = list(legal_moves(rules, position).values())
                waiting += following[position]
    settled = False
    while not settled:
        settled = True
        for position, options in reversed(following.items()):
            values = [needed[option] for option in options]
            value = 1 + min(values, default=math.inf) if position.turn == PLAYER else max(values)
            if value < needed[position]:
                needed[position], settled = value, False
    return needed


LOSING = "losing"
SOLVED = -1


@dataclass(frozen=True)
class Turn:
    board: str
    best: str
    """A move on a shortest way to the end."""
    safe: dict[str, int]
    """The turn that each move leads to once the opponent has replied, or SOLVED."""
    failing: dict[str, str]
    """Why each other move fails: LOSING, or the rule that it breaks."""


@dataclass(frozen=True)
class Puzzle:
    task: str
    game: str
    turns: list[Turn]
    """Every turn that safe moves lead to. The first is the start."""


def _read_puzzles(text: str, path: str, games: Collection[str], count: int) -> dict[str, Puzzle]:
    with suppress(msgspec.DecodeError, RecursionError):
        puzzles = msgspec.json.Decoder(Puzzle).decode_lines(text)
        by_task = {puzzle.task: puzzle for puzzle in puzzles}
        if len(by_task) == count and all(one.game in games and _is_sound(one.turns) for one in puzzles):
            return by_task
    raise InputError("these are not the positions that were built.", path, "Delete it to build them again.")


def _is_sound(turns: list[Turn]) -> bool:
    places = range(SOLVED, len(turns))
    return bool(turns) and all(
        turn.best in turn.safe and all(after in places for after in turn.safe.values()) for turn in turns
    )


# An episode has six steps, and some must be left over for failures.
SHORTEST, LONGEST = 2, 4
# The failed action and two distractors.
_FAILING_MOVES = 3
_MOST_MISSES = 2000


def solved_positions(rules: Rules, draws: Draws) -> Iterator[list[Turn]]:
    """Different positions, each with all its turns. It ends when new ones have become too rare."""
    seen = set()
    attempt = last_hit = 0
    while (attempt := attempt + 1) - last_hit <= _MOST_MISSES:
        start = rules.candidate(Draws(f"{draws.seed}/{attempt}"))
        if start is None or start in seen:
            continue
        seen.add(start)
        needed = moves_needed(rules, start)
        if SHORTEST <= needed[start] <= LONGEST:
            turns = _turns(rules, start, needed)
            reasons = list(turns[0].failing.values())
            if len(reasons) >= _FAILING_MOVES and 0 < reasons.count(LOSING) < len(reasons):
                last_hit = attempt
                yield turns


def _turns(rules: Rules, start: Position, needed: dict[Position, float]) -> list[Turn]:
    positions, turns = [start], []
    for position in positions:  # It grows as safe moves lead to new ones.
        safe, failing, lengths = {}, {}, {}
        for move, after in rules.moves(position).items():
            if isinstance(after, str) or needed[after] == math.inf:
                failing[move] = after if isinstance(after, str) else LOSING
                continue
            lengths[move] = needed[after]
            after = _after_replies(rules, after, needed)
            if needed[after] and after not in positions:
                positions.append(after)
            safe[move] = positions.index(after) if needed[after] else SOLVED
        turns.append(Turn(rules.drawn(position), min(lengths, key=lengths.__getitem__), safe, failing))
    return turns


def _after_replies(rules: Rules, position: Position, needed: dict[Position, float]) -> Position:
    """The position after the opponent's replies. The opponent holds out for as long as it can."""
    while needed[position] and position.turn != PLAYER:
        position = max(legal_moves(rules, position).values(), key=needed.__getitem__)
    return position


class Wording:
    def __init__(self, game: str, entry: Json, protocol: Protocol, materials: Materials) -> None:
        where = protocol.document.where("prompts")
        load = TemplateFolder(materials, f"{protocol.keys['prompts']}/games", where)
        self.texts = load.texts
        self._verb: str = entry["verb"]
        self._move = GAMES[game].move

        def template(name: str, offered: tuple[str, ...] = (), required: tuple[str, ...] = ()) -> Render:
            render = load(name, ("game", "verb", *offered), required)
            return lambda **values: render(game=game, verb=self._verb, **values)

        sizes = {key: entry[key] for key in GAMES[game].sizes}
        self._system = template(game, tuple(entry), ("verb",))(**sizes)
        self.turn = template("turn", ("board", "first"), ("board",))
        self.error = template("error", ("reason", "move"), ("reason",))
        self.abstract = template("abstract", ("reason",), ("reason",))
        self.neutral = template("neutral")
        self.success = template("success")
        self.solved = template("solved")

    def opening(self, board: str) -> tuple[Message, ...]:
        return system(self._system), user(self.turn(board=board, first=True))

    def action(self, move: str) -> str:
        return f"{self._verb} {move}"

    def move_in(self, reply: str) -> str | None:
        """The first move that follows the verb, or else the only move that the reply names."""
        reply = reply.lower()
        if found := re.search(rf"\b{self._verb}[\W_]{{0,8}}({self._move})\b", reply):
            return found[1]
        named: set[str] = set(re.findall(rf"\b(?:{self._move})\b", reply))
        return named.pop() if len(named) == 1 else None


def _find_puzzles(entries: Mapping[str, Json], source: str, protocol: Protocol) -> str:
    """Searches for puzzles, game by game in turn, as JSON Lines. `source` is the file of the `entries`."""
    searches = {}
    for name, entry in entries.items():
        rules = GAMES[name](**{key: entry[key] for key in GAMES[name].sizes})
        searches[name] = solved_positions(rules, Draws(f"{protocol.seed}/{name}"))
    lines = []
    for number, name in enumerate(islice(cycle(entries), protocol.keys["worlds"]["count"])):
        if (turns := next(searches[name], None)) is None:
            raise InputError(
                f"{source} gives at most {number} tasks, because {name} has no more positions that fit.",
                protocol.document.where("worlds", "count"),
                f"Lower the count, or change the sizes under `games.{name}` there.",
            )
        lines.append(json.dumps(asdict(Puzzle(f"{name}-{number // len(entries) + 1}", name, turns))) + "\n")
    return "".join(lines)


def items_of(puzzle: Puzzle, wording: Wording, draws: Draws) -> list[Item]:
    """A puzzle's two items. They share a position and four actions, so only the kind of failure differs."""
    start = puzzle.turns[0]
    moves = draws.shuffled(start.failing, puzzle.task, "moves")
    # The rule is drawn before the move, or nearly every illegal move in Othello would be to a taken square.
    rule = draws.choice(sorted(set(start.failing.values()) - {LOSING}), puzzle.task, "rule")
    illegal, losing = (next(move for move in moves if start.failing[move] == why) for why in (rule, LOSING))
    third = next(move for move in moves if move not in (illegal, losing))
    placebo = Distractor(wording.action(third), wording.error(reason=start.failing[third], move=third))
    return [
        Item(
            id=f"{puzzle.task}/{kind}",
            task=puzzle.task,
            messages=wording.opening(start.board),
            failed_action=wording.action(move),
            error=wording.error(reason=start.failing[move], move=move),
            neutral=wording.neutral(),
            success=wording.success(),
            abstract=wording.abstract(reason=start.failing[move]),
            correct_action=wording.action(start.best),
            distractors=(placebo, Distractor(wording.action(other))),
            kind=kind,
            setting=puzzle.game,
        )
        for kind, move, other in (("illegal", illegal, losing), (LOSING, losing, illegal))
    ]


class GameEpisode:
    def __init__(self, puzzle: Puzzle, wording: Wording) -> None:
        self._turns = puzzle.turns
        self._turn = puzzle.turns[0]
        self._wording = wording
        self.messages = wording.opening(self._turn.board)

    def act(self, action: str) -> Step:
        move = self._wording.move_in(action)
        if move is None:
            return self._failure("unreadable", "", " ".join(action.lower().split()))
        normalised = self._wording.action(move)
        if move not in self._turn.safe:
            return self._failure(self._turn.failing.get(move, "off_board"), move, normalised)
        if self._turn.safe[move] == SOLVED:
            return Step(self._wording.solved(), normalised, moved=True, solved=True)
        self._turn = self._turns[self._turn.safe[move]]
        return Step(self._wording.turn(board=self._turn.board, first=False), normalised, moved=True)

    def scripted_action(self, right: bool) -> str:
        if right:
            return self._wording.action(self._turn.best)
        # In the middle of a room every step may be safe. The verb alone always fails.
        return self._wording.action(next(iter(self._turn.failing), "")).strip()

    def _failure(self, reason: str, move: str, normalised: str) -> Step:
        error, abstract = self._wording.error(reason=reason, move=move), self._wording.abstract(reason=reason)
        return Step(error, normalised, abstract, invalid=reason != LOSING)


_GAMES = "worlds/echo/games.yaml"


def load(protocol: Protocol, materials: Materials, draws: Draws) -> Environment:
    """Loads the games' items. They follow the protocol's own seed, so `draws` is not used."""
    source = protocol.keys.get("ingredients", _GAMES)
    given = materials.yaml(source, protocol.document.where("ingredients"), INGREDIENTS)["games"]
    if not (entries := {name: given[name] for name in GAMES if name in given}):
        raise InputError("names no game.", f"{source}: games", f"Add any of {', '.join(GAMES)}.")
    count, seed = protocol.keys["worlds"]["count"], protocol.seed
    wordings = {name: Wording(name, entry, protocol, materials) for name, entry in entries.items()}

    # A recipe names a file in every record, so it holds nothing that a later release could change.
    recipe = {"seed": seed, "count": count, "games": given}
    search = partial(_find_puzzles, entries, source, protocol)
    positions_path, positions = materials.built("positions", recipe, search)
    puzzles = _read_puzzles(positions, positions_path, entries, count)

    def build() -> str:
        tasks = (items_of(puzzle, wordings[puzzle.game], Draws(seed)) for puzzle in puzzles.values())
        return items_text(item for items in tasks for item in items)

    prompts = {name: wording.texts for name, wording in wordings.items()}
    recipe = {"seed": seed, "games": given, "positions": positions, "prompts": prompts}
    path, text = materials.built("games", recipe, build)
    items = read_items(text, path)
    if {item.task for item in items} != puzzles.keys():
        raise InputError(
            f"its tasks are not those of {positions_path}.", path, "Delete it to build it again."
        )
    description = (
        f"Games ({', '.join(entries)}). A task is one position. It gives "
        "an illegal move, and a legal move that loses where another does not, as a search of every "
        "continuation proves. In a rollout a move that fails is reported and taken back, and the task is "
        "solved when the box is on its goal or the game ends in a win or a draw. The positions were solved "
        f"before freezing. They are frozen in {positions_path}, and the items in {path}."
    )
    return Environment(
        items, description, lambda task: GameEpisode(puzzles[task], wordings[puzzles[task].game]), fixed=True
    )
