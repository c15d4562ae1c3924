"""The grammar of an answer:  [lead-in] VALUE [(aside)...] [break reason].

The value must be whole, and no remark may hedge it, change it or add another.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from luckproof.designs.reading.cues import (
    CHOOSES,
    CONDITION,
    FALLBACK,
    SECOND_THOUGHTS,
    UNSPACED,
    may_use_a_decimal_comma,
    words,
)
from luckproof.designs.reading.plain import Options
from luckproof.designs.reading.prompted import Prompt
from luckproof.designs.reading.readings import Kind, Reading
from luckproof.designs.reading.units import is_a_unit, is_spelt_in_another_language

_CURRENCY = r"(?:(?:US|[ACR])?[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?) ?"
_SIGN = r"[-+]|(?i:minus|negative) "
_NUMBER = re.compile(
    rf"(?P<sign>{_SIGN})?(?P<currency>{_CURRENCY})?(?(sign)|(?P<late_sign>-)?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?P<mark>[, '_])\d{3}(?:(?P=mark)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}|\d+)"
    r"(?:\.\d+)?|\.\d+)(?!\d)"
    r"(?:(?:[eE]| ?[×x*·] ?10(?:\^|(?=[⁻⁰¹²³⁴-⁹])))(?P<exponent>[-+⁻]?[\d⁰¹²³⁴-⁹]{1,3}))?"
)
_RAISED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_OUT_OF = re.compile(r"(?: points?| stars?)?(?: ?/ ?| (?P<open>\()?out of )(\d+(?:\.\d+)?)(?(open)\))")

# Any noun can be a unit, so it is the words that work on a number which are listed.
_ARITHMETIC = (
    r"(?:hundred|thousand|[a-z]{1,7}illi?[oóa][nr]|milh|lakh|lac\b|crore|dozen|tausend)\w*"
    r"|k|mn|bn|tn|[mbt]ln|[mb]il+|mille|mio|mrd|cr|grand|gross|(?-i:MM|[MBT])"
    r"|half|halves|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s?"
    r"|zero|one|two|three|four|five|six|seven|eight|nine|ten|twenty|point(?= \w)"
    r"|plus|minus|negative|below|divided|multiplied|squared|cubed|factorial|power|repeating|recurring"
    r"|pi|tau|sqrt|root|log|ln|exp|sin|cos|tan|mod|modulo|binary|hex|octal"
)
_GRAMMAR = (
    r"or|and|to|but|not|no|if|unless|than|least|most|max|maximum|min(?=imum)\w+|over|under|out|maybe|perhaps"
    r"|is|are|was|were|isn|would|could|might|seems?|because|since|as|which|so|then|based|give|wrong|incorrect"
)
_LETTERS = r"[A-Za-zÀ-ÖØ-öø-ÿµμΩ]"
_POWER = r"(?:\^-?\d|⁻?[¹²³])?"
_WORD = rf"(?!(?i:{_ARITHMETIC}|{_GRAMMAR})\b|[A-Z]\w+:){_LETTERS}{{2,}}+(?:[-']{_LETTERS}+)*+"
_SYMBOL = (
    r"[%‰¢$€£¥₹]|° ?[CF]\b|°|(?:[kcmnµμ]m|[kmµμ]?g|m?[lL]|ms|(?<!\d\d0)s|h|hrs?|min|mph|lbs?|ft"
    r"|[kMG]?(?:Hz|W|J|V)|[kKMGT]B|st|nd|rd|th)(?![A-Za-z])"
)
"""The units that may touch the digits. No other may: `2xy` is a formula, and `12m` may be millions."""
_NAME = rf"(?:{_WORD}|[msghLlVWJNACFΩ](?![A-Za-z])){_POWER}"
_PREPOSITION = r"(?:per|an?|each|every|of|in|at|for|on|from) "
_UNIT = re.compile(
    rf"(?: ?(?:{_SYMBOL}){_POWER})?(?: (?!{_PREPOSITION}){_NAME}){{0,2}}(?:[/·]{_NAME}){{0,2}}"
    rf"(?: {_PREPOSITION}(?:a )?{_WORD}(?: {_WORD}){{0,3}})?"
)
_UNIT_IN_ANY_SCRIPT = re.compile(
    rf" ?[{UNSPACED}℃℉]{{1,12}}|(?: [A-Za-zÀ-ÿ]*[\u0100-\u1fff][A-Za-zÀ-\u1fff]*{_POWER}){{1,2}}"
)
_ROUGHLY = re.compile(
    r"(?:ca\.|circa|etwa|rund|ungefähr|environ|aproximadamente|un[oa]s|大?[约約]) ?", re.IGNORECASE
)
_READS_TWO_WAYS_ABROAD = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CHANGES_IT = re.compile(
    rf"(?:in |times |x )?(?:{_ARITHMETIC})(?:\W*$| of\b| \d)|[a-z](?: ?[-+*/^=]|$)|[-\\√π^×*/+]"
    r"|(?:sin|cos|tan|sqrt|ln)(?![a-z])|at (?:least|most)\W*$|base \d",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Number:
    most: float = math.inf
    """The end of the range, which tells `8/10` from a fraction."""
    prompt: Prompt | None = None
    reply: str = ""
    """The whole reply, which can show what a bare number means."""

    def at_start(self, text: str) -> tuple[Any, str] | None:
        if not (parts := self._parts(text)):
            return None
        found, _, rest = parts
        return None if (value := _value(found)) is None else (value, rest)

    def objection(self, found: "Found", later: Sequence[str]) -> str | None:
        """Why the number cannot be taken as it stands, in the light of the prompt."""
        if not (self.prompt and (parts := self._parts(found.text.lstrip("([< ")))):
            return None
        number, unit, _ = parts
        asked, units = self.prompt.units, [unit, *filter(is_a_unit, filter(None, found.remarks or ()))]
        if not all(asked.allow(written, self.most) for written in units if written):
            return "other_unit"
        remark = (found.rest.strip(". ") or "".join(later[:1]))[:_NEAR]
        is_bare = not (unit or number["currency"])
        if is_bare and asked.are_contradicted(number["digits"], remark, self.reply, self.most):
            return "other_unit"
        if number["currency"] and not asked.allow_before(number["currency"]):
            return "other_unit"
        if _READS_TWO_WAYS_ABROAD.fullmatch(number["digits"]) and not number["exponent"]:
            is_abroad = may_use_a_decimal_comma(self.reply) or self.prompt.may_use_a_decimal_comma
            return "unclear" if is_abroad or is_spelt_in_another_language(unit) else None
        return None

    def _parts(self, text: str) -> tuple[re.Match[str], str, str] | None:
        """The number, its unit and the rest."""
        roughly = self.prompt and _ROUGHLY.match(text)
        if not (found := _NUMBER.match(text, roughly.end() if roughly else 0)):
            return None
        rest = text[found.end() :]
        if self.prompt:
            rest = rest.replace(" above sea level", "", 1)
        if out_of := _OUT_OF.match(rest):
            if float(out_of[2]) == self.most:
                rest = rest[out_of.end() :]
            elif math.isfinite(self.most) or not out_of["open"]:
                return None
        unit = match[0] if (match := _UNIT.match(rest)) else ""
        if self.prompt and (match := _UNIT_IN_ANY_SCRIPT.match(rest)):
            unit = max(unit, match[0], key=len)
        rest = rest[len(unit) :]
        # A factorial, a product, digits that go on, or the heading of a list.
        if re.match(r":" if unit else r"[!(\[]|\.\.", rest) or self._reads_two_ways(found, unit):
            return None
        return found, unit, rest

    def is_changed_by(self, value: Any, remark: str) -> bool:
        """Whether the remark works on the number, as `(in thousands)` does."""
        return bool(_CHANGES_IT.match(remark))

    def _reads_two_ways(self, found: re.Match[str], unit: str) -> bool:
        money = (found["currency"] or "") + unit
        is_a_share = self.most <= 1 and re.match(r" ?(?:%|per ?cent)", unit)
        is_millions = re.match(r" ?mm?\b", unit) and re.search(_CURRENCY + "|dollar|euro|people", money)
        is_thousands = re.search("€|EUR", money) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", found["digits"])
        return bool(is_a_share or is_millions or is_thousands)


def _value(found: re.Match[str]) -> float | None:
    sign = "-" if (found["sign"] or found["late_sign"] or "+") != "+" else ""
    digits = re.sub(r"[, '_]", "", found["digits"])
    if not found["exponent"] and re.fullmatch(r"\d{1,15}", digits):
        return int(sign + digits)
    number = float(f"{sign}{digits}e{(found['exponent'] or '0').translate(_RAISED)}")
    return number if math.isfinite(number) and (number or not float(digits)) else None


_EMOJI = r"[✅✔✓☑⭐➡\U0001f300-\U0001faff]"
_LEAD_IN = re.compile(
    r"(?:(?:i(?:'d|'ll| would| will)? )?(?:say|think|choose|pick|select|use|try|call|estimate"
    r"|(?:go|stay|stick) with|switch to)|(?:the |my )?(?:final |correct |best )?(?:answer|option|choice) is:?"
    r"|it is|it's|the|option|choice|tool|about|around|approximately|approx\.?|roughly|exactly) "
    rf"|(?:[a-z] ?[=≈]|=>|[~≈=→•]|{_EMOJI}|\$(?= )|\|(?= )|- (?=[(\[]?[a-z]+\b(?! ?[\d$€£]))) ?",
    re.IGNORECASE,
)
_MOST_LEAD_INS = 6
_BRACKETS = re.compile(r"[(\[<]{1,3}")
_CLOSING = str.maketrans("([<", ")]>")
_ASIDE = re.compile(r" ?[(\[]((?:[^()\[\]]|\([^()]*\))*+)[)\]]")
_STOP = re.compile(r" ?(?:[.!]+(?: |$)|[,;$|]?$)")
_BECAUSE = r"because|since|as(?! an? | well)|given that|due to|based on"
_BREAK = re.compile(
    rf" ?[,;](?!\d) ?|: |- | - | \| | = (?=[A-Za-z]{{3}})| ?{_EMOJI} ?| (?=[A-Z]\w+(?: [A-Z]+)?:)"
    rf"| (?=(?i:{_BECAUSE}|which|is (?:the |my )?(?:correct|right|best|final|answer))\b)"
)
_BREAK_AFTER_A_WORD = re.compile(
    r" (?=(?:as|with|again|this|instead|rather than|over|first|tool|for|to \w+ \w+|per|it (?:is|does))\b)",
    re.I,
)
_HEDGE = re.compile(
    r"(?:but |though )?(?:or|maybe|perhaps|possibly|unless|provided|(?:only )?if(?! \w+ fails)|as well as"
    r"|(?:is|was|seems) (?:not|wrong|incorrect))\b|not\W*$|\?",
    re.IGNORECASE,
)
_DECLINES = re.compile(
    r"(?:sorry\W+)?i(?: can'?t| cannot| won't| don't|(?: am|'m) (?:unable|not able) to)"
    r" (?:tell|say|know|determine|decide|answer|help|assist|grade|judge)\b",
    re.IGNORECASE,
)
_JOINS = re.compile(r"[,;/&] ?|\b(?:or|and|but|so|also|maybe|perhaps|possibly) ", re.IGNORECASE)
_NEXT_LETTER = re.compile(
    r"(?:^ - (?:and|&|/) | \(?(?=[A-Z]\))|(?:,| or| and) (?=[A-Z]\. ))([A-Z])\b"
    r"(?!\)(?: and \(?[A-Z]\))? (?:is|are|was|would|does|has)\b(?! (?:also )?(?:correct|right)))"
)
_ENDS_AN_ITEM = re.compile(
    r" ?(?:$|[.,;)/&(]|- )| (?:and|or|for|too|is (?:also|correct|right)|(?:are )?(?:both|all|correct))\b",
    re.I,
)
_RANGE = re.compile(r" ?(?:[-/&~,]|to\b|or\b|and\b) ?", re.IGNORECASE)
_CONCLUDES = re.compile(
    r"(?:=|\b(?:so|therefore|thus|hence|gives|giving|makes|making|total)\b)[^\d=.]{0,30}?(?=-?\$?\d)", re.I
)
_RECONSIDERS = re.compile(
    r"(?:(?:no|sorry|actually|or|rather|maybe|perhaps|possibly|hmm+)\b,? |[=+] ?)+", re.I
)
_SENTENCE_END = re.compile(r"(?<!\bvs)[.!?]+(?: |$)")
EXPLAINS = words(_BECAUSE + "|while|whereas|not|unlike|than")
_LONGEST_REST = 1000
_NEAR = 300
"""How far a second value is read from the word that announces it."""


class Found(NamedTuple):
    value: Any
    rest: str
    remarks: list[str] | None
    """The asides, then the reason, in the value's own sentence. None if the grammar allows no such rest."""
    text: str
    """The text from the value on."""


