"""The kinds of figure that a plan can declare: lines, endpoints, rows (perhaps in columns) and matrix."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from luckproof.analysis.plan.plan_figures import MOST_ROWS
from luckproof.analysis.plan.terms import Contrast
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report import figure_style
from luckproof.report.figure_style import ACCENT, GREY, INK, house_style, new_figure, saved
from luckproof.report.findings import Findings
from luckproof.report.numbers import interval, percent, signed
from luckproof.report.result_tables import whether_endpoints_differ
from luckproof.report.sizes import has_range, margins_of

WIDE, NARROW = 7.2, 3.7
_MOST_TICKS = 7
PUBLISHED_MARK: Json = {"marker": "D", "color": GREY, "markerfacecolor": "white", "markersize": 5}
OURS_MARK: Json = {"marker": "o", "color": INK, "markersize": 4.5}
POOLED_MARK: Json = {"marker": "s", "color": ACCENT, "markersize": 6}

Entry = tuple[str, Json | None, Json]
"""A line of a forest plot: its label, its estimate and its style."""


@dataclass(frozen=True)
class Drawn:
    name: str
    title: str
    caption: str
    tiers: str
    described: str
    """The numbers in words, for readers who cannot see the figure."""
    svg: bytes
    pdf: bytes | None
    narrow_svg: bytes


def draw_figures(found: Findings, pdf: bool = False) -> list[Drawn]:
    drawn, arms = [], list[object]()
    with house_style():
        for planned in found.plan.figures:
            spec = _with_rows(found, planned)
            draw = next(draw for kind, draw in _KINDS.items() if kind in spec)
            if "lines" in spec:
                spec = spec | {"styles": _styles(found, spec["lines"]["panels"], arms)}
            tiers, footer = _tiers_and_footer(found, spec)
            wide, narrow = (draw(found, spec, width, footer) for width in (WIDE, NARROW))
            files = saved(wide, "svg"), saved(wide, "pdf") if pdf else None, saved(narrow, "svg")
            described = _alt_text(found, spec, footer)
            by_endpoint = spec["shows"] if "endpoints" in spec or "matrix" in spec else []
            caption = f"{spec['caption']} {whether_endpoints_differ(found, by_endpoint)}".strip()
            drawn.append(Drawn(spec["name"], spec["title"], caption, tiers, described, *files))
    return drawn


def _styles(found: Findings, panels: Json, arms: list[object]) -> dict[str, int]:
    """Each line's place in `arms`, which grows from figure to figure, so that an arm keeps its look.

    An arm is a measure, and the levels that all the cells behind a line have in common.
    """
    plan, styles = found.plan, dict[str, int]()
    behind = {m.cell_name(cell): (m, [cell]) for m in plan.measures for cell in m.cells}
    behind |= {name: (contrast.measure, contrast.cells) for name, contrast in plan.contrasts.items()}
    for label in dict.fromkeys(label for lines in panels.values() for label in lines):
        names = [found.parent_of(name) or name for lines in panels.values() for name in lines.get(label, ())]
        each = [
            {("", measure.name), *zip(measure.factors, cell, strict=True)}
            for measure, cells in (behind[name] for name in names if name in behind)
            for cell in cells
        ]
        shared = set.intersection(*each) if each else set()
        is_taken = shared in arms and arms.index(shared) in styles.values()
        arm = label if len(shared) < 2 or is_taken else shared
        if arm not in arms:
            arms.append(arm)
        styles[label] = arms.index(arm)
    return styles


def _alt_text(found: Findings, spec: Json, footer: str) -> str:
    values = []
    for label, name, endpoint in _points(found, spec):
        row = found.results.find(name, endpoint)
        published = found.published_text(name) if endpoint == POOLED else ""
        figure = interval(row, found.is_rate(name)) if row else "no estimate"
        values.append(f"{label}: {figure}" + (f", published {published}" if published else ""))
    return " ".join(filter(None, [f"{spec['title']}.", spec["axis"], f"({'; '.join(values)}).", footer]))


def _points(found: Findings, spec: Json) -> Iterator[tuple[str, str, str]]:
    """Each point's label, the name of its estimate, and its endpoint."""
    if "lines" in spec:
        for panel, lines in spec["lines"]["panels"].items():
            for line, names in lines.items():
                for x, name in zip(spec["lines"]["x"], names, strict=True):
                    yield f"{panel}, {line}, {x}", name, POOLED
    elif "columns" in spec:
        for column, names in spec["columns"].items():
            for row, name in zip(spec["rows"], names, strict=True):
                yield f"{column}, {row['label']}", name, POOLED
    elif "rows" in spec:
        for row in spec["rows"]:
            yield row["label"], row["show"], row.get("endpoint", POOLED)
    else:
        titles = {name: contrast.title for name, contrast in found.plan.contrasts.items()}
        titles |= {entry["show"]: entry["label"] for entry in spec.get("matrix", ())}
        for name in spec["shows"]:
            for endpoint in (*found.ids, POOLED):
                yield f"{titles.get(name, name)}, {found.label(endpoint)}", name, endpoint


