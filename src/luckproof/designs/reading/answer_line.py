"""Read the value after `LABEL:`."""

import re
from functools import lru_cache
from typing import NamedTuple

from luckproof.designs.reading.cues import (
    SECOND_THOUGHTS,
    corrects,
    is_doubted,
    is_quoted,
    lead_up,
    may_be_reported,
)
from luckproof.designs.reading.lists import with_columns_joined
from luckproof.designs.reading.plain import plain, plain_lines
from luckproof.designs.reading.prompted import Prompt
from luckproof.designs.reading.readings import Kind, Reading
from luckproof.designs.reading.values import read_value, value_at
from luckproof.designs.reading.visible import visible, without_inline_reasoning

_WORD_BEFORE = re.compile(r"\b([A-Za-z']+)[ _-]$")
_SAME_LABEL = re.compile(
    r"final|my|overall|correct|corrected|revised|updated|new|best|actual|so|therefore|thus", re.IGNORECASE
)
_PLACEHOLDER = re.compile(r"<[A-Za-z][A-Za-z _]*>")
_WRAPPED = re.compile(
    r"(\*{1,3}|`+|\$\$?|[\"'])((?:(?!\1).)+)\1|[“‘«]([^“‘«]+)[”’»]|\\(?:boxed|text\w*)\{(.+)\}|\\\((.+)\\\)"
    r"|<(\w+)>(.+)</\6>"
)
_MOST_WRAPPERS = 6


class _Mention(NamedTuple):
    lead: str
    """The sentence that leads up to the label."""
    value: str
    line: int
    """The index of the line in which the value stands."""
    before: str
    """What stands before the label in its line, back to any earlier label."""
    opens_line: bool
    is_quote: bool


def read_line(reply: str, label: str, kind: Kind | None, is_a_list: bool, prompt: Prompt | None) -> Reading:
    """Reads the value after a label in a reply. With no `kind`, any text will do."""
    text = without_inline_reasoning(visible(reply))
    pairs = with_columns_joined(plain_lines(text), _pattern(label)) if is_a_list else plain_lines(text)
    lines = [line for line, _ in pairs]
    mentions = _mentions(lines, label, kind)
    if not mentions:
        hidden = text != reply.strip() and _pattern(label).search(plain(reply))
        return Reading(None, "only_in_reasoning" if hidden else "no_answer_line" if lines else "empty")
    # A block quote is the reply's own where nothing else is: some models set their answer off in one.
    unquoted = [m for m in mentions if not m.is_quote]
    unquoted = [m for m in unquoted if not m.before.startswith(">")] or unquoted
    if not unquoted:
        return Reading(None, "only_quoted")
    last, later = unquoted[-1], lines[unquoted[-1].line + 1 :]
    if kind:
        reading = read_value(last.value, later, kind, plain(label), prompt)
    else:
        reading = _as_text(pairs[last.line][1], label, later)
        if is_a_list and later and not re.search(r"[,;\n]", last.value):
            return Reading(None, "unclear")  # The next line may be the next item.
    if reading.value is None:
        return reading
    if is_doubted(last.lead):
        return Reading(None, "unclear")
    if kind and _contradicts(unquoted, reading, lines, kind):
        return Reading(None, "two_answers")
    if prompt and not kind and (cause := prompt.objection(reading.value, later, None)):
        return Reading(None, cause)
    # Such a mention may as well be a correction, so an earlier one never stands in for it.
    if prompt and all(may_be_reported(m.lead, m.opens_line) for m in unquoted if m.value == last.value):
        return Reading(None, "only_quoted")
    return reading


@lru_cache
def _pattern(label: str) -> re.Pattern[str]:
    """The pattern of a label with its colon. It also finds the label in a line as written."""
    words = r"[\s_*\\]{0,4}".join(map(re.escape, re.split(r"[ _]+", plain(label))))
    return re.compile(rf"(?<![A-Za-z0-9])({words})[\s*_`\"'}}\]]{{0,4}}[:：]", re.IGNORECASE)


def _mentions(lines: list[str], label: str, kind: Kind | None) -> list[_Mention]:
    found = []
    for number, line in enumerate(lines):
        parts = _pattern(label).split(line)
        for at in range(1, len(parts), 2):
            before, written, value = parts[at - 1], parts[at], parts[at + 1].strip()
            if _is_another_label(before, written):
                continue
            opens = at == 1 and not re.search(r"[^\W\d]", before)
            is_blank = not value or (_PLACEHOLDER.fullmatch(value) and not (kind and value_at(value, kind)))
            below = bool(is_blank) and at + 2 == len(parts) and number + 1 < len(lines)
            value = lines[number + 1] if below else "" if is_blank else value
            # In mid-line, a label with no answer after it is the model speaking of the format.
            if opens or (value_at(value, kind) if kind else value) or _SAME_LABEL.fullmatch(before.strip()):
                lead = lead_up(lines[number - 1] if number else "", before)
                found.append(_Mention(lead, value, number + below, before, opens, is_quoted(lead)))
    return found


def _is_another_label(before: str, written: str) -> bool:
    """Whether the word before makes it another label or prose: `STYLE SCORE:`, `last run's first tool:`."""
    word = _WORD_BEFORE.search(before[-40:])
    if not word or _SAME_LABEL.fullmatch(word[1]):
        return False
    return not written.isupper() or (
        word[1].isupper() and len(word[1]) > 1 and word[1] == before.strip(" #_-")
    )


def _contradicts(mentions: list[_Mention], reading: Reading, lines: list[str], kind: Kind) -> bool:
    """Whether an earlier answer differs, with nothing between the two that says it is being corrected."""
    following = mentions[-1]
    for earlier in reversed(mentions[:-1]):
        found = value_at(earlier.value, kind)
        if not found or found.remarks is None:
            continue
        if found.value == reading.value:
            following = earlier
        elif earlier.opens_line or not mentions[-1].opens_line:
            between = [earlier.lead, found.rest, *lines[earlier.line + 1 : following.line], following.before]
            word = _WORD_BEFORE.search(following.before[-40:])
            is_in_passing = word and not _SAME_LABEL.fullmatch(word[1])
            return bool(is_in_passing) or not corrects("\n".join([*between, mentions[-1].before]))
    return False


def _as_text(written: str, label: str, later: list[str]) -> Reading:
    """The rest of the line as the model wrote it, less a full stop and the marks around the whole."""
    *before, text = _pattern(label).split(written)
    opened = re.search(r"(?:\*+|`+|_+)$", before[-2]) if before else None
    text = text.strip()
    if opened and text.startswith(opened[0]) and text.count(opened[0]) % 2:
        text = text.removeprefix(opened[0])
    elif opened and text.count(opened[0]) % 2:
        text = text.rstrip(". ").removesuffix(opened[0])
    for _ in range(_MOST_WRAPPERS):
        text = text.strip().rstrip(". ")
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0]
    if not plain(text) or _PLACEHOLDER.fullmatch(text):
        return Reading(None, "not_valid")
    return Reading(None, "taken_back") if SECOND_THOUGHTS.search("\n".join(later)) else Reading(text)
