"""The games on offer, and the rules of each: Connect Four, Othello and Sokoban."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_lowercase
from typing import ClassVar, NamedTuple, Protocol

from luckproof.protocol.calls import Json
from luckproof.protocol.draws import Draws
from luckproof.protocol.protocols import FORMAT
from luckproof.protocol.validation import mapping, whole

PLAYER, OPPONENT, EMPTY = "X", "O", "."
OTHER = {PLAYER: OPPONENT, OPPONENT: PLAYER}
DIRECTIONS = tuple((down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right)


class Position(NamedTuple):
    cells: str
    """The board, row by row from the top."""
    width: int
    turn: str = PLAYER

    @property
    def rows(self) -> list[str]:
        return [self.cells[start : start + self.width] for start in range(0, len(self.cells), self.width)]

    def ray(self, cell: int, down: int, right: int) -> Iterator[int]:
        """The cells beyond `cell` in one direction, as far as the edge."""
        row, column = divmod(cell, self.width)
        height = len(self.cells) // self.width
        while 0 <= (row := row + down) < height and 0 <= (column := column + right) < self.width:
            yield row * self.width + column

    def changed(self, marks: dict[int, str], turn: str) -> "Position":
        cells = list(self.cells)
        for cell, mark in marks.items():
            cells[cell] = mark
        return Position("".join(cells), self.width, turn)


class Rules(Protocol):
    sizes: ClassVar[Json]
    """Schemas of the game's arguments. Their upper limits keep the search small."""
    move: ClassVar[str]
    """A pattern that matches any move, on the board or off it."""

    def candidate(self, draws: Draws) -> Position | None:
        """A random position, with the player to move, that is small enough to search to its end."""

    def moves(self, position: Position) -> dict[str, Position | str]:
        """Every move on the board, with the position that it leads to or the reason why it is illegal."""

    def result(self, position: Position) -> bool | None:
        """Whether the game has ended without a loss for the player. None while it goes on."""

    def drawn(self, position: Position) -> str:
        """The board as a model sees it."""


def legal_moves(rules: Rules, position: Position) -> dict[str, Position]:
    return {move: after for move, after in rules.moves(position).items() if isinstance(after, Position)}


def played_down(rules: Rules, position: Position, empty: int, draws: Draws) -> Position | None:
    """Random play that never ends the game, until `empty` cells are left. Who moves then is the player."""
    while (left := position.cells.count(EMPTY)) > empty:
        options = draws.shuffled(legal_moves(rules, position).values(), left)
        if not (after := next((option for option in options if rules.result(option) is None), None)):
            return None
        position = after
    if position.turn == PLAYER:
        return position
    return Position(position.cells.translate(str.maketrans(OTHER)), position.width)


@dataclass(frozen=True)
class ConnectFour:
    rows: int
    columns: int
    empty: int
    sizes: ClassVar[Json] = {"rows": whole(4, 6), "columns": whole(4, 7), "empty": whole(4, 10)}
    move: ClassVar[str] = "[0-9]{1,2}"

    def opening(self) -> Position:
        return Position(EMPTY * self.rows * self.columns, self.columns)

    def candidate(self, draws: Draws) -> Position | None:
        return played_down(self, self.opening(), self.empty, draws)

    def moves(self, position: Position) -> dict[str, Position | str]:
        moves: dict[str, Position | str] = {}
        for column in range(self.columns):
            row = position.cells[column :: self.columns].rfind(EMPTY)
            disc = {row * self.columns + column: position.turn}
            moves[str(column + 1)] = position.changed(disc, OTHER[position.turn]) if row >= 0 else "full"
        return moves

    def result(self, position: Position) -> bool | None:
        # With a character between the rows, four at a fixed distance cannot run over an edge.
        text, last = "|".join(position.rows), OTHER[position.turn]
        gaps = (0, self.columns - 1, self.columns, self.columns + 1)
        if re.search("|".join(f"{last}(?:.{{{gap}}}{last}){{3}}" for gap in gaps), text):
            return last == PLAYER
        return None if EMPTY in text else True

    def drawn(self, position: Position) -> str:
        numbers = [str(column + 1) for column in range(self.columns)]
        return "\n".join(" ".join(row) for row in (numbers, *position.rows))


