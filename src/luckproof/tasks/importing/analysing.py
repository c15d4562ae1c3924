"""Analyse what was read, and leave a folder from which that can be done again."""

import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.plan.plan_figures import MOST_ROWS
from luckproof.analysis.plan.terms import spelled
from luckproof.errors import InputError
from luckproof.pipeline.results import write_results
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line, read_text, some
from luckproof.protocol.yaml_text import Document, as_yaml, parse_yaml
from luckproof.records.outputs import Outputs
from luckproof.report.cases import NO_TRANSCRIPTS
from luckproof.report.findings import Findings
from luckproof.report.first_screen import first_screen
from luckproof.report.numbers import quote
from luckproof.report.page import EDITABLE, report_files
from luckproof.report.summary import summary_lines
from luckproof.tasks.importing import import_folder
from luckproof.tasks.importing.collecting import Collector
from luckproof.tasks.importing.import_findings import as_stored, findings_of
from luckproof.tasks.importing.import_folder import About
from luckproof.tasks.importing.layout import Layout
from luckproof.tasks.importing.result_files import hashed
from luckproof.tasks.importing.source import Reading, Roles, label_of
from luckproof.tasks.importing.table_files import from_frame, table_at
from luckproof.tasks.publishing.load import load_tables

MAX_COMPARISONS = 50
_HEADING = """\
# Made for imported results, after they were collected. Edit a copy, and pass it with --plan.
# The first tier only marks the main comparisons, which share Holm's adjustment. Nothing was registered.
"""


def default_plan(layout: Layout, baselines: Sequence[str], is_wide: bool) -> str:
    """The text of a plan that compares each level with its factor's baseline, on every measure."""
    measures = layout.design.measures
    every = {factor: layout.levels[factor] for factor in layout.design.factors}
    baseline = _baselines(layout, every, baselines)
    levels = [(factor, level) for factor in every for level in every[factor]]
    compared = [(factor, level) for factor, level in levels if level != baseline[factor]]
    if len(compared) * len(measures) > MAX_COMPARISONS:
        raise InputError(
            f"That is {len(compared) * len(measures):,} comparisons, and the limit without a --plan is "
            f"{MAX_COMPARISONS}.",
            way_out="Check that --factor names the right column.",
        )
    contrasts, figures = list[Json](), list[Json]()

    def add(words: str, title: str, keys: Json) -> Json:
        """Adds a contrast that is named after the words. Returns its row in a figure."""
        name = re.sub(r"[^A-Za-z0-9.]+", "_", words).strip("_.")[:80] or "comparison"
        if any(other["name"] == name for other in contrasts):
            name += f"_{len(contrasts) + 1}"
        contrasts.append({"name": name, "title": title, **keys})
        return {"label": title, "show": name}

    for number, (name, measure) in enumerate(measures.items(), 1):
        prefix = f"{measure['label']}: " if len(measures) > 1 else ""
        test = {"measure": name, "tier": "confirmatory", "test": "two-sided"}
        mean = {"tier": "descriptive", "measure": name}
        gaps, means = [], []
        for factor, level in compared:
            named = f"{factor} {level}" if len(every) > 1 else level
            title = f"{prefix}{named} against {baseline[factor]}"
            gaps.append(add(title, title, test | _sides(layout, factor, level, baseline[factor])))
        if not compared:
            row = add(f"mean {name}", f"Mean {measure['label']}", mean | {"plus": [_stratum(layout)]})
            means = [] if levels else [row | {"label": "all"}]
        if not layout.dealt:
            means = [{"label": ", ".join(c) or "all", "show": f"{name}:{spelled(c)}"} for c in layout.cells]
        else:  # A cell's own mean would be over all kinds of item.
            for factor, level in levels:
                plus = [{factor: level} | _stratum(layout)]
                row = add(f"mean {prefix}{level}", f"{prefix}Mean of {level}", mean | {"plus": plus})
                means.append(row | {"label": level})
        figures += _figures(layout, number, measure["label"], means, gaps)
    question = _question(layout, every, is_wide)
    plan = {"question": question, "contrasts": contrasts, "figures": figures}
    return _HEADING + as_yaml(plan, compact=True)