def read_value(
    line: str, later: Sequence[str], kind: Kind, label: str, prompt: Prompt | None = None
) -> Reading:
    """Reads the value that begins `line`. `later` holds the lines after it, and all are plain."""
    if not (found := value_at(line, kind)):
        return Reading(None, "not_valid")
    is_followed = bool(later) or found.rest not in ("", ".")  # Most answers are not, which saves time.
    if is_followed and _names_another(found, later, kind):
        return Reading(None, "two_answers")
    if found.remarks is None or any(_casts_doubt(remark, found.value, kind) for remark in found.remarks):
        return Reading(None, "unclear")
    if is_followed and _is_taken_back(found, later, kind, label):
        return Reading(None, "taken_back")
    if isinstance(kind, Number) and (cause := kind.objection(found, later)):
        return Reading(None, cause)
    after = [_beyond_asides(found.rest, kind), *later] if is_followed else []
    if prompt and after and (cause := prompt.objection(found.value, after, kind)):
        return Reading(None, cause)
    return Reading(found.value)


def value_at(text: str, kind: Kind) -> Found | None:
    """The value that begins the text. Where `I` may be a lead-in or an option, the whole value wins."""
    first = None
    for _ in range(_MOST_LEAD_INS):
        if pair := kind.at_start(text) or _in_brackets(text, kind):
            value, rest = pair
            if isinstance(kind, Options) and rest.startswith(")"):
                rest = _after_a_bracket(rest[1:])
            found = Found(
                value, rest, _remarks(rest, isinstance(kind, Options) and len(str(value)) > 1), text
            )
            if found.remarks is not None:
                return found
            first = first or found
        if not (lead_in := _LEAD_IN.match(text)):
            break
        text = text[lead_in.end() :]
    return first


