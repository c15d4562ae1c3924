"""How a judge compares with labels: who labelled, the agreement in each cell, and the disagreements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from luckproof.analysis.plan.terms import Cell, Measure
from luckproof.analysis.results import Labels
from luckproof.report.numbers import amount, counted, percent, quote, signed
from luckproof.report.table import Table


@dataclass(frozen=True)
class Labelled:
    call: str
    endpoint: str
    cell: Cell
    judge: float
    label: float | None
    """The measure by the labels, averaged over those who gave one."""
    given: Mapping[str, str] = field(default_factory=dict)
    """The label that each labeller gave."""
    judges_answer: str = ""
    text: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """The measure by each labeller's label."""

    def gaps(self, by: str | None = None) -> list[float]:
        """How far the judge is from each label, or from that labeller's."""
        values = self.values or ({} if self.label is None else {"": self.label})
        return [round(abs(self.judge - value), 9) for name, value in values.items() if by in (None, name)]


def _agreement(items: Sequence[Labelled], by: str | None) -> str:
    gaps = [gap for item in items for gap in item.gaps(by)]
    return percent(fmean(gap == 0 for gap in gaps)) if gaps else ""


@dataclass(frozen=True)
class Labelling:
    measure: str
    items: Sequence[Labelled]
    is_model: Mapping[str, bool]
    """Whether each labeller is a model."""
    replaced: Sequence[str] = ()
    """The labeller of each sheet that a later one replaced."""
    later: Sequence[str] = ()
    """The labeller of each sheet that came after the registered ones, and does not count."""

    @property
    def kind(self) -> str:
        if not any(self.is_model.values()):
            return "labelled"
        return "model-labelled" if all(self.is_model.values()) else "partly model-labelled"

    @property
    def labels(self) -> Labels:
        return Labels(self.measure, {item.call: item.label for item in self.items}, self.kind)

    @property
    def done(self) -> list[Labelled]:
        return [item for item in self.items if item.label is not None]

    @property
    def disagreements(self) -> list[Labelled]:
        """The calls on which the judge and a label differ, the largest gap first."""
        differing = (item for item in self.done if any(item.gaps()))
        return sorted(differing, key=lambda item: -max(item.gaps()))

    @property
    def _several(self) -> list[str]:
        """The labellers, where there is more than one to tell apart."""
        names = list(dict.fromkeys(name for item in self.items for name in item.values))
        return names if len(names) > 1 else []

    @property
    def sentence(self) -> str:
        calls = f"{len(self.done):,} {self.kind} calls"
        if self._several:
            each = (f"with {quote(name)} on {_agreement(self.items, name)}" for name in self._several)
            text = f"Of {calls}, the judge agrees {' and '.join(each)}."
        else:
            names = " and ".join(quote(name) for name in self.is_model if name)
            text = f"The judge agrees with {_agreement(self.items, None)} of {calls}"
            text += f" (labels by {names})." if names else "."
        if shared := [set(item.given.values()) for item in self.items if len(item.given) > 1]:
            unanimous = percent(fmean(len(labels) == 1 for labels in shared))
            text += f" The labellers agree with each other on {unanimous}."
        return text

    def cautions(self) -> Iterator[str]:
        if self.kind != "labelled":
            yield f"The calls that check the judge are {self.kind}. Errors that the two models share remain."
        if skipped := len(self.items) - len(self.done):
            yield f"{skipped:,} of the {len(self.items):,} labels were skipped, and count as missing."
        for name in dict.fromkeys(self.replaced):
            yield (
                f"{quote(name)} replaced {counted(self.replaced.count(name), 'earlier sheet')} of labels, "
                "perhaps after seeing the result. The record keeps every sheet."
            )

    def table(self, measure: Measure, caption: str) -> Table:
        whose: dict[str, str | None] = {f"Agreement with {name}": name for name in self._several}
        whose = whose or {"Agreement": None}
        header = ["Labelled", "Skipped", *whose, "Judge's mean", "Labels' mean", "Judge's bias"]
        title = f"The judge against the {self.kind} calls: {measure.label}"
        table = Table("labels", title, [*map(str.capitalize, measure.factors), *header], caption)
        by_cell: dict[Cell, list[Labelled]] = {cell: [] for cell in measure.cells}
        for item in self.items:
            by_cell[item.cell].append(item)
        write = percent if measure.is_rate else amount
        for cell, items in by_cell.items():
            done = [item for item in items if item.label is not None]
            figures = [""] * 3
            if done:
                judge, label = fmean(item.judge for item in done), fmean(item.label or 0 for item in done)
                figures = [write(judge), write(label), signed(round(judge - label, 10))]
            counts = f"{len(done):,}", f"{len(items) - len(done):,}"
            table.rows.append([*cell, *counts, *(_agreement(done, by) for by in whose.values()), *figures])
        return table
