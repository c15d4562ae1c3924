"""Whether the words after a number are the unit that was asked for. No unit is ever converted."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib.resources import files
from itertools import islice, pairwise
from typing import NamedTuple

from luckproof.designs.reading.cues import (
    UNSPACED,
    is_common,
    lean_to_english,
    may_use_a_decimal_comma,
    word_set,
)
from luckproof.designs.reading.plain import plain

_TOKEN = re.compile(
    rf"\d+(?:[.,]\d+)*|[{UNSPACED}]|(?:(?![{UNSPACED}])[^\W\d_²³]|[\u0300-\u036f\u0900-\u0963\u0981-\u09e3])+"
    r"(?:'[a-z]+)?|\S"
)
_LONGEST_SPELLING = 16
_MOST_LINES, _LONGEST_LINE = 20, 2000
_SAYS_NOTHING = word_set(
    """a an of in at for on from per each every the total altogether overall left remaining more tall high
    long wide deep old away exactly approximately approx roughly st nd rd th"""
)
_ON_A_SCALE = ("point", "pt", "star")
_DENIES = ("not", "never", "than", "instead", "avoid", "don't", "nicht", "pas")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")
_LETTER = re.compile(r"(?<=[<\[])[A-Za-z](?=[>\]])")
_SCALE = "scale"
_OR = r"(?:\b(?:or|ou?|oder|oppure|eller|или|veya|atau)\b(?: (?:in|en|em)\b)?|或 ?者?|还 ?是|ま ?た ?は)"
_IMPERIAL = ("inch", "foot", "yard", "mile", "ounce", "pound", "gallon", "fahrenheit")
_BEFORE_A_UNIT = ("in", "en", "em", "use", "either", "用", "(", "<", "[")
_ASKS = re.compile(
    r"\?|回答|请|\b(?:your|may|can|must) answer\b"
    r"|^\W*(?:please |now |always |then )?(?:answer|reply|give|use|estimate|express|state|report|say"
    r"|write|antworte|gib|responde|indica|réponds|répondez|donnez?)\b",
    re.IGNORECASE,
)
_FROM_TO = re.compile(r"\b[01](?: \([^()]*\))? ?(?:to|and|bis|a|à|到|至|[-–]) ?(\d{1,3})\b")
_RATING = re.compile(r"(?:score|rating|grade|confidence)$")
_A_CHANCE = re.compile(r"\b(?:probability|chance|how likely)\b", re.IGNORECASE)
_AGE = re.compile(r"\b(?:how old|age)\b", re.IGNORECASE)
_BESIDE = 40
_LONGEST_SCALE = 100
"""The highest end of a range that may be a rating's, on which a judged text's `7 minutes` do not bear."""


class Unit(NamedTuple):
    measures: str
    """What it measures, such as length. Empty for a word that is not in the table, such as `apples`."""
    name: str


_POUND, _STERLING = Unit("mass", "pound"), Unit("money", "GBP")
"""The weight and the currency, which share one word."""


class _Term(NamedTuple):
    """A unit or another word, where it stands in a text."""

    unit: Unit
    before: Sequence[str]
    """The few tokens before it."""
    written: str

    @property
    def is_a_quantity(self) -> bool:
        """Whether it follows a number, as in `2 km` or `$5`, which state something and ask for nothing."""
        return any(token[0].isdigit() for token in self.before[-1:])

    @property
    def may_ask(self) -> bool:
        """Whether a prompt may be asking for it. In `2 km` and `not in feet` it is not."""
        return not (self.is_a_quantity or any(token in _DENIES for token in self.before))


def _tokens(text: str) -> list[str]:
    text = re.sub(r"\^([23])", lambda power: "²³"[int(power[1]) - 2], text.lower().replace("µ", "μ"))
    text = text.replace("℃", "°c").replace("℉", "°f").replace("º", "°")
    if "pies" in text and lean_to_english(text) < 0:  # Spanish for feet, and also an English word.
        text = re.sub(r"\bpies\b", "ft", text)
    return _TOKEN.findall(re.sub(r"([$€£¥₹₩₽]) ?(\d[\d.,]*\d|\d)", r"\2 \1", text).replace("-", " "))


@cache
def _spellings() -> dict[tuple[str, ...], tuple[Unit, bool]]:
    """Each spelling's tokens, with its unit and whether it is English."""
    table = {}
    for line in files(__package__).joinpath("unit_spellings.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            measures, name, english, others = line.split("|")
            for spellings in (others, english):
                for spelling in filter(None, spellings.split(",")):
                    table[tuple(_tokens(spelling))] = Unit(measures, name), spellings is english
    return table


@cache
def _beginnings() -> frozenset[str]:
    return frozenset(spelling[0] for spelling in _spellings())


def _terms(text: str) -> Iterator[_Term]:
    """The text's units, by their longest spelling, and its other words."""
    tokens, at = _tokens(text), 0
    while at < len(tokens):
        most = min(_LONGEST_SPELLING, len(tokens) - at) if tokens[at] in _beginnings() else 0
        length = next((n for n in range(most, 0, -1) if tuple(tokens[at : at + n]) in _spellings()), 0)
        before, written = tokens[max(at - 3, 0) : at], tokens[at : at + (length or 1)]
        if length:
            yield _Term(_spellings()[tuple(written)][0], before, "".join(written))
        elif written[0][0].isalpha():
            yield _Term(Unit("", _singular(written[0])), before, written[0])
        at += len(written)


def _singular(word: str) -> str:
    """A stem that is equal for a word's singular and plural."""
    word = {"people": "person", "children": "child", "men": "man", "women": "woman"}.get(word, word)
    return re.sub(r"(?<=..)(?:ies|ie|y|es|e|s)$", "", word)


def _named(text: str) -> list[_Term]:
    """The terms of prose, in which `m`, `s` or `second` is a unit only where one is expected."""
    return [
        term
        for term in _terms(text)
        if not (term.unit.measures and re.fullmatch("[a-z]|second", term.written))
        or term.is_a_quantity
        or any(token in ("in", "en", "em", "per", "(", "<", "[", ">") for token in term.before[-1:])
    ]


def _offers_a_choice(text: str) -> bool:
    """Whether the text offers a choice of units. `metres/feet` does, and `mg/kg` does not."""
    text = re.sub(r"\bor,[^,.]{1,25},", "or", text)  # As in `or, if you prefer, in feet`.
    for first, second in pairwise(term for term in _terms(text) if term.unit.measures not in ("", _SCALE)):
        is_mixed = (first.unit.name in _IMPERIAL) != (second.unit.name in _IMPERIAL)
        is_joined = re.search(_OR + ("$|/$" if is_mixed else "$"), " ".join(second.before))
        are_rivals = first.unit != second.unit and first.unit.measures == second.unit.measures
        if is_joined and are_rivals and first.may_ask:
            return True
    return False


def _says_what_to_give(sentence: str) -> bool:
    return bool(_A_CHANCE.search(sentence)) or any(map(_is_told, _named(sentence)))


def _is_told(term: _Term) -> bool:
    is_led_in = term.may_ask and "".join(term.before[-1:]) in _BEFORE_A_UNIT
    return _follows_how_many(term) or bool(term.unit.measures and is_led_in)


def is_a_unit(text: str) -> bool:
    """Whether the text is a unit and no more, as in the aside `(in km)`."""
    terms = [term for term in _terms(text) if term.written not in _SAYS_NOTHING]
    return bool(terms) and all(term.unit.measures for term in terms) and not re.search(r"\d", text)


def is_spelt_in_another_language(unit: str) -> bool:
    _, is_english = _spellings().get(tuple(_tokens(unit)), (None, True))
    return not is_english and not re.search(f"[{UNSPACED}]", unit)


class AskedUnits:
    """The units that an answer declares, or else those that its prompt asks for."""

    def __init__(self, prompt: str, label: str, declared: Sequence[str]) -> None:
        self._prompt, self._label = prompt, label.lower()
        self._declared = {term.unit for text in declared for term in _terms(text)}

    @property
    def has_read_prompt(self) -> bool:
        return "_sentences" in vars(self)

    def are_left_open(self, most: float) -> bool:
        """Whether the answer is given a choice, as by `in metres or feet`, so that no number is clear."""
        if self._declared or not self._mentions_a_choice:
            return False
        if self._in_format:
            return any(map(_offers_a_choice, self._formats))
        # A rating has no unit, whatever the text that is rated says.
        ends = map(float, _FROM_TO.findall(self._prompt))
        if most in ends or _RATING.search(self._label):
            return False
        if not _offers_a_choice(self._instruction):
            return False
        after = self._sentences[self._sentences.index(self._instruction) + 1 :]
        is_rated = most == float("inf") and any(map(_FROM_TO.search, after))
        return bool(_ASKS.search(self._instruction)) or not is_rated

    def allow(self, written: str, most: float) -> bool:
        """Whether these words may follow the number. `most` is the end of the answer's range."""
        terms = [term for term in _terms(written) if term.written not in _SAYS_NOTHING]
        units = [term.unit for term in terms]
        if self._allow(units, most):
            return True
        is_pounds = bool(terms) and (units[0] == _STERLING or terms[0].written in ("pound", "pounds"))
        if is_pounds and self._money == {_STERLING} and self._asked_for("mass") <= {_POUND}:
            return any(self._allow([unit, *units[1:]], most) for unit in (_POUND, _STERLING))
        return False

    def _allow(self, units: list[Unit], most: float) -> bool:
        if self._declared:
            return self._declared.issuperset(units)
        if units and most < float("inf") and units[0].name in _ON_A_SCALE:
            return True
        if most == 100 and [unit.name for unit in units] == ["percent"]:
            return True
        if units[:1] == [Unit("angle", "degree")] and len(scales := self._asked_for("temperature")) == 1:
            units = [min(scales), *units[1:]]
        return all(self._is_asked_for(unit, is_first=not at) for at, unit in enumerate(units))

    def allow_before(self, currency: str) -> bool:
        """Whether this sign may stand before the number. It may, unless another currency was asked for."""
        written = {term.unit for term in _terms(currency)}
        return bool(written & self._declared) or written >= self._money

    def are_contradicted(self, digits: str, remark: str, reply: str, most: float) -> bool:
        """Whether a bare number has another unit in the remark after it, or elsewhere in the reply.

        A calculation's result is left out: a model that fails to convert it has given a wrong answer.
        """
        stated = {term.unit for term in _named("" if re.search(r"\d", remark) else remark) if term.may_ask}
        calculated: set[Unit] = set()
        # `4,130 miles` and `4130` are one number.
        marks = ". '\u00a0\u202f" if may_use_a_decimal_comma(reply) else ", '\u00a0\u202f"
        digits, reply = (re.sub(rf"(?<=\d)[{marks}](?=\d{{3}}(?!\d))", "", text) for text in (digits, reply))
        lines = (line for line in reply.split("\n") if digits in line.removesuffix(digits))
        for line in islice(lines, _MOST_LINES):
            units = {
                term.unit for term in _terms(plain(line[:_LONGEST_LINE])) if term.before[-1:] == [digits]
            }
            (calculated if "=" in line else stated).update(units)
        if not stated:
            return False
        asked = self._declared or {t.unit for t in self._by_label if t.unit.measures} or self._after_in
        measured = {unit.measures for unit in asked if unit.measures}
        if not measured and most > _LONGEST_SCALE:
            # With none asked for outright, it is judged as if the unit stood beside it. `mph` implies miles.
            implied = {name for speed in self._asked_for("speed") for name in speed.name.split("-per-")}
            units = {unit for unit in stated if unit.measures not in ("", _SCALE)}
            fits = (unit.name in implied or self._is_asked_for(unit, True) for unit in units | calculated)
            return bool(units) and not any(fits)
        return asked.isdisjoint(stated | calculated) and any(unit.measures in measured for unit in stated)

    def _is_asked_for(self, unit: Unit, is_first: bool) -> bool:
        if unit.measures == _SCALE:
            return False
        if is_first and unit.measures and self._in_format and unit not in self._in_format:
            return False
        if unit.measures:
            return self._asked_for(unit.measures) == {unit}
        # Of `3 boxes` and `12 eggs`, the question names the one that is wanted.
        counted = {term.unit for term in self._all if term.is_a_quantity and not is_common(term.written)}
        if is_first and unit in counted and counted & self._to_count:
            return unit in self._to_count
        return any(term.unit == unit for term in self._all)

    def _asked_for(self, measures: str) -> set[Unit]:
        """The units of this measure, from the most telling place in the prompt that names any."""
        places: list[Iterable[_Term]] = [
            self._by_label,
            filter(_follows_how_many, self._from_question),
            _named(self._instruction) if self._is_told_last else (),
            self._from_question,
            self._all,
        ]
        for place in places:
            if units := {term.unit for term in place if term.unit.measures == measures and term.may_ask}:
                return units
        stated = {term.unit for term in self._all if term.unit.measures == measures and term.is_a_quantity}
        return stated or (
            {Unit("time", "year")} if measures == "time" and _AGE.search(self._prompt) else set()
        )

    @cached_property
    def _mentions_a_choice(self) -> bool:
        """Whether the prompt names a choice of units. For speed it reads only beside an `or` or a slash."""
        starts = (word.start() for word in re.finditer(f"{_OR}|/", self._prompt))
        return any(_offers_a_choice(self._prompt[max(at - _BESIDE, 0) : at + _BESIDE]) for at in starts)

    @cached_property
    def _instruction(self) -> str:
        """The last sentence that says which unit to give. A question or an order outranks a statement."""
        saying = [s for s in self._sentences if _says_what_to_give(s) or _offers_a_choice(s)]
        return max(reversed(saying), key=lambda sentence: bool(_ASKS.search(sentence)), default="")

    @cached_property
    def _is_told_last(self) -> bool:
        """Whether an order with a unit ends the asking, with no question after it."""
        after = self._sentences[self._sentences.index(self._instruction) :] if self._instruction else []
        return bool(_ASKS.search(self._instruction)) and not any("?" in sentence for sentence in after)

    @cached_property
    def _money(self) -> set[Unit]:
        """The currencies asked for. Pounds count only if asked for outright, unlike `per pound`."""
        outright = self._after_in | {term.unit for term in self._from_question if _follows_how_many(term)}
        for units in (self._declared, {term.unit for term in self._by_label}):
            if money := {unit for unit in units if unit.measures == "money"}:
                return money
            if units == {_POUND}:
                return {_STERLING}
        if _POUND in outright and not any(unit.measures == "money" for unit in outright):
            return {_STERLING}
        return self._asked_for("money")

    @cached_property
    def _sentences(self) -> list[str]:
        """The prompt's plain sentences. `<n>` reads as `<number>`, and so does `<h>` after `in metres`."""
        sentences = [plain(sentence) for sentence in _SENTENCE.split(self._prompt)]
        if not _LETTER.search(self._prompt):
            return sentences
        terms = (term for sentence in _asking(sentences) for term in _named(_LETTER.sub("", sentence)))
        told = {term.unit.measures for term in terms if _is_told(term)} - {""}

        def meant(letter: re.Match[str]) -> str:
            is_unit = not told or any(term.unit.measures in told for term in _terms(letter[0]))
            return letter[0] if is_unit and letter[0] not in "nN" else "number"

        return [_LETTER.sub(meant, sentence) for sentence in sentences]

    @cached_property
    def _all(self) -> list[_Term]:
        return [term for sentence in self._sentences for term in _named(sentence)]

    @cached_property
    def _formats(self) -> list[str]:
        """What follows the label where the prompt shows the line, as in `HEIGHT: <metres>`."""
        shown = (sentence.lower().partition(f"{self._label}:")[2] for sentence in self._sentences)
        return [re.split(r"[>\]]", text)[0] for text in shown]

    @cached_property
    def _by_label(self) -> list[_Term]:
        return [term for text in self._formats for term in _named(text) if term.may_ask]

    @cached_property
    def _in_format(self) -> set[Unit]:
        return {term.unit for term in self._by_label if term.unit.measures not in ("", _SCALE)}

    @cached_property
    def _from_question(self) -> list[_Term]:
        return [term for sentence in _asking(self._sentences) for term in _named(sentence)]

    @cached_property
    def _after_in(self) -> set[Unit]:
        """The units that are asked for outright, as by `in metres`."""
        return {term.unit for term in self._from_question if term.before[-1:] in (["in"], ["en"], ["em"])}

    @cached_property
    def _to_count(self) -> set[Unit]:
        terms = list(filter(_follows_how_many, self._from_question)) or self._from_question
        return {term.unit for term in terms if term.may_ask}


def _asking(sentences: list[str]) -> list[str]:
    """The last question, and all that follows it."""
    return sentences[max((at for at, sentence in enumerate(sentences) if "?" in sentence), default=0) :]


def _follows_how_many(term: _Term) -> bool:
    return bool(re.search(r"(?:\bmany|\bnumber of)(?: \w+)?$", " ".join(term.before)))
