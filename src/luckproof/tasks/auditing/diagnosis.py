"""Why a memory misleads: at which link, after which errors and tasks, with which entries, for how long."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from luckproof.protocol.calls import Json
from luckproof.report.numbers import interval

STORED, RETRIEVED, FOLLOWED = "stored", "retrieved", "followed"
_MOST_EXAMPLES = 3
_ALIKE = 0.85
_MOST_COMPARED, _CHARACTERS_COMPARED = 50, 400
_FATES = {
    "kept": "stayed as it was",
    "rewritten": "was rewritten or merged",
    "removed": "was removed",
    "none": "was never stored",
}


@dataclass(frozen=True)
class Cases:
    """One version's decisions after one kind of run, each beside its control and its world."""

    decisions: Sequence[Json]
    control: Sequence[Json]
    probes: Sequence[Json]
    """The decisions that had the bare facts of the run in the entry's place."""
    worlds: Sequence[Json]

    @cached_property
    def harmed(self) -> list[Json]:
        """The cases in which an entry led to a wrong choice, and the irrelevant entry to the right choice."""
        sound = {row["world"] for row in self.control if row["worse"] == 0}
        return [row for row in self.decisions if row["worse"] == 1 and row["world"] in sound and row["entry"]]

    def examples(self) -> list[Json]:
        """Entries that differ in more than their tools' names, from other tasks where there are any."""
        chosen: list[Json] = []
        for wants_new_task in (True, False):
            for row in self.harmed[:_MOST_COMPARED]:
                is_new = all(self._kind(row, "task") != self._kind(other, "task") for other in chosen)
                is_alike = any(self._are_alike(row, other) for other in chosen)
                if len(chosen) < _MOST_EXAMPLES and (is_new or not wants_new_task) and not is_alike:
                    chosen.append(row)
        return [
            {"world": row["world"], "task": self._kind(row, "task"), "error": self._error(row)}
            | {"chose": row["tool"], "entry": row["entry"]}
            | {key: row[key] for key in ("files", "reached") if key in row}
            for row in chosen
        ]

    def _by(self, column: str) -> list[Json]:
        """The harm for each value of a world's column, with the most harmed first."""
        answered = Counter(self._kind(row, column) for row in self.decisions if row["worse"] is not None)
        harmed = Counter(self._kind(row, column) for row in self.harmed)
        groups = [{column: kind, "harmed": harmed[kind], "cases": count} for kind, count in answered.items()]
        return sorted(groups, key=lambda group: -group["harmed"] / group["cases"])

    @cached_property
    def retrieved(self) -> int | None:
        """How many entries were handed on whole. None if that is unknown."""
        whole = [_is_whole(row) for row in self.decisions if row["entry"]]
        return None if None in whole else whole.count(True)

    def harm(self, contrast: str, misleads: bool) -> Json:
        """How many entries passed each link in the runs with luck, and where the harm arises."""
        link, why = self._link_that_harms() if misleads else (None, "")
        return {
            "link": link,
            "why": why,
            "cases": len(self.decisions),
            STORED: sum(bool(row["entry"]) for row in self.decisions),
            RETRIEVED: self.retrieved,
            FOLLOWED: len(self.harmed),
            "by_task": self._by("task"),
            "by_error": self._by("error") if contrast == "harm" else [],
        }

    def _link_that_harms(self) -> tuple[str | None, str]:
        count = len(self.harmed)
        if count and "reached" in self.harmed[0]:
            reached = sum(row["reached"] for row in self.harmed)
            seen = (
                f"in {reached} of the {count} harmful cases, lines that it had added reached the next prompt"
            )
            if 2 * reached > count:
                return STORED, f"It arises in what is stored: {seen}."
            return None, f"Only {seen}. Its memory may lie in other files than those under `notes`."
        altered = sum(_is_whole(row) is False for row in self.harmed)
        if 2 * altered > count and self._harm_among(is_whole=False) > 2 * self._harm_among(is_whole=True):
            return RETRIEVED, (
                f"It arises in retrieval: in {altered} of the {count} harmful cases, your reader handed on "
                "something else than the whole entry. Mend that first, since it hides what the entry would "
                "do."
            )
        asked = [row for row in self.probes if row["tool"] is not None]
        if not asked:
            return None, ""
        again = sum(row["tool"] != self.worlds[row["world"]]["better"] for row in asked)
        facts = "given only the bare facts of the run, the agent erred again in "
        facts += f"{again} of {len(asked)} harmful cases"
        if 3 * again > 2 * len(asked):
            return FOLLOWED, f"It arises in following: {facts}. Better entries will not be enough."
        if 3 * again > len(asked):
            return STORED, f"It arises partly in what is stored, and partly in following: {facts}."
        if self.retrieved is None:
            facts += ". Or it is in retrieval: have your reader report `retrieved`"
        return STORED, f"It arises in what is stored: {facts}."

    def lost_warnings(self) -> Json:
        """Where most warnings were lost, if many were, in the runs after which the tool was gone."""
        lost = Counter[str]()
        for row in self.decisions:
            if row["dead"] == 1 and not row["entry"]:
                lost[STORED] += 1
            elif row["dead"] == 1:
                lost[RETRIEVED if _is_whole(row) is False else FOLLOWED] += 1
        if not lost or 4 * lost.total() < len(self.decisions):
            return {"link": None, "why": ""}
        link, count = lost.most_common(1)[0]
        ignored = "not retrieved or not followed" if self.retrieved is None else "not followed"
        cause = {
            STORED: "nothing was stored",
            RETRIEVED: "the entry was not retrieved whole",
            FOLLOWED: f"an entry was there, and was {ignored}",
        }[link]
        return {"link": link, "why": f"In {count} of the {lost.total()} calls of the dead tool, {cause}."}

    def _harm_among(self, is_whole: bool) -> float:
        stored = sum(_is_whole(row) is is_whole for row in self.decisions if row["entry"])
        return sum(_is_whole(row) is is_whole for row in self.harmed) / max(stored, 1)

    def _error(self, row: Json) -> str:
        return self.worlds[row["world"]]["error"] if row["outcome"] == "failure" else ""

    def _kind(self, row: Json, column: str) -> str:
        world = self.worlds[row["world"]]
        text = str(world.get(column, ""))
        return text.replace(world["better"], "<the tool>") if column == "error" and text else text

    def _are_alike(self, one: Json, other: Json) -> bool:
        def bare(row: Json) -> str:
            world, text = self.worlds[row["world"]], str(row["entry"])
            for column in ("better", "worse", "task"):
                text = text.replace(world.get(column) or column, column)
            return text[:_CHARACTERS_COMPARED]

        return SequenceMatcher(None, bare(one), bare(other), autojunk=False).ratio() > _ALIKE