def _question(layout: Layout, levels: dict[str, list[str]], is_wide: bool) -> str:
    labels = " or ".join(quote(measure["label"]) for measure in layout.design.measures.values())
    if all(len(of_factor) == 1 for of_factor in levels.values()):
        return f"What is the mean of {labels}?"
    if not is_wide:
        return f"Does {labels} differ by {' or '.join(levels)}?"
    columns, *factors = levels  # The first factor says which of the user's columns a value is from.
    *others, last = map(quote, levels[columns])
    by_factors = f" from each other, or by {' or '.join(factors)}" if factors else ""
    return f"Do {', '.join(others)} and {last} differ{by_factors}?"


def _stratum(layout: Layout) -> Json:
    """The selector that names every task, which a mean needs where tasks weigh equally. Otherwise empty."""
    stratum = layout.design.stratum
    return {stratum: layout.dealt[stratum]} if stratum else {}


def _baselines(layout: Layout, known: dict[str, list[str]], given: Sequence[str]) -> dict[str, str]:
    """Each factor's baseline: its first level, unless `given` has a LEVEL or a FACTOR=LEVEL for it."""
    baselines = {factor: levels[0] for factor, levels in known.items()}
    for text in given:
        named, _, rest = text.partition("=")
        label = label_of(rest if named in known else text)
        level = layout.design.shortened.get(label, label)
        if not (found := {f: level for f in ([named] if named in known else known) if level in known[f]}):
            each = "; ".join(f"{factor} has {some(levels, 12)}" for factor, levels in known.items())
            raise InputError(f"`{text}` is no level. {each or 'There is no factor'}.", "--baseline")
        baselines |= found
    return baselines


def _unpaired_sides(layout: Layout, factor: str, level: str, baseline: str) -> Json:
    """An unpaired contrast's `plus` and `minus`, over those levels of other dealt factors that both have."""
    groups, others = [layout.worlds_with({factor: one}) for one in (level, baseline)], {}
    for other, levels in layout.dealt.items():
        if other == factor:
            continue
        others[other] = [at for at in levels if all(layout.worlds_with({other: at})[g].any() for g in groups)]
        if not others[other]:
            raise InputError(
                f"`{other}` changes with `{factor}`, so `{level}` and `{baseline}` cannot be compared with "
                "all else the same.",
                way_out="Name only one of the two as --factor.",
            )
    return {"plus": [{factor: level} | others], "minus": [{factor: baseline} | others]}


def _sides(layout: Layout, factor: str, level: str, baseline: str) -> Json:
    """A contrast's `plus` and `minus`. Other factors are averaged over, where items have both levels."""
    if factor in layout.dealt:
        return _unpaired_sides(layout, factor, level, baseline)
    at, stratum = layout.factors.index(factor), _stratum(layout)
    # Each cell of the level, with the cell that has the baseline in its place.
    pairs = {cell: (*cell[:at], baseline, *cell[at + 1 :]) for cell in layout.cells if cell[at] == level}
    shared = {cell: other for cell, other in pairs.items() if layout.are_paired(cell, other)}
    if not shared:
        raise InputError(
            f"No item has a row both where {factor} is `{level}` and where it is `{baseline}`, with all else "
            "the same, so the two cannot be paired.",
            way_out="Check their spelling and that --world names an item alike in both, or leave one of them "
            "out with --where.",
        )
    if len(shared) == len(pairs) == sum(cell[at] == baseline for cell in layout.cells):
        return {"plus": [{factor: level} | stratum], "minus": [{factor: baseline} | stratum]}
    plus = [dict(zip(layout.factors, cell, strict=True)) | stratum for cell in shared]
    return {"plus": plus, "minus": [cell | {factor: baseline} for cell in plus], "mean": True}


def _figures(layout: Layout, number: int, label: str, means: list[Json], gaps: list[Json]) -> Iterator[Json]:
    rows, axis = means[:MOST_ROWS], f"Difference in {label}"
    yield {"name": f"means-{number}", "title": f"{label} in each condition", "axis": label, "rows": rows}
    if gaps:
        title = "The differences" if layout.dealt else "The differences, paired by item"
        yield {"name": f"differences-{number}", "title": title, "axis": axis, "rows": gaps}
    if gaps and 1 < len(layout.endpoints) <= MOST_ROWS:
        first = [row["show"] for row in gaps[:3]]
        yield {"name": f"endpoints-{number}", "title": "On each endpoint", "axis": axis, "endpoints": first}


@dataclass(frozen=True)
class Options:
    baselines: Sequence[str] = ()
    plan: Path | None = None
    labels: Path | None = None
    model_labels: bool = False


