"""A contrast in everyday words: the means on its two sides, and where each was measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from luckproof.analysis.plan.terms import VALUE, Contrast, Plan, Side
from luckproof.report.findings import Findings
from luckproof.report.numbers import amount, joined, percent

_MOST_PAIRS = 2
Levels = Mapping[str, tuple[str, ...]]
Say = Callable[[Levels], str]


@dataclass(frozen=True)
class Mean:
    """One side of a contrast."""

    value: float
    text: str
    levels: Levels
    """The mean's levels of each factor that it does not average over in full."""
    model: str | None


Group = tuple[str, list[tuple[str, Mean]]]
"""The words that some means share, and each with the words that set it apart."""


@dataclass(frozen=True)
class Rates:
    sentences: str
    estimate_is: str
    """How the estimate follows from the means, where that is not plain."""
    difference: float
    groups: list[Group]


def rates_of(found: Findings, contrast: Contrast, endpoint: str, with_names: bool = True) -> Rates | None:
    """The means behind a contrast, in words. None where one is lacking, or there are too many to say."""
    added, taken = list[Mean](), list[Mean]()
    for side in _ends_of(contrast) or contrast.sides:
        if not (mean := _mean(found, contrast, side, endpoint)):
            return None
        (added if side.is_added else taken).append(mean)
    say, phrase = partial(_words, found.plan, with_names), found.plan.phrases.measures[contrast.measure.name]
    difference = sum(mean.value for mean in added) - sum(mean.value for mean in taken)
    if len(added) == 1 and not taken:
        said = phrase.replace(VALUE, added[0].text)
        setting = say(added[0].levels)
        return Rates(_sentence(setting, said), "", difference, [(setting, [("", added[0])])])
    if len(added) != len(taken) or not 0 < len(added) <= _MOST_PAIRS:
        return None
    groups = [_group(say, added[0], taken[0])]
    first = _comparison(phrase, groups[0])
    if len(added) == 1:
        return Rates(first, "", difference, groups)
    # Turned round, the second pair reads in the order of the first.
    one, other = taken[1], added[1]
    groups.append(_group(say, one, other))
    if _apart(one, other) == _apart(added[0], taken[0]):
        second = _sentence(groups[1][0], f"the figures were {one.text} and {other.text}")
    else:
        second = _comparison(phrase, groups[1])
    return Rates(f"{first} {second}", "the first gap less the second", difference, groups)


def _ends_of(contrast: Contrast) -> list[Side]:
    """The two sides of a plain slope: the cells at its lowest level, and those at its highest."""
    part = contrast.parts[0]
    if not part.along or len(set(part.terms)) > 1 or contrast.between or len(contrast.signed_parts) > 1:
        return []
    sides = []
    for is_lowest, end in ((True, min(part.along)), (False, max(part.along))):
        cells = [cell for cell, at in zip(part.weights, part.along, strict=True) if at == end]
        sides.append(Side(is_lowest, dict.fromkeys(cells, 1 / len(cells)), (part.worlds,)))
    return sides


def _mean(found: Findings, contrast: Contrast, side: Side, endpoint: str) -> Mean | None:
    measure, value = contrast.measure, 0.0
    places = []
    for worlds in side.worlds:
        for cell, weight in side.weights.items():
            estimate = found.estimate(measure.cell_name(cell, worlds), side.endpoint or endpoint)
            if estimate is None:
                return None
            value += weight * estimate / len(side.worlds)
            places.append({**measure.by_factor(cell), **worlds})
    levels = {}
    for name in places[0]:
        taken = dict.fromkeys(place[name] for place in places)
        if len(taken) == 1 or len(taken) < len(measure.levels.get(name, ())):
            levels[name] = tuple(taken)
    text = percent(value) if measure.is_rate else amount(value)
    return Mean(value, text, levels, side.endpoint and found.facts.name_of(side.endpoint))


def _group(say: Say, one: Mean, other: Mean) -> Group:
    """The words that two means share, and each mean with the words that set it apart."""
    shared = say({name: at for name, at in one.levels.items() if other.levels.get(name) == at})
    if one.model and one.model == other.model:
        shared = joined(f"on {one.model}", shared)
    here, there = (joined(say(levels), model and f"on {model}") for levels, model in _apart(one, other))
    return shared, [(here, one), (there, other)]


def _comparison(phrase: str, group: Group) -> str:
    setting, ((here, one), (there, other)) = group
    said = f"{phrase.replace(VALUE, one.text)} {here}".strip()
    return _sentence(setting, joined(f"{said}, against {other.text}", there))


def _apart(one: Mean, other: Mean) -> list[tuple[Levels, str | None]]:
    """For each of two means, the levels and the model that the other does not have."""
    return [
        (
            {name: at for name, at in mean.levels.items() if rest.levels.get(name) != at},
            None if mean.model == rest.model else mean.model,
        )
        for mean, rest in ((one, other), (other, one))
    ]


def _words(plan: Plan, with_names: bool, levels: Levels) -> str:
    """Levels in words: the authors' phrases, with the levels' own names since nothing checks those."""
    phrases, words, named, bare = plan.phrases.levels, [], [], []
    for name, taken in levels.items():
        if all((name, at) in phrases for at in taken):
            words.append(" or ".join(filter(None, (phrases[name, at] for at in taken))))
            is_telling = all(at[0].isalpha() and at not in ("true", "false") for at in taken)
            named.append(_any_of(taken) if is_telling else f"{name}: {_any_of(taken)}")
        else:
            bare.append(f"{name} is {_any_of(taken)}")
    if named and with_names:
        words.append(f"({', '.join(named)})")
    if bare:
        words.append(f"where {' and '.join(bare)}")
    return joined(*words)


def _any_of(levels: Sequence[str]) -> str:
    numbers = sorted(map(int, levels)) if all(map(str.isdecimal, levels)) else []
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return " or ".join(levels)


def _sentence(setting: str, said: str) -> str:
    text = f"{setting}, {said}." if setting else f"{said}."
    return text[0].upper() + text[1:]