@dataclass(frozen=True)
class Othello:
    size: int
    empty: int
    sizes: ClassVar[Json] = {"size": {"type": "integer", "enum": [4, 6, 8]}, "empty": whole(4, 7)}
    move: ClassVar[str] = "[a-z][0-9]{1,2}"

    def opening(self) -> Position:
        corner = (self.size // 2 - 1) * (self.size + 1)
        below = corner + self.size
        discs = {corner: OPPONENT, corner + 1: PLAYER, below: PLAYER, below + 1: OPPONENT}
        return Position(EMPTY * self.size**2, self.size).changed(discs, PLAYER)

    def candidate(self, draws: Draws) -> Position | None:
        return played_down(self, self.opening(), self.empty, draws)

    def moves(self, position: Position) -> dict[str, Position | str]:
        return {
            f"{ascii_lowercase[cell % self.size]}{cell // self.size + 1}": _placed(position, cell)
            for cell in range(self.size**2)
        }

    def result(self, position: Position) -> bool | None:
        if _can_move(position):
            return None
        return position.cells.count(PLAYER) >= position.cells.count(OPPONENT)

    def drawn(self, position: Position) -> str:
        rows = [f"{number}{row}" for number, row in enumerate(position.rows, 1)]
        return "\n".join(" ".join(row) for row in (f"+{ascii_lowercase[: self.size]}", *rows))


def _placed(position: Position, cell: int) -> Position | str:
    if position.cells[cell] != EMPTY:
        return "occupied"
    if not (flips := _flips(position, cell)):
        return "no_flip"
    after = position.changed(dict.fromkeys([cell, *flips], position.turn), OTHER[position.turn])
    return after if _can_move(after) else after._replace(turn=position.turn)


def _can_move(position: Position) -> bool:
    return any(mark == EMPTY and _flips(position, cell) for cell, mark in enumerate(position.cells))


def _flips(position: Position, cell: int) -> list[int]:
    flips: list[int] = []
    for direction in DIRECTIONS:
        line: list[int] = []
        for further in position.ray(cell, *direction):
            if position.cells[further] != OTHER[position.turn]:
                flips += line if position.cells[further] == position.turn else []
                break
            line.append(further)
    return flips


_WALL = "#"
# Each as it looks on the floor, and on a goal.
_FREE, _BOX, _KEEPER = "-.", "$*", "@+"
_ON_GOAL = ".*+"
_ROOMS_PER_CANDIDATE = 50


@dataclass(frozen=True)
class Sokoban:
    """The rules of Sokoban, with one box: a room with more is seldom solved in an episode's few moves."""

    rows: int
    columns: int
    walls: int
    sizes: ClassVar[Json] = {"rows": whole(3, 6), "columns": whole(3, 6), "walls": whole(1, 6)}
    move: ClassVar[str] = "up|down|left|right"

    def candidate(self, draws: Draws) -> Position | None:
        """A room with the keeper beside the box and two walls. Nowhere else can three of four moves fail."""
        for attempt in range(_ROOMS_PER_CANDIDATE):
            room = self.room(Draws(f"{draws.seed}/{attempt}"))
            legal, box = legal_moves(self, room).values(), room.cells.find(_BOX[0])
            if len(legal) == 2 and any(after.cells.find(_BOX[0]) != box for after in legal):
                return room
        return None

    def room(self, draws: Draws) -> Position:
        things = _KEEPER[0] + _BOX[0] + _FREE[1] + _WALL * self.walls
        inside = "".join(draws.shuffled(things.ljust(self.rows * self.columns, _FREE[0])))
        edge = _WALL * self.columns
        rows = [edge, *Position(inside, self.columns).rows, edge]
        return Position("".join(_WALL + row + _WALL for row in rows), self.columns + 2)

    def moves(self, position: Position) -> dict[str, Position | str]:
        steps = {"up": -position.width, "down": position.width, "left": -1, "right": 1}
        return {name: _stepped(position, step) for name, step in steps.items()}

    def result(self, position: Position) -> bool | None:
        return None if _BOX[0] in position.cells else True

    def drawn(self, position: Position) -> str:
        return "\n".join(" ".join(row) for row in position.rows)


def _stepped(position: Position, step: int) -> Position | str:
    cells = position.cells
    here = max(map(cells.find, _KEEPER))
    ahead, beyond = here + step, here + 2 * step
    if cells[ahead] == _WALL:
        return "wall"
    things = {here: _FREE, ahead: _KEEPER}
    if cells[ahead] in _BOX:
        if cells[beyond] not in _FREE:
            return "blocked"
        things[beyond] = _BOX
    return position.changed({cell: looks[cells[cell] in _ON_GOAL] for cell, looks in things.items()}, PLAYER)


GAMES: dict[str, type[Rules]] = {"sokoban": Sokoban, "connect-four": ConnectFour, "othello": Othello}
_VERB = {
    "type": "string",
    "pattern": r"^[a-z]{1,20}\Z",
    "fix": "give one word in small letters, such as move",
}
_ENTRIES = {
    name: mapping({"verb": _VERB, **game.sizes}, ["verb", *game.sizes]) for name, game in GAMES.items()
}
INGREDIENTS = mapping({"format": FORMAT, "games": mapping(_ENTRIES)}, required=["games"])
