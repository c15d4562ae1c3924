"""How much a record that verifies shows: at a glance, as JSON, and against what a reader requires."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from luckproof.protocol.calls import Json
from luckproof.report.changes import amendment_sentence
from luckproof.report.facts import Amendment, Facts
from luckproof.report.flow import all_went_to_providers, destinations
from luckproof.report.other_runs import other_runs_sentence


class Claim(NamedTuple):
    status: Literal["ok", "note", "detail"]
    """Its kind. A note is what this record does not establish, and a detail changes no one's judgement."""
    text: str


Tell = Callable[[Claim], None]
"""Takes each claim as soon as it is checked."""

Level = Literal["none", "test_chain", "pending", "bitcoin", "confirmed"]
"""How far a file's date is proved. `bitcoin` rests on the record's header, `confirmed` on outside ones."""
IN_BITCOIN = ("bitcoin", "confirmed")


class Proved(NamedTuple):
    level: Level
    text: str
    """A few words for the summary."""


class Deposited(NamedTuple):
    level: Literal["none", "other_server", "late", "claimed", "confirmed"]
    text: str
    doi: str | None = None
    published: str | None = None


NOT_STAMPED = Proved("none", "none, so nothing proves when it was made")
NEVER_PROVED = (
    "No record can prove that its replies came from the named model, or that no other run was made."
)


@dataclass(frozen=True)
class Strength:
    mode: str
    manifest: str
    timestamp: Proved
    """The timestamp of the manifest that was in force at the first reply."""
    beacon: Proved
    deposit: Deposited
    amendments: Sequence[Amendment] = ()
    seal: Proved | None = None
    """The seal's timestamp. A registration alone has no seal, and no facts of a run."""
    facts: Facts | None = None
    unchecked: Sequence[str] = ()
    """The record's prose and pictures, which cannot be checked."""
    unchecked_calls: int = 0
    """How many calls could not be held whole against their raw bytes."""

    def meets(self) -> dict[str, bool]:
        """Whether the record meets each demand, by the names that `--require` takes."""
        facts = self.facts
        is_real = facts is not None and not facts.pool[0].simulated and not facts.from_functions
        return {
            "results": facts is not None,
            "registered": self.mode == "confirmatory",
            "bitcoin": self.timestamp.level in IN_BITCOIN,
            "beacon": self.beacon.level in IN_BITCOIN,
            "seal": self.seal is not None and self.seal.level in IN_BITCOIN,
            "deposit": self.deposit.level == "confirmed",
            "real": is_real,
            "provider": is_real and facts is not None and all_went_to_providers(facts),
            "unamended": not any(amendment.replies_seen for amendment in self.amendments),
        }

    def aspects(self) -> list[tuple[str, str]]:
        """Headings and short texts. A heading is left empty where the one above goes on."""
        amendments = [amendment_sentence(amendment) for amendment in self.amendments] or ["none"]
        unregistered = f"NONE: its mode is `{self.mode}`, and no result is confirmatory"
        aspects = [
            ("Replies", self._replies()),
            *(("", text) for text in (destinations(self.facts) if self.facts else ())),
            ("Registration", f"SHA-256 {self.manifest}" if self.mode == "confirmatory" else unregistered),
            ("Timestamp", self.timestamp.text),
            ("Beacon", self.beacon.text),
            ("Public deposit", self.deposit.text),
            ("Seal's timestamp", self.seal.text if self.seal else "no seal: this is a registration only"),
            *(("" if number else "Amendments", text) for number, text in enumerate(amendments)),
        ]
        if self.facts and (others := other_runs_sentence(self.facts.other_runs)):
            aspects.append(("Other runs", others))
        if self.unchecked:
            afresh = "`luckproof report RECORD --out FILE` draws the report afresh"
            aspects.append(("Not checked", f"{', '.join(self.unchecked)}. {afresh}"))
        return aspects

    def as_json(self) -> Json:
        return {
            "mode": self.mode,
            "manifest": self.manifest,
            "timestamp": self.timestamp.level,
            "beacon": self.beacon.level,
            "deposit": self.deposit.level,
            "doi": self.deposit.doi,
            "seal": self.seal.level if self.seal else None,
            "simulated": self.facts.pool[0].simulated if self.facts else None,
            "went_to": {e.id: sorted(e.tally.went_to) for e in self.facts.panel} if self.facts else None,
            "other_runs": self.facts.other_runs if self.facts else None,
            "amendments": [asdict(amendment) for amendment in self.amendments],
            "unchecked": list(self.unchecked),
            "unchecked_calls": self.unchecked_calls,
            "meets": [name for name, met in self.meets().items() if met],
        }

    def _replies(self) -> str:
        if self.facts is None:
            return "none: this is a registration only"
        if self.facts.pool[0].simulated:
            return "SIMULATED: they say nothing about any model"
        if self.facts.from_functions == "all":
            return "all from the authors' own Python code: the record holds no call to a model"
        models = ", ".join(dict.fromkeys(endpoint.model for endpoint in self.facts.answering))
        controls = [endpoint.name for endpoint in self.facts.panel if endpoint.simulated]
        has_program = any(tally.inner for tally in self.facts.stages.values())
        through = " through the authors' own program" if has_program else ""
        parts = [f"from {models}{through}, by the record's own word"]
        if controls:
            parts.append(f"simulated: {', '.join(controls)}")
        if self.unchecked_calls:
            parts.append(f"{self.unchecked_calls:,} NOT checked whole against their bytes")
        return "; ".join(parts)
