"""The first screen, which the page and the terminal share: the findings, and how far to trust them.

It starts from the least that is honest: the claims, and every caution in a few words. Then it takes in what
still fits in 200 words. summary.py has all of it in full.

An answer's drawings are places for the page's inline SVG, in percent of the width. They need no matplotlib.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from luckproof.analysis.results import CONFIRMED, PASS
from luckproof.protocol.calls import Json
from luckproof.report.cautions import weighty_doubts
from luckproof.report.facts import IMPORTED, Facts
from luckproof.report.findings import Findings
from luckproof.report.flow import all_went_to_providers
from luckproof.report.hypotheses import Answer, answers
from luckproof.report.numbers import counted, paragraphs
from luckproof.report.rates import Mean, rates_of
from luckproof.report.rule_text import rule_results
from luckproof.report.sizes import Scale, has_range, in_general, margins_of
from luckproof.report.summary import without_hypothesis

MOST_WORDS = 200
_ROOM = MOST_WORDS - 18
"""The words left for content. The rest are for headings, and the lines that say where more is."""
_FEWEST_ANSWERS = 2
_PADDING = 12
"""The percent of the width that stays free at each end of the intervals' axis, for its labels."""
_UNREGISTERED = {
    "pilot": "A pilot: not registered, and not confirmatory.",
    "rehearsal": "A rehearsal: not registered.",
    IMPORTED: "Imported: not registered, and not confirmatory.",
}


@dataclass(frozen=True)
class Bar:
    kind: int
    """The bar's place in the legend."""
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Bars:
    """The means that are compared."""

    measure: str
    legend: list[str]
    groups: list[tuple[str, list[Bar]]]
    described: str

    @property
    def labels(self) -> list[str]:
        return [self.measure, *self.legend, *(setting for setting, _ in self.groups)]


@dataclass(frozen=True)
class Span:
    label: str
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Intervals:
    """The estimate's intervals, against no effect and the margin."""

    heading: str
    spans: list[Span]
    estimate: float
    zero: float
    zero_label: str
    margins: list[float]
    described: str

    @property
    def labels(self) -> list[str]:
        marks = ["margin"] if self.margins else []
        return [self.heading, self.zero_label, *marks, *(f"{s.label} {s.text}" for s in self.spans)]


@dataclass(frozen=True)
class Card:
    claim: str
    intervals: Intervals | None
    bars: Bars | None = None
    quoted: str = ""

    @property
    def words(self) -> int:
        """The card's count of words, on the page or in the terminal, whichever has more."""
        drawn = [label for part in (self.bars, self.intervals) if part for label in part.labels]
        told = [self.bars.described] if self.bars else []
        return word_count(self.claim, self.quoted) + max(word_count(*drawn), word_count(*told))


@dataclass(frozen=True)
class FirstScreen:
    title: str
    standing: str
    """Whether it is simulated, registered and dated, which a reader must know before any result."""
    basis: str
    cards: list[Card]
    others: list[str]
    """Lines that stand in for the answers that have no card."""
    rules: list[str]
    source: Sequence[str]
    """What became of an import's rows, or which record is analysed again."""
    cautions: list[list[str]]
    """For each kind of caution, its few words or its full sentences."""
    question: str = ""

    @property
    def also(self) -> list[str]:
        return [*self.others, *self.rules, *self.source]

    @property
    def caution_lines(self) -> list[str]:
        return [f"Caution: {line}" for lines in self.cautions for line in lines]

    @property
    def words(self) -> int:
        texts = [self.title, self.standing, self.basis, self.question, *self.also, *self.caution_lines]
        return word_count(*texts) + sum(card.words for card in self.cards)

    @property
    def lines(self) -> list[str]:
        """The first screen for the terminal, with an empty line between its parts."""
        parts = [
            [self.title, self.question, f"{self.standing} {self.basis}".strip()],
            *([card.claim, card.bars.described if card.bars else "", card.quoted] for card in self.cards),
            self.also,
            self.caution_lines,
        ]
        return paragraphs(parts)


def word_count(*texts: str) -> int:
    """Counts the words in these texts. A number is no word."""
    return sum(any(map(str.isalpha, word)) for text in texts for word in text.split())


def first_screen(found: Findings, with_vouching: bool = True, is_audit: bool = False) -> FirstScreen:
    """A run's first screen. An audit's speaks to its own user, and has room for the fewest words only."""
    facts, answered, doubts = found.facts, answers(found), weighty_doubts(found)
    reanalysed = facts.context if facts.mode == "exploratory" else []
    screen = FirstScreen(
        title=facts.title,
        standing=_standing(facts),
        basis=" ".join(_basis(facts, with_vouching and not is_audit, "your" if is_audit else "the authors'")),
        cards=[Card(answer.claim, _intervals(found, answer)) for answer in answered],
        others=[] if answered else without_hypothesis(found)[:1],
        rules=_tally_of_rules(found),
        source=facts.imported.account if facts.imported else reanalysed,
        cautions=[min([doubt.brief], doubt.lines, key=lambda said: word_count(*said)) for doubt in doubts],
    )
    if is_audit:
        return screen
    # The last answers of the plan go first, whatever they found.
    while screen.words > _ROOM and len(screen.cards) > _FEWEST_ANSWERS:
        more = f"{counted(len(answered) - len(screen.cards) + 1, 'more answer')} in the full account."
        screen = replace(screen, cards=screen.cards[:-1], others=[more])
    # Of an import's account the longest lines go, which name files and quote errors.
    kept = list(screen.source) if facts.imported else []
    while screen.words > _ROOM and kept:
        kept.remove(max(kept, key=word_count))
        screen = replace(screen, source=[*kept, "The full account has more on what was read or left out."])

    def take(**parts: Any) -> None:
        """Changes these parts of the screen, if it still fits then."""
        nonlocal screen
        if replace(screen, **parts).words <= _ROOM:
            screen = replace(screen, **parts)

    def cards() -> Iterator[tuple[Card, Answer]]:
        return zip(screen.cards, answered, strict=False)

    for at, (card, answer) in enumerate(cards()):
        drawn = replace(card, bars=_bars(found, answer, with_names=False))
        take(cards=[*screen.cards[:at], drawn, *screen.cards[at + 1 :]])
    take(cards=[replace(card, bars=_bars(found, answer, with_names=True)) for card, answer in cards()])
    if not answered:
        take(others=without_hypothesis(found))
    for at, doubt in enumerate(doubts):
        take(cautions=[*screen.cautions[:at], doubt.lines, *screen.cautions[at + 1 :]])
    take(source=[*screen.source, *(facts.imported.choices if facts.imported else ())])
    take(rules=[rule.claim for rule in rule_results(found)])
    take(question=found.plan.question if found.plan.question != facts.title else "")
    take(cards=[replace(card, quoted=answer.quoted) for card, answer in cards()])
    return screen


