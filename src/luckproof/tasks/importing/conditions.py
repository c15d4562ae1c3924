"""What the rows compare: which are paired, within which models, and what else changes with a factor."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from luckproof.designs.clusters import passage_mark, share_passages
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.text import some
from luckproof.report.numbers import counted
from luckproof.tasks.importing.layout import MAX_ENDPOINTS
from luckproof.tasks.importing.source import FILE, ITEMS, Reading, in_rows, label_of, text_of

QUESTIONS = ("input", "question", "problem", "query")
TRUTHS = ("target", "truth", "gold", "expected", "reference", "ground_truth")
_SPELLING = "spelling"
_MODEL = re.compile(
    r"(?i)((config|params|metadata|meta|run|target|served|requested|generation)[._ ])?"
    r"(model|llm|engine)[._ ]?(name|id)?"
)
_OF_A_MODEL = re.compile(r"(?i)(.*[._ ])?(model|llm|engine|provider|checkpoint)[._ ]?(name|id|version)?")
_JUDGE = re.compile(
    r"(?i)(.*[._ ])?(judge|grader|evaluator|scorer)[._ ]?(model|llm)?[._ ]?(name|id|version)?"
)
_DECODING = re.compile(
    r"(?i)(.*[._])?(temp|temperature|top_?[pk]|max_?(new_|output_|completion_)?tokens|max_(steps|turns)"
    r"|(reasoning|thinking)_(effort|budget)|quanti[sz]ation|(token|time|message)_limit)"
)


def settings_among(free: Sequence[str], columns: Sequence[str]) -> dict[str, list[str]]:
    """A table's `Reading.settings`: the unused (`free`) columns whose names say how a row was made."""
    of_models = [c for c in columns if _OF_A_MODEL.fullmatch(c) and not _JUDGE.fullmatch(c)]
    models = list(filter(_MODEL.fullmatch, columns))
    found = {c: list[str]() for c in free if _JUDGE.fullmatch(c) or _DECODING.fullmatch(c)}
    # Of two names for the model, the later is a part of the earlier, and either of one that is compared.
    for column in (c for c in free if c in of_models):
        wholes = models[: models.index(column)] if column in models else models
        found[column] = [*wholes, *(c for c in of_models if c not in free)]
    return found


def _kinds(values: pd.Series, *within: pd.Series) -> pd.Series:
    """For each row, how many different values its group has."""
    return values.groupby(list(within)).transform("nunique")


