"""The comments in the study folders of releases 1 to 3. They are public, so a record may hold them.

The file beside this one has the fingerprint of each comment that those releases wrote.
"""

from collections.abc import Iterator
from itertools import zip_longest
from os.path import commonprefix
from pathlib import Path

from luckproof.protocol.materials import sha256_text


def has_own_comments(text: str, blanked: str) -> bool:
    shipped = Path(__file__).with_suffix(".txt").read_text("ascii").split()
    return not set(fingerprints(text, blanked)).issubset(shipped)


def fingerprints(text: str, blanked: str) -> Iterator[str]:
    """One for each line that blanking has changed, of all that stands from its comment on."""
    for line, rest in zip_longest(text.split("\n"), blanked.split("\n"), fillvalue=""):
        if line != rest:
            before = commonprefix([line, rest])  # noqa: RUF071 - These are no paths.
            yield sha256_text(line.removeprefix(before).strip())[:16]