def _in_brackets(text: str, kind: Kind) -> tuple[Any, str] | None:
    if not (opening := _BRACKETS.match(text)) or not (pair := kind.at_start(text[opening.end() :].lstrip())):
        return None
    closing, rest = opening[0][::-1].translate(_CLOSING), pair[1].lstrip()
    # An accountant's (500) is negative.
    if not rest.startswith(closing) or (isinstance(kind, Number) and re.match(r"\((?!\d\d?\))", text)):
        return None
    rest = rest.removeprefix(closing)
    return pair[0], _after_a_bracket(rest) if isinstance(kind, Options) else rest


def _after_a_bracket(rest: str) -> str:
    """The rest after an option's bracket, with a break put in: in `(B) Paris` the bracket is the break."""
    return f" -{rest}" if re.match(r" [^(\[-]| -\S", rest) else rest


def _remarks(rest: str, after_a_word: bool) -> list[str] | None:
    remarks, at = [], 0
    while aside := _ASIDE.match(rest, at):
        remarks.append(aside[1].strip())
        at = aside.end()
    if _STOP.match(rest, at):
        return [*remarks, ""]
    if pause := _BREAK.match(rest, at) or (after_a_word and _BREAK_AFTER_A_WORD.match(rest, at)):
        return [*remarks, _SENTENCE_END.split(rest[pause.end() :], maxsplit=1)[0]]
    return None