class Compared:
    """What the rows compare: cells, unpaired factors and endpoint. Its findings are added to the reading."""

    def __init__(self, reading: Reading, worlds: Sequence[str], names: Mapping[str, Sequence[str]]) -> None:
        self.reading, self.roles = reading, reading.roles
        self.worlds, self.names = pd.Series(worlds, dtype=object), pd.DataFrame(names, dtype=object)
        self._unnamed_settings = [name for name in reading.settings if name not in self.roles.columns]
        if reading.is_table and not self.roles.accepts(_SPELLING):
            for column in filter(None, (*self.roles.factors, self.roles.endpoint)):
                self._require_one_spelling(column)
        self.cells = self.together(self.roles.factors)
        self._has_one_item = self._take_samples_of_one_item()
        self.dealt = [factor for factor in self.roles.factors if self._is_dealt(factor)]
        self.endpoint = self.roles.endpoint or self._model_to_pair_within()
        self.is_kept = self._is_on_a_comparing_model()
        for factor in self.roles.factors:
            self._require_alone_to_differ(factor)

    def together(self, columns: Iterable[str | None]) -> pd.Series:
        """Numbers each row by its combination of those columns."""
        if named := [column for column in columns if column]:
            return self.names.groupby(named, sort=False).ngroup()
        return pd.Series(0, self.names.index)

    def _require_one_spelling(self, column: str) -> None:
        """Refuses two levels that differ only in spelling, unless they have the very same items."""
        levels, first = self.names[column], dict[str, str]()
        for level in levels.unique():
            plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            other = first.setdefault(plain, level)
            if other != level and set(self.worlds[levels == level]) != set(self.worlds[levels == other]):
                each = " and ".join(in_rows({name: int((levels == name).sum()) for name in (other, level)}))
                way_out = f"Spell them alike, or compare them as two with --accept {_SPELLING}."
                raise InputError(f"`{column}` is {each}, which differ only in spelling.", way_out=way_out)

    def _take_samples_of_one_item(self) -> bool:
        is_one_item = _kinds(self.worlds, self.cells).max() == 1 and self.cells.value_counts().min() > 1
        if not is_one_item or self.roles.is_wide:
            return False
        self.reading.account.append(
            f"Each condition has only one {' and '.join(self.roles.world)} "
            f"({some(self.worlds.unique(), 3)}), so each of its samples counts as an item. The result "
            "holds for that one, and says nothing of others."
        )
        self.worlds = pd.Series([f"sample {number + 1}" for number in self.worlds.index])
        return True

    def _is_dealt(self, factor: str) -> bool:
        levels = self.names[factor]
        if levels.nunique() == 1 or _kinds(levels, self.worlds).max() > 1:
            return False
        is_of_runs = not self.reading.is_table and factor in (FILE, *self.reading.settings)
        if is_of_runs and not self._has_one_item and not self.roles.accepts(ITEMS):
            raise InputError(
                f"More differs than `{factor}`: its levels ({some(levels.unique())}) have no item in common.",
                way_out="If the items are the same, name the column that tells so with --world. To compare "
                f"different items, unpaired, add --accept {ITEMS}.",
            )
        self.reading.account.append(
            f"No item has two levels of `{factor}`, so they are compared unpaired, as separate groups. That "
            "shows an effect only if the items fell into the groups by chance."
        )
        return True

    def _model_to_pair_within(self) -> str | None:
        if any(map(_MODEL.fullmatch, self.roles.factors)):
            return None
        fewest = 2 if self.reading.is_table else 1
        for column in filter(_MODEL.fullmatch, self._unnamed_settings):
            if self.roles.accepts(column):
                break
            models = self.names[column]
            is_crossed = self.cells.nunique() == 1 or _kinds(self.cells, models).max() > 1
            if is_crossed and (models != "").all() and fewest <= models.nunique() <= MAX_ENDPOINTS:
                if self.reading.is_table:
                    self.reading.choices.append(f"Rows are compared within each `{column}`.")
                return column
        return None

    def _is_on_a_comparing_model(self) -> np.ndarray:
        """Which rows count. Where some models have several conditions, those with only one are left out.

        They would enter that condition's mean, and no difference.
        """
        is_lone = np.asarray(_kinds(self.cells, self.together([self.endpoint])) == 1)
        if is_lone.all() or not is_lone.any():
            return np.ones_like(is_lone)
        lone = some(self.names[self.endpoint][is_lone].unique())
        fate = f"unpaired, as only one condition has their {self.endpoint} ({lone})"
        self.reading.unstored[fate] = int(is_lone.sum())
        return ~is_lone

    def _require_alone_to_differ(self, factor: str) -> None:
        """Refuses what changes with the factor, unless that is accepted or is a part of the factor."""
        alike = [self.endpoint, None if self.reading.is_table else ITEMS, *self.roles.factors]
        groups = self.together(column for column in alike if column != factor)
        changes = {}
        for name in self._unnamed_settings:
            varies = name != self.endpoint and self.names[name].nunique() > 1
            if varies and (example := self._change_of(name, factor, groups)):
                changes[name] = example
        wholes = self.reading.settings
        parts = [name for name in changes if factor in wholes[name]]
        others = [name for name in changes if name not in parts and changes.keys().isdisjoint(wholes[name])]
        each = "; ".join(f"`{name}` is {changes[name]}" for name in others[:8])
        if refused := [name for name in others if not self.roles.accepts(name)]:
            flags = " ".join(f"--accept {name!r}" if " " in name else f"--accept {name}" for name in refused)
            raise InputError(
                f"More differs than `{factor}`: {each}. So there is no result for `{factor}` alone.",
                way_out="Name results that agree in that, or select them with --where. To compare the two as "
                f"wholes, add {flags}.",
            )
        if others:
            said = (
                f"More differs than `{factor}`, and was accepted: {each}. Any difference may come from that."
            )
            self.reading.account.insert(0, said)
        if parts:
            self.reading.choices.append(f"With `{factor}`, these change too: {some(parts)}.")

    def _change_of(self, setting: str, factor: str, groups: pd.Series) -> str | None:
        """An example, in words, of two levels in one group that do not have the same values of a setting."""
        rows = pd.DataFrame({"group": groups, "level": self.names[factor], "value": self.names[setting]})
        rows = rows[self.is_kept & (rows.value != "")].drop_duplicates()
        uneven = rows[_kinds(rows.level, rows.group, rows.value) < _kinds(rows.level, rows.group)]
        if uneven.empty:
            return None
        group, level, value = uneven.iloc[0]
        near = rows[rows.group == group]
        other = near.level[~near.level.isin(near.level[near.value == value])].iloc[0]
        theirs = [f"“{one}”" for one in near.value[near.level == other]]
        return f"“{value}” for {level}, {some(theirs, 3)} for {other}"