def _tiers_and_footer(found: Findings, spec: Json) -> tuple[str, str]:
    shown = {name: row for name in spec["shows"] if (row := found.results.find(name, POOLED))}
    tiers = " and ".join(dict.fromkeys(found.tier(row["tier"]) for row in shown.values()))
    named = [row["endpoint"] for row in spec.get("rows", ()) if "endpoint" in row]
    if "endpoints" in spec or "matrix" in spec:
        rows = (found.results.find(name, endpoint) for name in shown for endpoint in found.ids)
        each = " and ".join(dict.fromkeys(row["tier"] for row in rows if row))
        named = found.ids
        if each not in (tiers, ""):
            tiers = f"{each} by endpoint; {tiers} when pooled"
    note = found.note_on(found.plan.contrasts.get(spec.get("split", "")))
    if named:
        note = f"{found.panel_note()} {found.flag_note(named)}".strip()
    footer = f"{note} Tier: {tiers}."
    if any(map(found.published, shown)):
        source = found.plan.published["source"]
        footer += f" Published figures are as the authors quote them, unchecked: {source}."
    return tiers, footer


def _with_rows(found: Findings, spec: Json) -> Json:
    """The figure with what only the results know: its rows' endpoint labels, and a row for each subgroup."""
    if "rows" not in spec:
        return spec
    rows = [
        row | {"label": f"{found.label(row['endpoint'])}: {row['label']}"} if "endpoint" in row else row
        for row in spec["rows"]
    ]
    if "split" not in spec:
        return spec | {"rows": rows}
    subgroups = [
        {"label": f"{factor} {value}", "show": row["contrast"]}
        for factor in found.plan.contrasts[spec["split"]].splits
        for value, row in found.results.starting(f"{spec['split']}:{factor}=", POOLED).items()
    ]
    rows += subgroups[:MOST_ROWS]
    if len(subgroups) > MOST_ROWS:
        caption = f"These are the first {MOST_ROWS} of {len(subgroups):,} subgroups; the tables have all."
        spec = spec | {"caption": caption}
    return spec | {"rows": rows, "shows": [row["show"] for row in rows]}


def _panels(figure: Figure, count: int, width: float, **shared: Any) -> list[Axes]:
    """A figure's panels: side by side, or stacked for a phone."""
    shape = (1, count) if width == WIDE else (count, 1)
    return list(figure.subplots(*shape, squeeze=False, **shared).flat)


def _no_effect(found: Findings, names: Iterable[str]) -> float | None:
    """The value that means no effect for all these results. None where they count from different ones."""
    values = {found.plan.contrasts[name].against if name in found.plan.contrasts else 0 for name in names}
    return values.pop() if len(values) == 1 else None


def draw_margins(axes: Axes, contrast: Contrast | None) -> None:
    where = axes.get_xaxis_transform()
    for place in margins_of(contrast) if contrast and contrast.is_judged else ():
        axes.axvline(place, color=INK, linestyle="--", linewidth=0.8)
        axes.text(place, 1, "margin", transform=where, ha="center", va="bottom", fontsize=7.5)


