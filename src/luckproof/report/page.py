"""Write a run's report: one HTML file that needs no other, its figures, and text for a paper."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from luckproof.analysis.notes import Note
from luckproof.analysis.plan.plan_text import fragile_meaning, verdict_key
from luckproof.analysis.results import Results, Tables
from luckproof.report import flow, result_tables
from luckproof.report.cases import Browser, Transcripts
from luckproof.report.changes import comparison_table
from luckproof.report.findings import FLAG, Findings
from luckproof.report.first_screen import first_screen
from luckproof.report.numbers import joined
from luckproof.report.paper import methods, panel_table, paper_files, sources
from luckproof.report.summary import Account
from luckproof.report.table import Table

if TYPE_CHECKING:
    from luckproof.report.figures import Drawn

EDITABLE = ("figures/", "paper/")
"""The folders that are made for a paper, where an author's edits stay in place."""
MAX_PAGE_BYTES = 15_000_000
_NOTICE_BYTES = 1000
"""The room that is kept for the notice that some texts are left out."""


def report_files(
    found: Findings,
    tables: Tables,
    transcripts: Transcripts,
    registered: Results | None,
    origin: str | None = None,
    pdf: bool = False,
    with_figures: bool = True,
    lead: Markup | None = None,
) -> dict[str, bytes]:
    """The report's files, by their paths in a run's folder. A page that stands alone says its `origin`.

    `registered` is the first manifest's analysis. `lead` takes the place of the question and its answers.
    """
    plan, facts = found.plan, found.facts
    sections = _tables(found, registered)
    figures = []
    if with_figures:
        from luckproof.report.figures import draw_figures  # Only now: matplotlib is slow to import.

        figures = draw_figures(found, pdf)
    paragraphs, cited = methods(found), sources(found)
    script = "".join(map(_asset, ("texts.js", "cases.js", "browser.js")))
    browser = Browser(found, plan.browser, tables, transcripts) if plan.browser else None
    context = {
        "found": found,
        "facts": facts,
        "plan": plan,
        "verdicts": verdict_key(plan),
        "fragile": fragile_meaning(plan, has_calls=not facts.imported),
        "origin": origin,
        "lead": lead,
        "screen": first_screen(found, is_audit=bool(lead)),
        "account": Account(found),
        "conditions": browser.conditions() if browser else {},
        "tables": sections,
        "missing": _finished(found, flow.missing_table(found, tables)),
        "steps": flow.steps(found),
        "figures": figures,
        "embedded": _in_the_page(figures),
        "with_figures": with_figures,
        "methods": paragraphs,
        "sources": cited.values(),
        "style": Markup(_asset("report.css")),
        "script": Markup(script),
        "script_hash": _base64(hashlib.sha256(script.encode()).digest()),
    }
    template = _page_template()
    page = template.render(context, browser=None).encode(errors="replace")
    if browser:
        packed = browser.packed(MAX_PAGE_BYTES - len(page) - _NOTICE_BYTES)
        page = template.render(context, browser=packed).encode(errors="replace")

    paper = paper_files(paragraphs, [table for section in sections.values() for table in section], cited)
    outputs = {f"paper/{name}": text.encode(errors="replace") for name, text in paper.items()}
    for figure in figures:
        outputs[f"figures/{figure.name}.svg"] = figure.svg
        if figure.pdf:
            outputs[f"figures/{figure.name}.pdf"] = figure.pdf
    return {**outputs, "report.html": page}


def _in_the_page(figures: Sequence["Drawn"]) -> list[str]:
    """The names of the figures that fit in half of the page, in order. The rest is for the cases' texts."""
    shown, room = [], MAX_PAGE_BYTES // 2
    for figure in figures:
        size = len(figure.described) + (len(figure.svg) + len(figure.narrow_svg)) * 4 // 3
        if size <= room:
            shown.append(figure.name)
            room -= size
    return shown


def _tables(found: Findings, registered: Results | None) -> dict[str, list[Table]]:
    plan, labelling = found.plan, found.facts.labelling
    confirmatory = plan.of_tier("confirmatory")
    models = [result_tables.model_tables(found, model) for model in plan.models]
    sections = {
        "registered": [comparison_table(found, registered)],
        "results": [result_tables.main_table(found)],
        "tests": [result_tables.statistics_table(found)],
        "models": [pooled for pooled, _ in models],
        "models_by_endpoint": [each for _, each in models],
        "heterogeneity": [result_tables.heterogeneity_table(found)],
        "robustness": [result_tables.robustness_table(found, contrast) for contrast in confirmatory],
        "endpoints": [result_tables.endpoint_table(found, contrast) for contrast in confirmatory],
        "rules": [result_tables.rule_table(found, rule) for rule in plan.rules],
        "checks": [result_tables.check_table(found)],
        "descriptive": [
            result_tables.descriptive_table(found),
            *(result_tables.cell_table(found, measure) for measure in plan.measures),
        ],
        "labels": [labelling.table(plan.measure(labelling.measure), found.pool_note())] if labelling else [],
        "calls": [flow.call_table(found)],
        "panel": [panel_table(found.facts)],
    }
    return {name: [_finished(found, t) for t in section if t.rows] for name, section in sections.items()}


def _finished(found: Findings, table: Table) -> Table:
    """The table with `FLAG` explained if a cell has it, and for an import with "item" in its notes."""
    if found.facts.imported:
        table.notes = [
            " ".join(remark.item_words for remark in note.remarks) if isinstance(note, Note) else note
            for note in table.notes
        ]
    if FLAG not in table.caption and any(FLAG in cell for row in table.rows for cell in row):
        table.caption = joined(table.caption, found.flag_note())
    return table


@cache
def _page_template() -> Template:
    return templates().get_template("report.html.j2")


def templates() -> Environment:
    """A new template environment each time, since a caller may add filters that hold its own result."""
    environment = Environment(
        loader=PackageLoader("luckproof.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "coded": _coded}
    return environment


def _coded(text: str) -> Markup:
    """A sentence as HTML, with the names that it has in backticks, as for the terminal, set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _asset(name: str) -> str:
    return files("luckproof.report").joinpath("assets", name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
