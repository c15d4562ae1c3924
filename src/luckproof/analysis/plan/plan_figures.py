"""The parts of a plan that only shape the report: its figures and its browser."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from luckproof.analysis.plan.plan_reader import Block, PlanReader
from luckproof.analysis.plan.terms import ROUND, Contrast, Measure, spelled
from luckproof.analysis.plan.weights import is_number
from luckproof.errors import InputError
from luckproof.protocol.assumed import level
from luckproof.protocol.calls import Json

MOST_LINES, MOST_PANELS, MOST_ROWS = 8, 4, 40
_EASY_LINES = 4
_KINDS = ("curves", "lines", "endpoints", "rows", "matrix")
_OF_MEANS = "Each mean is over all the worlds that have an answer in its cell."


def read_figures(reader: PlanReader) -> list[Json]:
    """The plan's own figures. Each gains `shows`: the contrasts, cells and subgroups that it draws."""
    shown = {*reader.contrasts, *reader.cell_names}
    subgroups = tuple(f"{c.name}:{column}=" for c in reader.contrasts.values() for column in c.splits)
    found: dict[str, Json] = {}
    for entry in reader.data.each("figures"):
        entry.require_new(entry["name"].lower(), found)
        if len(entry.keys() & _KINDS) != 1:
            cause = "give exactly one of `curves`, `lines`, `endpoints`, `rows` and `matrix`."
            raise InputError(cause, entry.where())
        if "columns" in entry and "rows" not in entry:
            raise entry.refuse("goes only with `rows`.", "Remove it.", "columns")
        figure = {key: value for key, value in entry.items() if key != "curves"}
        if "curves" in entry:
            figure |= _read_curves(reader, entry.at("curves"), entry["axis"])
        elif "endpoints" in entry:
            figure["shows"] = entry["endpoints"]
        else:
            figure |= _read_lines(entry.at("lines")) if "lines" in entry else _read_rows(entry)
        for name in figure["shows"]:
            if not name.startswith(subgroups):
                entry.known(name, shown, "a contrast, cell or subgroup")
        if figure["shows"]:
            found[entry["name"].lower()] = figure
    return list(found.values())


def _read_rows(figure: Block) -> Json:
    kind = "rows" if "rows" in figure else "matrix"
    rows = [dict(row) for row in figure.each(kind)]
    if any(not figure.lists.get(row["for_each"]) for row in figure[kind] if "for_each" in row):
        rows = []  # It compares levels, and this protocol has none.
    names = [row["show"] for row in rows]
    if "columns" not in figure:
        return {kind: rows, "shows": names}
    columns = {
        title: [name.replace("{column}", text) for name in names] for title, text in figure["columns"].items()
    }
    return {kind: rows, "columns": columns, "shows": [name for names in columns.values() for name in names]}


def _read_lines(entry: Block) -> Json:
    """Reads a `lines` figure. `for_each` repeats the lines, and one given as a name has `{x}` filled in."""
    panels: Json = {}
    for repeat in entry.repeats():
        for title, lines in repeat["panels"].items():
            for label, line in lines.items():
                if isinstance(line, str):
                    line = [line.replace("{x}", level(x)) for x in entry["x"]]
                if len(line) != len(entry["x"]):
                    raise InputError("each line needs one entry for each `x`.", entry.where("panels"))
                panels.setdefault(title, {})[label] = line
    names = [name for panel in panels.values() for line in panel.values() for name in line]
    return {"lines": {**entry, "panels": panels}, "shows": names}


# Curves: measures and contrasts, drawn as lines over the levels of one factor.


@dataclass(frozen=True)
class _Line:
    title: str
    levels: Mapping[str, str]
    """The line's levels of the factors that are not on the x axis."""
    points: dict[str, str]
    """The name of the estimate at each level."""