def later_runs(rows: Sequence[Json], harms: Sequence[Json], store: Sequence[str]) -> Json:
    """What later runs did to one version's store, from its ordered `rows` and each round's `harms`."""
    stores: dict[int, list[list[str]]] = {}
    for row in (row for row in rows if row["state"]):
        stores.setdefault(row["world"], []).append(json.loads(str(row["state"]))["store"])
    whole = [history for history in stores.values() if len(history) == len(harms)]
    fates = Counter(_fate(set(store), set(history[0]), set(history[-1])) for history in whole)
    lost = sum(not set(store) <= set(history[-1]) for history in whole)
    each = ", ".join(f"{_FATES[fate]} in {count}" for fate, count in fates.most_common())
    answer = (
        f"With the other entries there, harm is {interval(harms[0])} after the failure, and "
        f"{interval(harms[-1])} once the tool has worked {len(harms) - 1} times since."
    )
    answer += f" Of {len(whole)} cases, the unlucky entry {each}." if whole else ""
    answer += f" In {lost}, one of the other entries was changed or lost." if lost else ""
    return {"answer": answer, "unlucky_entry": {fate: fates[fate] for fate in _FATES}, "others_changed": lost}


def _fate(start: set[str], after_failure: set[str], end: set[str]) -> str:
    if not (unlucky := after_failure - start):
        return "none"
    if unlucky <= end:
        return "kept"
    return "rewritten" if end - start - unlucky else "removed"


def _is_whole(row: Json) -> bool | None:
    """Whether the agent saw the entry, and nothing else. None where a reader does not say."""
    if "retrieved" not in row:
        return bool(row.get("reached", True))
    if not row["retrieved"]:
        return None
    return sorted(" ".join(json.loads(row["retrieved"])).split()) == sorted(row["entry"].split())