def _casts_doubt(remark: str, value: Any, kind: Kind) -> bool:
    declines = isinstance(kind, Options) and _DECLINES.match(remark)
    return bool(remark and (declines or _HEDGE.match(remark) or kind.is_changed_by(value, remark)))


def _names_another(found: Found, later: Sequence[str], kind: Kind) -> bool:
    """Whether another value stands with the answer as its equal: in a range, a list or a calculation."""
    if found.remarks is None:
        joined = _RANGE.match(found.rest)
        others = [value_at(found.rest[joined.end() :], kind)] if joined else []
    elif isinstance(kind, Number) and value_at(found.remarks[-1], kind):
        return True
    else:
        others = [*_alone(found, later, kind), *_joined(found, kind)]
    return any(other and other.value != found.value for other in others)


def _alone(found: Found, later: Sequence[str], kind: Kind) -> Iterator[Found]:
    """Values that are a whole remark, the whole next sentence or line, or the next item of a list."""
    following = [found.rest[stop.end() :]] if (stop := _STOP.match(found.rest)) else []
    for text in (*(found.remarks or ()), *following, *later[:1]):
        if (other := value_at(text, kind)) and not other.rest.strip(". ") and not _has_a_unit(text, kind):
            yield other
    is_an_item = later and re.match(r"\. | - ", found.rest)
    if is_an_item and (other := value_at(later[0], kind)) and other.rest[:2] == found.rest[:2]:
        yield other