def _read_curves(reader: PlanReader, entry: Block, axis: str) -> Json:
    over, lines, crossed = entry["over"], list[_Line](), dict[str, Sequence[str]]()
    for name in entry["of"]:
        entry.known(name, [*reader.measures, *reader.contrasts], "a measure or a contrast", "of")
        if measure := reader.measures.get(name):
            entry.choice("over", measure.factors, f"a crossed factor of `{name}`")
            lines += _of_measure(measure, over)
            axis = axis or measure.label
            crossed |= {f: measure.levels[f] for f in measure.factors if f != over}
        elif over in reader.contrasts[name].within:
            lines.append(_of_contrast(reader.contrasts[name], over))
            axis = axis or _axis(reader.contrasts[name])
        else:
            raise entry.refuse(f"`{name}` has no value at each {over}.", f"Give it `by: {over}`.", "of")
    if "panels" in entry:
        entry.choice("panels", crossed, "another factor of these measures")
    for factor, wanted in entry.at("where").levels(crossed, "another factor of these measures").items():
        lines = [line for line in lines if factor not in line.levels or line.levels[factor] in wanted]
    if not lines:
        raise entry.refuse("the design runs no such cell.", "Name other levels.", "where")
    drawn = _drawn(lines, over, entry.get("panels", ""))
    panels = drawn["lines"]["panels"]
    if len(panels) > MOST_PANELS or max(map(len, panels.values())) > MOST_LINES:
        cause = f"this is more than {MOST_PANELS} panels, or {MOST_LINES} lines in one."
        raise entry.refuse(cause, "Choose some levels with `where`, or spread them with `panels`.")
    return drawn | {"axis": axis}


def _axis(contrast: Contrast) -> str:
    return contrast.measure.label if contrast.is_level else f"Difference in {contrast.measure.label}"


def _of_measure(measure: Measure, over: str) -> list[_Line]:
    lines: dict[tuple[str, ...], _Line] = {}
    for cell in measure.cells:
        levels = measure.by_factor(cell)
        at = levels.pop(over)
        line = lines.setdefault(tuple(levels.values()), _Line(measure.label, levels, {}))
        line.points[at] = measure.cell_name(cell)
    return list(lines.values())


def _of_contrast(contrast: Contrast, over: str) -> _Line:
    return _Line(contrast.title, {}, {at: contrast.at(over, at).name for at in contrast.within[over]})


def _drawn(lines: Sequence[_Line], over: str, panel: str = "") -> Json:
    """A figure of lines, with a panel for each level of `panel`. A line without that factor is in all."""
    x = list(dict.fromkeys(at for line in lines for at in line.points))
    if all(map(is_number, x)):
        x.sort(key=float)
    factors = dict.fromkeys(factor for line in lines for factor in line.levels if factor != panel)
    varying = [f for f in factors if len({line.levels[f] for line in lines if f in line.levels}) > 1]
    has_titles = len({line.title for line in lines}) > 1
    panels: Json = {}
    for value in dict.fromkeys(line.levels[panel] for line in lines if panel in line.levels) or [""]:
        by_label = panels[f"{panel} {value}" if value else ""] = {}
        for line in (line for line in lines if line.levels.get(panel, value) == value):
            levels = ", ".join(f"{f} {line.levels[f]}" for f in varying if f in line.levels)
            label = f"{line.title}: {levels}" if levels and has_titles else levels or line.title
            label += f" ({len(by_label) + 1})" if label in by_label else ""
            by_label[label] = [line.points.get(at, "") for at in x]
    shows = [name for by_label in panels.values() for names in by_label.values() for name in names if name]
    return {"lines": {"x": x, "x_axis": over, "panels": panels}, "shows": shows}


# The figures of a plan that names none.


def default_figures(reader: PlanReader) -> Iterator[Json]:
    """The default figures: curves over rounds and slopes, then each confirmatory contrast's own."""
    contrasts = reader.contrasts.values()
    wanted = {(c.measure.name, over): c.measure for c in contrasts for over in (ROUND, c.slope) if over}
    curves = [_curves_of(measure, over) for (_, over), measure in wanted.items() if over in measure.factors]
    for contrast in contrasts:
        if ROUND in contrast.within:
            words = {"title": f"{contrast.title}: by round", "caption": "", "axis": _axis(contrast)}
            curves.append(words | _drawn([_of_contrast(contrast, ROUND)], ROUND))
    for number, figure in enumerate(curves, 1):
        yield figure | {"name": f"curve-{number}"}
    for number, contrast in enumerate((c for c in contrasts if c.tier == "confirmatory"), 1):
        yield from _figures_of(contrast, f"h{number}")