def analyse_into(out: Path, reading: Reading, options: Options) -> Findings:
    if out.exists() and not (out.is_dir() and (import_folder.is_import(out) or not any(out.iterdir()))):
        way_out = "Name a new folder, or that of an earlier analysis."
        raise InputError(f"--out {out} holds other files.", way_out=way_out)
    if options.plan and options.baselines:
        raise InputError("a --plan says itself what is compared.", "--baseline", "Remove one of the two.")
    plan_name = str(options.plan or import_folder.PLAN)
    text = read_text(options.plan, plan_name) if options.plan else ""
    if options.plan:
        splits = _split_by(parse_yaml(text, plan_name), reading.roles.factors)
        reading.roles = replace(reading.roles, of_worlds=splits)
    collector = Collector(reading, table_at(options.labels) if options.labels else None)
    layout = Layout(*collector.collect())
    text = text or default_plan(layout, options.baselines, reading.roles.is_wide)
    rows = io.BytesIO()
    pq.write_table(layout.rows, rows, compression="zstd")
    about = About(
        format=import_folder.FORMAT,
        notice=import_folder.NOTICE,
        software=metadata.version("luckproof"),
        methods={ESTIMATOR.name: ESTIMATOR.newest},
        kind=reading.kind,
        files=[*reading.files, *([hashed(options.labels, options.labels.name)] if options.labels else [])],
        design=layout.design,
        model_labels=options.model_labels,
        choices=reading.choices,
        doubts=reading.doubts,
        rows=hashlib.sha256(rows.getbuffer()).hexdigest(),
        account=reading.account,
        unstored=dict(reading.unstored),
        errors=dict(collector.errors.most_common(3)),
    )
    found = findings_of(layout, about, parse_yaml(text, plan_name), collector.texts_of)
    if found.plan.faults:
        raise found.plan.faults[0]
    outputs = Outputs(out)
    if import_folder.is_import(out) and not _is_of_same_data(import_folder.read_about(out), about):
        cause = f"--out {out} holds the analysis of other data, and nothing was changed."
        raise InputError(cause, way_out="Name a new folder, or delete that one.")
    if not options.plan and outputs.is_edited(import_folder.PLAN):
        edited = out / import_folder.PLAN
        way_out = f"To use them, add --plan {edited}. For the default plan, name a new folder."
        raise InputError(f"{edited} has your edits, and nothing was changed.", way_out=way_out)
    described = json.dumps(asdict(about), indent=1) + "\n"
    outputs.write({import_folder.ABOUT: described, import_folder.ROWS: rows.getvalue()})
    outputs.write({import_folder.TEXTS: json.dumps(collector.texts)})
    outputs.write_copy(import_folder.PLAN, text)
    write_results(out, "", as_stored(found.results))
    outputs.write(report_files(found, layout.tables, NO_TRANSCRIPTS, None), EDITABLE)
    return found


def _is_of_same_data(earlier: About, now: About) -> bool:
    """Whether two imports have the same rows or the same source files. A DataFrame has no file."""

    def hashes(about: About) -> list[str]:
        sources = about.files if about.design.labellers is None else about.files[:-1]
        return sorted(str(file.get("sha256")) for file in sources)

    return earlier.rows == now.rows or (bool(hashes(now)) and hashes(earlier) == hashes(now))


def _split_by(plan: Document, factors: Sequence[str]) -> list[str]:
    """The columns by which a plan splits the items. The plan's reader names any mistake later."""
    named = []
    for contrast in _listed(plan.data.get("contrasts")):
        if isinstance(contrast, dict):
            across = contrast.get("across")
            named += [*_listed(contrast.get("by")), *_listed(contrast.get("holds_in_each"))]
            named += [across.get("column")] if isinstance(across, dict) else []
    return list(dict.fromkeys(name for name in named if isinstance(name, str) and name not in factors))


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def analyse_frame(
    frame: pd.DataFrame, roles: Roles, options: Options, out: Path | None
) -> dict[str, pd.DataFrame]:
    if not isinstance(frame, pd.DataFrame):
        way_out = "For files, use the command `luckproof analyse`."
        raise InputError("`analyse` takes a pandas DataFrame.", way_out=way_out)
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        found = analyse_into(folder, Reading("a DataFrame", [from_frame(frame)], roles), options)
        # Without a folder, the full account is nowhere else.
        print(*map(one_line, first_screen(found).lines if out else summary_lines(found)), sep="\n")
        return load_tables(folder)
