"""The simulated agent of a declared design: it answers so that each measure has its assumed mean.

Without an assumption it answers at random among what is valid, whatever the cell, so no effect is planted.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist, fmean
from typing import Any

from jinja2 import nodes

from luckproof.designs.answers import MADE_UP_TEXT, Answer
from luckproof.designs.measures import Measure
from luckproof.designs.step_calls import Call
from luckproof.designs.worlds import is_number
from luckproof.protocol.assumed import ASSUMED, assumed_mean
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.draws import Draws
from luckproof.protocol.validation import mapping

PARAMS = mapping({"assumed": ASSUMED})
_NORMAL = NormalDist()
_QUANTILES = [_NORMAL.inv_cdf((step + 0.5) / 400) for step in range(400)]
_MOST_TURNS = 12
_SCALES = (1, 0.1, 0.5, 0.9, 1.1, 2, 10)
_USUAL_WIDTH = 100
"""The width of the span of numbers that it gives where a range has no end."""
_USUAL_SURPRISE = 8
"""How far below 0 its scores lie at least, in nats, so that one of them can be aimed at any share."""


@dataclass(frozen=True)
class Agent:
    assumed: Json

    def reply(self, request: Request, key: Key, draws: Draws) -> Reply:
        call: Call = request.origin
        # The row is about the subject: under a judge, not the one that answers.
        subject = key.place.partition("/")[0] if call.stage.names_subject else key.endpoint
        part = key.place.rpartition("/")[2] if call.stage.parts and not call.first else call.step.parts[0]
        # A step's calls are answered from one set of values, since a measure may read several of them.
        shared = key
        if call.stage.parts:
            shared = key._replace(place=key.place.removesuffix(part) + call.step.name)
        values = self._values(call, shared, subject, draws)
        if values is None:
            return Reply("", "empty")
        if request.continuation:
            return Reply(logprob=values[part], tokens=1)
        reply = call.reply_with({answer: values[answer.name] for answer in call.answers})
        return reply if call.answers else replace(reply, text=MADE_UP_TEXT)

    def _values(self, call: Call, key: Key, subject: str, draws: Draws) -> Json | None:
        values = {a.name: _at_random(a, draws, "answer", key, a.name) for a in call.answers}
        free = list(call.answers)
        for name, assumed in self.assumed.items():
            measure, known = call.stage.measures.get(name), call.variables | values
            if not measure or (len(call.stage.steps) > 1 and measure.answers.isdisjoint(values)):
                continue
            if draws.uniform("missing", key, name) < assumed["missing"]:
                return None
            found = next((answer for answer in free if answer.name in measure.expression.uses), None)
            if found and measure.uses <= known.keys() and measure.holds_in(known):
                free.remove(found)
                target = _target(measure, assumed, call, key, subject, draws)
                values[found.name] = _aimed(measure, found, known, target, draws.uniform("pick", key, name))
        return values


PRESETS = {"as-assumed": Agent({})}


def stand_in(position: int, assumed: Json) -> tuple[str, Json]:
    return "simulated/as-assumed", {"assumed": assumed}


def _at_random(answer: Answer, draws: Draws, *label: object) -> Any:
    draw, options = draws.uniform(*label), answer.options
    if answer.type == "list":
        items = draws.shuffled(options, *label) or [MADE_UP_TEXT]
        return items if answer.ranking else items[: 1 + int(draw * len(items))]
    if answer.scored:
        return -_USUAL_SURPRISE * (1 + draw)
    if options or answer.type == "boolean":
        options = options or (True, False)
        return options[int(draw * len(options))]
    if answer.type == "text":
        return MADE_UP_TEXT
    least = answer.least if math.isfinite(answer.least) else min(1, answer.most - _USUAL_WIDTH)
    most = answer.most if math.isfinite(answer.most) else least + _USUAL_WIDTH
    return least + draw * (most - least)


def _target(measure: Measure, assumed: Json, call: Call, key: Key, subject: str, draws: Draws) -> float:
    """What the measure should be in this call: for a yes or no, the chance of a yes."""

    def normal(*label: object) -> float:
        return _NORMAL.inv_cdf(max(draws.uniform(measure.name, *label), 1e-12))

    levels = call.variables | {"endpoint": subject} | call.stage.own_values(subject, call.variables)
    mean, spread = assumed_mean(assumed, levels), assumed["world_spread"]
    shift = 0.0
    if spread:  # Every endpoint meets the same worlds.
        cell = call.stage.place(call.variables)
        shift = spread * (normal("world", key.world) + normal("cell", key.world, cell)) / math.sqrt(2)
    if not measure.binary:
        return float(mean + shift + assumed["noise"] * normal("noise", key))
    return _logistic(_centre(mean, spread) + shift) if 0 < mean < 1 else mean


def _logistic(log_odds: float) -> float:
    return 0.5 + math.tanh(log_odds / 2) / 2


@cache
def _centre(rate: float, spread: float) -> float:
    """The log odds around which worlds must scatter for their mean rate to be `rate`. Found by halving."""
    low, high = -60.0, 60.0
    for _ in range(40):
        middle = (low + high) / 2
        is_too_high = fmean(_logistic(middle + spread * z) for z in _QUANTILES) > rate
        low, high = (low, middle) if is_too_high else (middle, high)
    return (low + high) / 2


def _aimed(measure: Measure, answer: Answer, known: Json, target: float, draw: float) -> Any:
    """A value of the answer at which the measure's expectation is `target`, or as near as it can be."""

    def measured(value: Any) -> float | None:
        return measure.value(known | {answer.name: value})

    if answer.type == "number" and not answer.options and not measure.binary:
        exact = _along_a_line(measured, known[answer.name], target)
        if exact is not None and answer.least <= exact <= answer.most:
            return exact
    candidates = _lists(answer, known) if answer.type == "list" else answer.options
    candidates = candidates or _candidates(measure, answer, known)
    results = [(result, value) for value in candidates if (result := measured(value)) is not None]
    if not results:
        return known[answer.name]
    below = max((result for result, _ in results if result <= target), default=min(r for r, _ in results))
    above = min((result for result, _ in results if result >= target), default=below)
    # Between the two nearest results, in the shares that give the target on average.
    share = (target - below) / (above - below) if above > below else 0
    wanted, place = (above, draw / share) if draw < share else (below, (draw - share) / (1 - share))
    matching = [value for result, value in results if result == wanted]
    return matching[min(int(place * len(matching)), len(matching) - 1)]