def _curves_of(measure: Measure, over: str) -> Json:
    lines = _of_measure(measure, over)
    few = (f for f in measure.factors if f != over and 1 < len(measure.levels[f]) <= MOST_PANELS)
    panel = next(few, "") if len(lines) > _EASY_LINES else ""
    by_panel: dict[str | None, list[_Line]] = {}
    for line in lines:
        by_panel.setdefault(line.levels.get(panel), []).append(line)
    shown = [line for of_panel in by_panel.values() for line in of_panel[:MOST_LINES]]
    caption = _OF_MEANS
    if len(shown) < len(lines):
        caption += f" These are {len(shown)} of {len(lines):,} lines; the tables have all."
    title = f"{measure.label[0].upper()}{measure.label[1:]}, by {over}"
    return {"title": title, "caption": caption, "axis": measure.label} | _drawn(shown, over, panel)


def _figures_of(contrast: Contrast, name: str) -> Iterator[Json]:
    label, names = contrast.measure.label, [contrast.name]
    if not contrast.measure.has_rounds and not contrast.parts[0].along:
        rows, caption = list(_cell_rows(contrast)), _OF_MEANS
        if len(rows) > MOST_ROWS:
            caption += f" These are the first {MOST_ROWS} of {len(rows):,}; the tables have all."
        drawn = {"rows": rows[:MOST_ROWS], "shows": [row["show"] for row in rows[:MOST_ROWS]], "axis": label}
        yield drawn | {"name": f"{name}-cells", "title": f"{contrast.title}: cell means", "caption": caption}
    axis = f"Change in {label} for one unit of {contrast.slope}" if contrast.slope else _axis(contrast)
    shared = {"caption": "", "axis": axis, "shows": names}
    if not contrast.between:
        title = f"{contrast.title}: by endpoint"
        yield shared | {"name": f"{name}-endpoints", "title": title, "endpoints": names}
    if contrast.between or contrast.splits:
        title = contrast.title + (f": by {' and '.join(contrast.splits)}" if contrast.splits else "")
        rows = [{"label": "Overall", "show": contrast.name}]
        yield shared | {"name": f"{name}-contrast", "title": title, "rows": rows, "split": contrast.name}


def _cell_rows(contrast: Contrast) -> Iterator[Json]:
    measure = contrast.measure
    for endpoint in contrast.between or (None,):
        for part in contrast.parts:
            for cell in sorted(part.weights, key=measure.cells.index):
                levels = {**measure.by_factor(cell), **part.worlds}
                label = ", ".join(f"{factor} {value}" for factor, value in levels.items()) or spelled(cell)
                row = {"label": label, "show": measure.cell_name(cell, part.worlds)}
                yield row | {"endpoint": endpoint} if endpoint else row


def read_browser(reader: PlanReader) -> Json | None:
    """The case browser. A design may say which columns to show for a measure, and then a plan need not."""
    name = next(iter(reader.measures), "")
    entry, offered = reader.data.at("browser"), reader.declared.get("browser", {})
    if "browser" not in reader.data and name not in offered:
        return None
    entry.setdefault("measure", name)
    measure = reader.measures[entry.choice("measure", reader.measures, "a measure")]
    plain = {"title": "Calls", "values": {}, "control": {}, "opens_on": {}, "context": []}
    entry.update(plain | offered.get(measure.name, {}) | entry)
    reader.column(measure.table, "call", entry.where())
    entry.require("entry", "answer")
    for key in ("entry", "answer"):
        if entry[key] is not None:
            reader.column(measure.table, entry[key], entry.where(key))
    for key, factors in (("control", measure.factors), ("opens_on", (*measure.factors, "value"))):
        for factor in entry[key]:
            entry.known(factor, factors, "a factor", key, factor)
    for column in entry["context"]:
        if measure.unit != "world":
            raise InputError("describes worlds, which are not this measure's unit.", entry.where("context"))
        reader.require_world_column(measure, column, entry.where("context"))
    return dict(entry)