class Passages:
    """Finds columns whose passages several items share. Such items are no independent cases."""

    def __init__(self, columns: Iterable[str], first_row: Json) -> None:
        self.columns = [c for c in columns if passage_mark(c, first_row.get(c) or "?") is not None]
        self._marks: dict[str, dict[str, int | None]] = {column: {} for column in self.columns}

    def see(self, world: str, cells: Json) -> None:
        for column, marks in list(self._marks.items()):
            mark = passage_mark(column, cells.get(column))
            if mark is not None and marks.setdefault(world, mark) != mark:
                del self._marks[column]  # It describes a row, and not an item.

    def require_unshared(self, worlds: Collection[str], conditions: int) -> None:
        for column, marks in self._marks.items():
            if share_passages([marks.get(world) for world in set(worlds)], conditions):
                name = shlex.quote(column)
                raise InputError(
                    f"Several items share each `{column}`. Counted as independent, they can show a false "
                    "effect.",
                    way_out=f"Add --cluster {name} to count them as one case, or --accept {name} to speak "
                    "only of these very texts.",
                )


class Identities:
    """Checks that an id names one item. Two arms may word it differently, so that alone is only a doubt."""

    def __init__(self, columns: Collection[str]) -> None:
        by_name = {column.lower(): column for column in columns}
        self._question = next((by_name[name] for name in QUESTIONS if name in by_name), "")
        self._truth = next((by_name[name] for name in TRUTHS if name in by_name), "")
        self.columns = [column for column in (self._question, self._truth) if column]
        self._first: dict[str, tuple[int, int, str]] = {}
        self._changed: dict[str, tuple[int, int, str]] = {}

    def see(self, world: str, cells: Json, source: str) -> None:
        question = " ".join(text_of(cells.get(self._question)).split())
        truth = label_of(cells.get(self._truth))
        if question or (truth and not self._question):
            seen = hash(question), hash(truth), source
            if self._first.setdefault(world, seen)[:2] != seen[:2]:
                self._changed.setdefault(world, seen)

    def doubts(self) -> list[str]:
        if not self._changed:
            return []
        questions = {question for question, _, _ in self._first.values()}
        mixed_up = {}
        for world, (question, truth, source) in self._changed.items():
            first_question, first_truth, first_source = self._first[world]
            if question != first_question and (truth != first_truth or question in questions):
                mixed_up[world] = dict.fromkeys((first_source, source))
        if mixed_up:
            raise InputError(
                f"In {' and '.join(next(iter(mixed_up.values())))}, the same id names different items: "
                f"{counted(len(mixed_up), 'id')} ({some(mixed_up)}), by `{'` and `'.join(self.columns)}`. "
                "They cannot be paired.",
                way_out=f"If the items were only reordered, use --world {self._question}. If they come from "
                "several sets, add the column that tells those apart with a second --world.",
            )
        return [
            f"For {counted(len(self._changed), 'id')} ({some(self._changed)}), "
            f"`{'` or `'.join(self.columns)}` is not the same in every row. They are paired all the same, "
            "which is right only if each id is one item."
        ]
