"""A line without its decoration, and the option that it names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from luckproof.designs.reading.visible import SPECIAL_TOKEN

_SAME: dict[int, str | None] = {
    **{wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff")),
    **dict.fromkeys(map(ord, "‐‑‒﹣➖"), "-"),
    **dict.fromkeys(map(ord, "‘’"), "'"),
    **str.maketrans({"。": ". ", "（": " (", "、": ", ", "【": "[", "】": "]", "…": "..."}),
}
_REWRITES = [
    (re.compile(pattern), plainly)
    for pattern, plainly in {
        r"~~[^~]*~~|<(s|del)>[^<]*</\1>|<br ?/?>|&nbsp;": " ",
        r"\{,\}|,\\!\s?": ",",
        r"\\[,;: ]|\\q?quad\b|\\n(?![a-z])|(?<=[\d}])~(?=\\)": " ",
        r"\^\{?\\circ\}?": "°",
        r"\\approx\b|\\sim\b": "≈",
        r"\\times(?![a-z])|\\cdot(?![a-z])": "×",
        r"(?<![\\$])\$(?=[^\s$])((?:\\\$|[^$]){1,200})(?<=[^\s\\(-])\$(?![\d$])": r"{\1}",
        r"\\([$%&#_*])": r"\1",
        r"[–—―](?=[^\W\d])| -- ": " - ",
        r"−\s?|[–—―]": "-",
    }.items()
]
_ALREADY_PLAIN = re.compile(r"(?:[A-Za-z0-9 .,:;?!()%/+=]|-(?!-))*+")
_TAG = re.compile(r"</([\w:-]{1,30})>")
_MARKS = re.compile(
    r"(?:\\(?:boxed|fbox|mbox|text[a-z]{0,2}|math[a-z]{2}|operatorname|displaystyle|left|right)\b"
    rf"|\\[!()\[\]]|\$\$|[*`\"“”„«»「」{{}}]|(?<![^\W_])[_']+|[_']++(?![^\W_])|{SPECIAL_TOKEN})+"
)


def plain(line: str, tags: frozenset[str] = frozenset()) -> str:
    """The line without Markdown, LaTeX's wrappers, quotes, and the `tags` that the reply closes."""
    if _ALREADY_PLAIN.fullmatch(line):
        return " ".join(line.split())
    line = " ".join(unicodedata.normalize("NFC", line).translate(_SAME).split())
    for pattern, plainly in _REWRITES:
        line = pattern.sub(plainly, line)
    if tags:
        line = re.sub(r"</?([\w:-]{1,30})>", lambda tag: "`" if tag[1] in tags else tag[0], line)
    return " ".join(_MARKS.sub(_without_marks, line).split())


def plain_lines(text: str) -> list[tuple[str, str]]:
    """Each line that says something: plain, and as written."""
    tags = frozenset(name for name in _TAG.findall(text) if f"<{name}>" in text) - {"sup", "sub"}
    lines = [line for line in text.splitlines() if not re.fullmatch(r"\s*```\w*\s*", line)]
    return [(line, written) for written in lines if (line := plain(written, tags))]


def spelling(text: str) -> str:
    return plain(text).lower()


def _without_marks(marks: re.Match[str]) -> str:
    before = marks.string[max(marks.start() - 2, 0) : marks.start()]
    after = marks.string[marks.end() : marks.end() + 2]
    joins_digits = re.search(r"\d ?$", before) and re.match(r" ?\d", after)
    multiplies = marks[0] == "*" and re.fullmatch(r"[\w)] \* [\w(\\]|.?\d\*[a-z(\\].?", f"{before}*{after}")
    return marks[0] if joins_digits or multiplies else ""


_WORD_GOES_ON = re.compile(r"[A-Za-z0-9À-ɏ]|[-_']\w|[.,]\d")
"""What shows that a word goes on. So `3` does not begin `3.5`, nor `search` `search-v2`, nor `I` `I'm`."""


class Options:
    def __init__(self, spellings: Iterable[tuple[str, Any]]) -> None:
        self._alike: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        for text, option in spellings:
            self._alike[_loosely(plain(text))].append((plain(text), option))
        self._lengths = sorted({len(name) for name in self._alike if name}, reverse=True)

    def at_start(self, text: str) -> tuple[Any, str] | None:
        for length in self._lengths:
            written, rest = text[:length], text[length:]
            if len(written) == length and _loosely(written) in self._alike and not _WORD_GOES_ON.match(rest):
                alike = self._alike[_loosely(written)]
                meant = {option for name, option in alike if name == written} or {o for _, o in alike}
                return (meant.pop(), rest) if len(meant) == 1 else None
        return None

    def is_changed_by(self, value: Any, remark: str) -> bool:
        """Whether the remark makes another option of it, as in `agree (strongly)`."""
        return _loosely(f"{remark.rstrip('.')} {value}") in self._alike


def _loosely(text: str) -> str:
    """The text in small letters, with spaces for hyphens between words. Its length stays the same."""
    lower = "".join(letter.lower()[0] for letter in text)
    return re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", lower)
