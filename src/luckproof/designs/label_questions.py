"""What a labeller is asked in a judge's place, and what a label makes of the measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from luckproof.designs.answers import Answer, finite_ends
from luckproof.designs.measures import Measure
from luckproof.designs.stages import DeclaredStage
from luckproof.designs.step_calls import Call
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json

_THE_TEXT = "[the text]"
_SHORTEST_TEXT = 12
"""The shortest judged text that is cut out of the question. A shorter one could occur there by chance."""
_TRUTHS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


def can_be_labelled(stage: DeclaredStage, measure: Measure) -> bool:
    if not stage.by or stage.rounds or stage.parts or len(measure.answers) != 1:
        return False
    answer = stage.answers[min(measure.answers)]
    is_selecting = measure.when is not None and answer.name in measure.when.uses
    return not (answer.scored or answer.type == "list" or answer.is_free_text or is_selecting)


@dataclass(frozen=True)
class Question:
    call: Call
    measure: Measure
    row: Json

    @property
    def _answer(self) -> Answer:
        return next(answer for answer in self.call.answers if answer.name in self.measure.answers)

    @property
    def _options(self) -> Sequence[Any]:
        return self._answer.options or ([True, False] if self._answer.type == "boolean" else [])

    @property
    def _texts(self) -> list[str]:
        call = self.call
        used = [call.variables[use.name] for use in call.stage.uses if use.name in call.step.shown]
        return [text for text in used if isinstance(text, str) and text]

    @property
    def text(self) -> str:
        """What is judged."""
        return "\n\n".join(self._texts)

    @property
    def asked(self) -> str:
        """The judge's prompt, without the text."""
        prompt = "\n\n".join(turn["content"] for turn in (self.call.first or self.call).conversation.messages)
        if len(texts := self._texts) == 1 and len(texts[0]) >= _SHORTEST_TEXT:
            return prompt.replace(texts[0], _THE_TEXT)
        return prompt

    @property
    def judges_answer(self) -> str:
        return _spelled(self.row[self._answer.name])

    @property
    def options(self) -> list[str]:
        """The labels to choose from. Empty where any number in a range will do."""
        return list(map(_spelled, self._options))

    @property
    def allowed(self) -> str:
        least, most = self.limits
        ends = "" if least is None else f" from {least:g}"
        if most is not None:
            ends += f" to {most:g}" if ends else f" up to {most:g}"
        return " / ".join(self.options) or f"a number{ends}"

    @property
    def limits(self) -> list[float | None]:
        """The least and the greatest number, where there is one."""
        return finite_ends(self._answer.least, self._answer.most)

    def label(self, typed: str) -> str:
        """A typed label in its stored form. Raises ValueError on one that is not allowed."""
        label = _spelled(self._meant(typed))
        self.value(label)
        return label

    def value(self, label: str) -> float:
        """The measure, had the judge answered so."""
        try:
            value = self.measure.value(self.call.variables | {self._answer.name: self._meant(label)})
        except InputError:
            value = None
        if value is None or not self.measure.least <= value <= self.measure.most:
            raise ValueError(label)
        return float(value)

    def _meant(self, typed: str) -> Any:
        answer, word = self._answer, typed.strip().casefold()
        for option in self._options:
            if _is_spelling_of(word, option):
                return option
        if answer.options or answer.type != "number" or not answer.least <= float(word) <= answer.most:
            raise ValueError(typed)
        return int(number) if (number := float(word)).is_integer() else number


def _is_spelling_of(word: str, option: Any) -> bool:
    """Whether the word spells the option. A spreadsheet writes TRUE for true, and may write 2.0 for 2."""
    if isinstance(option, bool):
        return _TRUTHS.get(word) is option
    spelled = level(option).casefold()
    return word == spelled or (not isinstance(option, str) and word.rstrip("0") == f"{spelled}.")


def _spelled(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else level(value)
