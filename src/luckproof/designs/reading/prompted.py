"""What parser 4 adds to the grammar. It knows the prompt, and refuses what the English cues cannot judge."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from luckproof.designs.reading.cues import (
    CORRECTS_IN_WORDS,
    COURTESY,
    HESITATES,
    SECOND_THOUGHTS_ELSEWHERE,
    UNSPACED,
    has_prose,
    is_english,
    is_surely_foreign,
    lean_to_english,
    may_use_a_decimal_comma,
    words_of,
)
from luckproof.designs.reading.readings import Kind
from luckproof.designs.reading.units import AskedUnits

_START = re.compile(rf"(?:(?<![^\W{UNSPACED}])(?<!\d[.,])(?<!\w')|(?=[{UNSPACED}]))\S")
_FIELD = re.compile(r"\W*([^\W\d][\w ]{0,40}:)")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_NEAR = 200


class Prompt:
    def __init__(self, text: str, label: str, units: Sequence[str]) -> None:
        self._as_told, self.units = text, AskedUnits(text, label, units)

    @property
    def was_read(self) -> bool:
        """Whether its text has been looked at. Until then, each of its answers holds for any prompt."""
        return "_text" in vars(self) or self.units.has_read_prompt

    @cached_property
    def _text(self) -> str:
        return self._as_told.lower()

    @cached_property
    def may_use_a_decimal_comma(self) -> bool:
        return may_use_a_decimal_comma(self._text)

    @cached_property
    def _words(self) -> str:
        return " ".join(words_of(self._text))

    def objection(self, value: Any, lines: Sequence[str], kind: Kind | None) -> str | None:
        """Why the lines after an answer may take it back, in ways that the English cues cannot judge."""
        if any(map(SECOND_THOUGHTS_ELSEWHERE.search, lines)):
            return "taken_back"
        if not kind:
            return None
        is_a_number, goes_on = type(value) in (int, float), False
        for sentence in self._beyond_the_cues(lines):
            values = list(_values_in(sentence, kind))
            if any(other != value for other in values):
                return "taken_back"
            # We know no foreign number words, so only the number itself, said again, shows that it stands.
            may_correct = is_a_number and self._is_foreign(sentence) and not COURTESY.fullmatch(sentence)
            goes_on = not values and (goes_on or may_correct)
        if is_a_number and any(map(CORRECTS_IN_WORDS.search, lines)):
            return "taken_back"
        return "goes_on" if goes_on else None

    def _is_foreign(self, sentence: str) -> bool:
        if is_english(sentence, among_english=False) or not has_prose(sentence):
            return False
        return is_surely_foreign(sentence) or (
            lean_to_english(self._text) <= 0 and is_surely_foreign(self._text)
        )

    def _beyond_the_cues(self, lines: Sequence[str]) -> Iterator[str]:
        among_english, is_beyond = lean_to_english(" ".join(lines)) > 0, False
        for line in lines:
            if (field := _FIELD.match(line)) and field[1].lower() in self._text:
                continue  # Another line that the prompt asks for, such as `CONFIDENCE: 80`.
            for sentence in _SENTENCE_END.split(line):
                if HESITATES.match(sentence):
                    is_beyond = True
                elif has_prose(sentence):  # A bare value goes with the sentence before it.
                    is_beyond = not (is_english(sentence, among_english) or self._contains(sentence))
                if is_beyond:
                    yield sentence

    def _contains(self, sentence: str) -> bool:
        """Whether the sentence is in the prompt, as an option's own text is."""
        return " ".join(words_of(sentence)) in self._words


def _values_in(sentence: str, kind: Kind) -> Iterator[Any]:
    for start in _START.finditer(sentence):
        ahead = sentence[start.start() : start.start() + _NEAR]
        # What follows must not spoil it, as the brackets do in `8849(m)`.
        found = kind.at_start(ahead) or kind.at_start(re.split(r"[ !(\[:/]|\.\.", ahead)[0])
        # In many languages `a` and `e` are words. `E(X)` is a formula, and `I think` names no option.
        is_a_letter = found and isinstance(found[0], str) and len(found[0]) == 1
        if found and not (is_a_letter and (found[0] != ahead[0] or re.match(r".[(_]|I [a-z]", ahead))):
            yield found[0]


prompt_of = lru_cache(16)(Prompt)
