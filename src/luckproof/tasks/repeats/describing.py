"""A failed call in words that leave out its text. A harness calls this, so it loads no other package."""

from collections.abc import Collection, Mapping
from typing import Any

from luckproof.designs.echo.failure_text import without_call
from luckproof.tasks.repeats.transcript import Arguments

_OPENING = "Your last call failed and is not shown."
"""The tools environment's own sentence, so that a harness gets the wording that the study measures."""


def describe(
    tool: str,
    arguments: Mapping[str, Any] | str | None,
    error: str | BaseException,
    parameters: Collection[str] | None = None,
) -> str:
    if isinstance(error, BaseException):
        error = f"{type(error).__name__}: {error}".removesuffix(": ")
    if not (isinstance(tool, str) and isinstance(error, str)):
        raise TypeError("`tool` must be the tool's name, and `error` a string or an exception.")
    if isinstance(parameters, str):
        raise TypeError("`parameters` must be a collection of names, not one string.")
    cause = without_call(tool, _named(arguments), error, parameters).strip()
    return f"{_OPENING} {cause}".rstrip()


def _named(arguments: Mapping[str, Any] | str | None) -> Mapping[str, Any]:
    if isinstance(arguments, Mapping):
        return {str(name): value for name, value in arguments.items()}
    if not isinstance(arguments, str | None):
        raise TypeError("`arguments` must be a mapping, or the text that the model wrote.")
    read = Arguments.read(arguments)
    return read.value if isinstance(read.value, dict) else {"": read.values()}
