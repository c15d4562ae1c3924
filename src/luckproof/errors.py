"""Failures that a user can act on. Each names the place, the cause and the way out.

    raise InputError("it is no endpoint.", document.where("by"), "Correct it.")

An error keeps those three apart, so that a command whose user typed options and no protocol can name them
in its own terms. Only `LuckproofError.words` makes a sentence of them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

KeyPath = tuple[str | int, ...]


class Place(str):
    """Where something is written. As a text it is `file:line: key`."""

    file: str
    line: int | None
    keys: KeyPath

    def __new__(cls, file: str, line: int | None = None, keys: KeyPath = ()) -> Self:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in keys).lstrip(".")
        text = f"{file}:{line}" if line else file
        place = super().__new__(cls, f"{text}: {key}" if key else text)
        place.file, place.line, place.keys = file, line, keys
        return place


def place_under(where: str, *keys: str | int) -> str:
    """The place of a key inside `where`, such as one of an endpoint's."""
    if isinstance(where, Place):
        return Place(where.file, where.line, (*where.keys, *keys))
    return ".".join((where, *map(str, keys)))


class WayOut(Enum):
    """The ways out that depend on how a run was started, in the words for a study folder."""

    ADD_PRICE = "Add `prices: {{{about}: {{input: 1.0, output: 4.0}}}}`, in dollars per million tokens."
    GO_ON = "To go on without pausing, add go_on={about} to --config."
    CORRECT_MODEL = (
        "Correct it, and if the protocol is frozen record that with `luckproof amend` (`--withdraw` closes "
        "an endpoint that is gone)."
    )
    CORRECT_PARAMS = (
        "Correct the endpoint's params, and if the protocol is frozen record that with `luckproof amend`."
    )
    REHEARSE = (
        "`luckproof run NAME --target rehearsal` runs the same study on simulated agents, with no model."
    )
    HIDE_KEY = "Remove it, put it in an environment variable, and name that variable under `api_key_env`."
    EXPORT_KEY = "Export {about}, or name another variable under `api_key_env`."
    ADD_ADDRESS = "Give your server's under `api_base` or `api_base_env`."
    SERVE_MODEL = "Serve it with vLLM or the like, and name it as hosted_vllm/NAME with an `api_base`."
    SET_CONTEXT = "Set `num_ctx` under `params` to hold your longest prompt and its reply, such as 32768."
    RAISE_TIMEOUT = "Raise `timeout_s` and run the same command."
    ONE_PROCESS = "Set `function_processes` to 1 and run the same command: every reply so far is kept."
    NO_STORE = (
        "Take out of that file what the calls have added. Keep the store in memory, or in a temporary folder "
        "that each call makes. If no call can find there what another left, set `stateless_functions`."
    )


WaysOut = str | WayOut | tuple[str | WayOut, ...]


@dataclass(frozen=True)
class Problem:
    cause: str
    place: str = ""
    """A `Place`, or else the name of an option, an endpoint or the like."""
    way_out: WaysOut = ""
    about: str = ""
    """What a `WayOut` names, such as an endpoint's id."""


class LuckproofError(Exception):
    exit_code = 1

    def __init__(self, cause: str, place: str = "", way_out: WaysOut = "", about: str = "") -> None:
        super().__init__(cause)
        self.problems = [Problem(cause, place, way_out, about)]

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """One error with a line for each distinct problem."""
        error = cls.__new__(cls)
        error.problems = list(dict.fromkeys(problems))
        error.args = (str(error),)
        return error

    def prefixed(self, name: str) -> Self:
        """The same error, said of something larger, such as an endpoint."""
        first, *others = self.problems
        return self.of([replace(first, place=f"{name}: {first.place}" if first.place else name), *others])

    def words(self, name_of: Callable[[Place], str] = str, ways: Mapping[WayOut, str] | None = None) -> str:
        """The message. A command may give its own names for places, and its own words for ways out."""
        lines = []
        for problem in self.problems:
            place = name_of(problem.place) if isinstance(problem.place, Place) else problem.place
            said = problem.cause
            for way in problem.way_out if isinstance(problem.way_out, tuple) else [problem.way_out]:
                if isinstance(way, WayOut):
                    said += " " + (ways or {}).get(way, way.value).format(about=problem.about)
                elif way:
                    said += f" {way}"
            lines.append(f"{place}: {said}" if place else said)
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.words()


class InputError(LuckproofError):
    """A file, argument or variable that the user supplies is wrong."""

    exit_code = 2


class RecordError(LuckproofError):
    """A stored record is damaged, incomplete or differs from what it claims."""


class UnfinishedError(LuckproofError):
    """The run cannot go on for now. Nothing is lost, and the same command resumes it."""