def _draw_forest(axes: Axes, entries: Sequence[Entry], as_rate: bool, no_effect: float | None = 0) -> None:
    if no_effect is not None:
        axes.axvline(no_effect, color=GREY, linewidth=0.8)
    for position, (_, row, style) in enumerate(entries):
        if row is None:
            continue
        if row["estimate"] is None:
            where = axes.get_yaxis_transform()
            axes.text(0.98, position, interval(row), transform=where, ha="right", va="center", color=GREY)
            continue
        if has_range(row):
            axes.hlines(position, row["low"], row["high"], color=style["color"], linewidth=1.3)
        elif style is not PUBLISHED_MARK:
            place = (row["estimate"], position)
            axes.annotate("no interval", place, (6, -3), textcoords="offset points", color=GREY, fontsize=8)
        axes.plot(row["estimate"], position, **style)
    axes.set_yticks(range(len(entries)), [label for label, _, _ in entries])
    axes.set_ylim(len(entries) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    if as_rate:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _lines(found: Findings, spec: Json, width: float, footer: str) -> Figure:
    panels, ticks = spec["lines"]["panels"], spec["lines"]["x"]
    figure = new_figure(width, 3.1 if width == WIDE else 0.5 + 2.1 * len(panels), footer)
    series = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    legend = {}
    step = math.ceil(len(ticks) / _MOST_TICKS)
    apart = min(0.13, 0.6 / len(series))
    all_axes = _panels(figure, len(panels), width, sharey=True)
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        for label, names in lines.items():
            number, look = series.index(label), spec["styles"][label]
            style: Json = {
                "color": figure_style.LINE_COLOURS[look % len(figure_style.LINE_COLOURS)],
                "marker": figure_style.MARKERS[look % len(figure_style.MARKERS)],
                "markersize": 5 if step == 1 else 3,
            }
            places = [n + apart * (number - (len(series) - 1) / 2) for n in range(len(ticks))]
            rows = [found.results.find(name, POOLED) for name in names]
            heights = [math.nan if not row or row["estimate"] is None else row["estimate"] for row in rows]
            legend[label] = axes.plot(
                places, heights, linestyle=figure_style.DASHES[look % len(figure_style.DASHES)], **style
            )[0]
            for place, name, row in zip(places, names, rows, strict=True):
                if row is None or row["estimate"] is None:
                    upright: Json = {"transform": axes.get_xaxis_transform(), "rotation": 90}
                    axes.text(place, 0.3, "no estimate", ha="center", color=GREY, **upright)
                elif row["low"] is not None:
                    axes.vlines(place, row["low"], row["high"], color=style["color"], linewidth=1.2 / step)
                if published := found.published(name):
                    axes.plot(place + 0.06, published["estimate"], **{**PUBLISHED_MARK, "markersize": 4})
        axes.set(title=title, xlim=(-0.4, len(ticks) - 0.6), xlabel=spec["lines"].get("x_axis", ""))
        axes.set_xticks(range(0, len(ticks), step), [str(tick) for tick in ticks[::step]])
        axes.grid(axis="y")
        if axes is figure.axes[0] or width == NARROW:
            axes.set_ylabel(spec["axis"])
        if all(map(found.is_rate, spec["shows"])):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if any(map(found.published, spec["shows"])):
        legend["Published"] = Line2D([], [], linestyle="", **PUBLISHED_MARK)
    columns = (80 if width == WIDE else 44) // max(20, *map(len, legend))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=max(columns, 1))
    return figure


def _endpoints(found: Findings, spec: Json, width: float, footer: str) -> Figure:
    names = spec["endpoints"]
    with_published = any(map(found.published, names))
    labels = {endpoint: _wrapped(found.label(endpoint), width) for endpoint in (*found.ids, POOLED)}
    height = 1.05 + _row_height(labels.values()) * (len(found.ids) + 1 + with_published)
    figure = new_figure(width, height * (1 if width == WIDE else len(names)), footer)
    across = 57 // len(names) if width == WIDE else 26  # The characters that fit over one panel.
    for axes, name in zip(_panels(figure, len(names), width, sharex=True, sharey=True), names, strict=True):
        entries: list[Entry] = [(labels[e], found.results.find(name, e), OURS_MARK) for e in found.ids]
        entries.append((labels[POOLED], found.results.find(name, POOLED), POOLED_MARK))
        if with_published:
            entries.append(("Published", found.published(name), PUBLISHED_MARK))
        _draw_forest(axes, entries, found.is_rate(name), _no_effect(found, [name]))
        axes.axhline(len(found.ids) - 0.5, color=GREY, linewidth=0.5)
        contrast = found.plan.contrasts.get(name)
        axes.set_title(textwrap.fill(contrast.title if contrast else name, min(30, across)), pad=14)
        draw_margins(axes, contrast)
        axes.set_xlabel(textwrap.fill(spec["axis"], across))
        axes.tick_params(labelbottom=True)
    return figure


def _rows(found: Findings, spec: Json, width: float, footer: str) -> Figure:
    entries: list[Entry] = []
    for row in spec["rows"]:
        ours = found.results.find(row["show"], row.get("endpoint", POOLED)) or {"estimate": None}
        entries.append((_wrapped(row["label"], width), ours, POOLED_MARK))
        if published := found.published(row["show"]):
            entries.append(("published", published, PUBLISHED_MARK))
    figure = new_figure(width, 0.7 + _row_height(label for label, _, _ in entries) * len(entries), footer)
    axes = figure.subplots()
    as_rate = all(map(found.is_rate, spec["shows"]))
    has_line = as_rate or not all(map(found.is_level, spec["shows"]))
    no_effect = _no_effect(found, [spec["split"]] if "split" in spec else spec["shows"])
    _draw_forest(axes, entries, as_rate, no_effect if has_line else None)
    draw_margins(axes, found.plan.contrasts.get(spec.get("split", "")))
    axes.set_xlabel(textwrap.fill(spec["axis"], 60 if width == WIDE else 28))
    for label, (_, _, style) in zip(axes.get_yticklabels(), entries, strict=True):
        if style is PUBLISHED_MARK:
            label.set(color=GREY, fontstyle="italic", fontsize=8)
    if width == WIDE:
        where = axes.get_yaxis_transform()
        for position, (_, row, style) in enumerate(entries):
            text = interval(row, as_rate) if row else ""
            axes.text(1.02, position, text, transform=where, va="center", color=style["color"])
    return figure


def _columns(found: Findings, spec: Json, width: float, footer: str) -> Figure:
    """A figure with the same rows in each of several panels."""
    labels = [_wrapped(row["label"], width) for row in spec["rows"]]
    height = 1.1 + (0.08 + _row_height(labels)) * len(labels)
    figure = new_figure(width, height * (1 if width == WIDE else len(spec["columns"])), footer)
    panels = _panels(figure, len(spec["columns"]), width, sharex=True, sharey=True)
    for axes, (title, names) in zip(panels, spec["columns"].items(), strict=True):
        rows = [found.results.find(name, POOLED) for name in names]
        entries = [(label, row, POOLED_MARK) for label, row in zip(labels, rows, strict=True)]
        _draw_forest(axes, entries, all(map(found.is_rate, names)), _no_effect(found, names))
        for position, name in enumerate(names):
            if published := found.published(name):
                axes.plot(published["estimate"], position + 0.28, **{**PUBLISHED_MARK, "markersize": 4})
        axes.set(title=title, xlabel=spec["axis"])
        axes.tick_params(labelbottom=True)
    if any(map(found.published, spec["shows"])):
        marks = [Line2D([], [], linestyle="", **style) for style in (POOLED_MARK, PUBLISHED_MARK)]
        figure.legend(marks, ["This run", "Published"], loc="outside upper center", ncols=2)
    return figure


def _matrix(found: Findings, spec: Json, width: float, footer: str) -> Figure:
    """A figure with a row for each endpoint and a column for each entry. Shade only repeats the numbers."""
    names, endpoints = spec["shows"], [*found.ids, POOLED]
    labels = [_wrapped(found.label(endpoint), width) for endpoint in endpoints]
    figure = new_figure(width, 1.5 + max(_row_height(labels), 0.4) * len(endpoints), footer)
    axes = figure.subplots()
    shades = [[max(found.estimate(name, endpoint) or 0, 0) for name in names] for endpoint in endpoints]
    darkest = max(found.plan.margin or 0, *map(max, shades)) or 1
    axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=2 * darkest, edgecolors="white")
    room = (width - 1.9) / len(names)
    for y, endpoint in enumerate(endpoints):
        for x, name in enumerate(names):
            row = found.results.find(name, endpoint) or {}
            write = percent if found.is_rate(name) else signed
            text = "none" if row.get("estimate") is None else write(row["estimate"])
            if room > 1 and row.get("low") is not None:
                text += f"\n[{write(row['low'])}, {write(row['high'])}]"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=min(7, 17 * room))
    columns = [entry["label"] for entry in spec["matrix"]]
    axes.set_xticks([x + 0.5 for x in range(len(names))], columns, rotation=35, ha="right")
    axes.set_yticks([y + 0.5 for y in range(len(endpoints))], labels)
    axes.set(xlabel=spec["axis"], ylim=(len(endpoints), 0))
    axes.axhline(len(found.ids), color=GREY, linewidth=0.8)
    return figure


_KINDS = {"lines": _lines, "endpoints": _endpoints, "columns": _columns, "rows": _rows, "matrix": _matrix}


def _wrapped(label: str, width: float) -> str:
    return textwrap.fill(label, 36 if width == WIDE else 22, break_on_hyphens=False)


def _row_height(labels: Iterable[str]) -> float:
    return 0.1 + 0.14 * max(label.count("\n") + 1 for label in labels)