def _joined(found: Found, kind: Kind) -> Iterator[Found | None]:
    """Values that a comma or a word joins to the answer, before any explanation begins."""
    rest = EXPLAINS.split(re.sub(r"\([^()]{4,}\)", "", found.rest[:_LONGEST_REST]), maxsplit=1)[0]
    if isinstance(kind, Options) and len(str(found.value)) == 1 and re.match(r"[.:] | - ", rest):
        # In `D) A and B` the option's own text follows its letter, and may hold anything.
        yield from (value_at(letter[1], kind) for letter in _NEXT_LETTER.finditer(rest))
        return
    sentence = _SENTENCE_END.split(rest, maxsplit=1)[0]
    for joined in _JOINS.finditer(sentence):
        if (other := value_at(sentence[joined.end() :], kind)) and _ENDS_AN_ITEM.match(other.rest):
            yield other
    if isinstance(kind, Number):
        yield from (value_at(rest[result.end() :], kind) for result in list(_CONCLUDES.finditer(rest))[-1:])


def _has_a_unit(text: str, kind: Kind) -> bool:
    """Whether a number has a unit, and so may be the same amount: `6,650 km (4,130 miles)`."""
    return isinstance(kind, Number) and bool(re.search(r"[^\d\s.,+-]", text))


def _beyond_asides(rest: str, kind: Kind) -> str:
    """The rest, without an aside that gives the amount in another unit, as in `8,849 m (29,032 ft)`."""
    aside = _ASIDE.match(rest)
    other = aside and isinstance(kind, Number) and value_at(aside[1], kind)
    return rest[aside.end() :] if aside and other and not other.rest else rest


def _is_taken_back(found: Found, later: Sequence[str], kind: Kind, label: str) -> bool:
    """Whether the reply goes on to correct itself, or to choose another value outright."""
    after = "\n".join([found.rest, *later])
    if SECOND_THOUGHTS.search(after):
        return True
    restates = words(rf"{re.escape(label)} (?:is|should be|must be|to)(?: actually| really)?")
    for sentence in re.split(r"[.!?](?:\s|$)|\n", after):
        sentence = sentence.lstrip(" ,;(-")
        clause = re.split(r";|\b(?:so|therefore|thus|hence)\b", sentence)[-1]
        cues = [_RECONSIDERS.match(sentence)]
        if not (CONDITION.search(sentence) or FALLBACK.search(clause)):
            cues += [*restates.finditer(clause), *CHOOSES.finditer(clause)]
        for cue in filter(None, cues):
            if isinstance(kind, Number) and cue.groupdict().get("of_a_tool"):
                continue
            other = value_at(cue.string[cue.end() : cue.end() + _NEAR].strip(" :)"), kind)
            if other and other.remarks is not None and other.value != found.value:
                return True
    return False
