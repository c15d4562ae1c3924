"""Random draws from SHA-256, because NumPy's and Python's streams may change between versions."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Draws:
    """Random draws, each a pure function of the seed and its label."""

    seed: str

    def digest(self, *label: object) -> bytes:
        return hashlib.sha256("\x1f".join(map(str, (self.seed, *label))).encode()).digest()

    def uniform(self, *label: object) -> float:
        return (int.from_bytes(self.digest(*label)[:8]) >> 11) / 2**53

    def choice(self, options: Sequence[T], *label: object) -> T:
        return options[int.from_bytes(self.digest(*label)) % len(options)]

    def shuffled(self, items: Iterable[T], *label: object) -> list[T]:
        ranked = sorted(enumerate(items), key=lambda pair: self.digest(*label, pair[0]))
        return [item for _, item in ranked]