def _standing(facts: Facts) -> str:
    if facts.mode != "confirmatory":
        said = _UNREGISTERED.get(facts.mode, "Exploratory: no result here is confirmatory.")
    elif not facts.timestamped:
        said = "Registered by the authors' word only: not timestamped."
    else:
        said = "Registered; its timestamp is pending." if facts.is_pending else "Registered and timestamped."
    return f"Simulated: this says nothing about any model. {said}" if facts.pool[0].simulated else said


def _basis(facts: Facts, with_vouching: bool, whose: str) -> Iterator[str]:
    pool = facts.pool
    if facts.from_functions == "all":
        yield f"The replies are from {whose} own code, not a model."
    elif not facts.imported or facts.imported.names_models:
        is_named = len(pool) == 1 and not pool[0].simulated
        who = pool[0].model if is_named else counted(len(pool), facts.member)
        yield f"From {who}."
        if facts.from_functions:
            yield f"{whose.capitalize()} own code gave some replies."
        elif with_vouching and not (facts.imported or pool[0].simulated or all_went_to_providers(facts)):
            yield "Only the authors vouch for that."


def _tally_of_rules(found: Findings) -> list[str]:
    rules, row = found.plan.rules, found.pooled
    met = [rule for rule in rules if row(rule.name)["verdict"] == PASS]
    lacks_harm = [rule for rule in met if rule.without and row(rule.without)["verdict"] not in CONFIRMED]
    doubtful = sum(1 for rule in met if row(rule.name)["fragile"] or rule in lacks_harm)
    are_remedies = all(rule.without for rule in rules)
    what = "Remedies that meet the plan's rule" if are_remedies else "Rules that are met"
    but = f" ({doubtful} with reservations)" if doubtful else ""
    return [f"{what}: {len(met)} of {len(rules)}{but}."] if rules else []


def _bars(found: Findings, answer: Answer, with_names: bool) -> Bars | None:
    contrast = answer.contrast
    if not (rates := rates_of(found, contrast, answer.row["endpoint"], with_names)):
        return None
    values = [mean.value for _, means in rates.groups for _, mean in means]
    least, most = (0, 1) if contrast.measure.is_rate else (min(0, *values), max(0, *values))
    legend = list(dict.fromkeys(label for _, means in rates.groups for label, _ in means))

    def bar(label: str, mean: Mean) -> Bar:
        start, end = sorted(100 * (at - least) / (most - least or 1) for at in (0, mean.value))
        return Bar(legend.index(label), mean.text, start, end)

    groups = [(setting, [bar(*each) for each in means]) for setting, means in rates.groups]
    described = rates.sentences + (f" It is {rates.estimate_is}." if rates.estimate_is else "")
    return Bars(contrast.measure.label, legend, groups, described)


def _intervals(found: Findings, answer: Answer) -> Intervals | None:
    contrast, row = answer.contrast, answer.row
    if row["estimate"] is None or not has_range(row):
        return None
    scale = Scale.of(contrast)
    rows = {f"In {counted(row['worlds'], found.unit)}": row}
    if general := in_general(row):
        rows["In general"] = general
    margins = margins_of(contrast)
    ends = [each[end] for each in rows.values() for end in ("low", "high")]
    marks = [row["estimate"], scale.zero, *margins, *ends]

    def place(value: float) -> float:
        return _PADDING + (100 - 2 * _PADDING) * (value - min(marks)) / (max(marks) - min(marks) or 1)

    described = [f"{label}: {scale.span(each)}." for label, each in rows.items()]
    described += [f"The best estimate is {scale.best(row)}."]
    described += [f"The margin is {scale.small}."] if margins else []
    return Intervals(
        f"{found.plan.confidence} interval{', in points' if scale.in_points else ''}{scale.per}",
        [Span(label, _ends(scale, r), place(r["low"]), place(r["high"])) for label, r in rows.items()],
        place(row["estimate"]),
        place(scale.zero),
        scale.than.removeprefix(" than ") or "no effect",
        list(map(place, margins)),
        " ".join(described),
    )


def _ends(scale: Scale, row: Json) -> str:
    """An interval's two ends as text, counted from no effect and rounded as in the claim."""
    ends = (row[end] - scale.zero for end in ("low", "high"))
    width = row["high"] - row["low"]
    return " to ".join(f"{'+' if at > 0 else '−' if at else ''}{scale.number(at, width)}" for at in ends)