def _along_a_line(measured: Callable[[float], float | None], start: float, target: float) -> float | None:
    """The answer at which a linear measure gives `target`, from two points. None if it is not linear."""
    first, second = measured(start), measured(start + 1)
    if first is None or second is None or first == second:
        return None
    value = start + (target - first) / (second - first)
    found = measured(value)
    return value if found is not None and math.isclose(found, target, rel_tol=1e-6, abs_tol=1e-9) else None


def _lists(answer: Answer, known: Json) -> list[list[Any]]:
    """The random list turned so that each item comes at each place, and unless it is a ranking, cut short."""
    items = [*known[answer.name], *(option for option in answer.options if option not in known[answer.name])]
    turned = [items[start:] + items[:start] for start in range(len(items))][:_MOST_TURNS]
    return turned if answer.ranking else [one[: end + 1] for one in turned for end in range(len(turned))]


def _candidates(measure: Measure, answer: Answer, known: Json) -> list[Any]:
    """Values worth trying: those that the measure or the world names, and for a number those around them."""
    if answer.type == "boolean":
        return [True, False]
    if answer.scored:
        return [step / 8 for step in range(-24 * _USUAL_SURPRISE, 1)]
    named = [node.value for node in measure.expression.tree.find_all(nodes.Const)]
    named += [*known["world"].values(), *(known[name] for name in sorted(measure.expression.uses))]
    if answer.type == "text":
        return [MADE_UP_TEXT, *(value for value in named if isinstance(value, str) and value.strip())]
    numbers = [n for n in (*named, answer.least, answer.most) if is_number(n) and math.isfinite(n)]
    around = (n * scale + step for n in numbers for scale in _SCALES for step in (0, -1, 1))
    return [value for value in dict.fromkeys(around) if answer.least <= value <= answer.most]
