"""Text and tables for a paper, in Markdown and LaTeX."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files

from luckproof.analysis.notes import of_items
from luckproof.analysis.plan.plan_text import describe_plan
from luckproof.analysis.plan.terms import BETTING, GENERAL, LOGISTIC, T_AND_BETTING, Model, Plan
from luckproof.analysis.results import MIXTURE
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line
from luckproof.report.cautions import standing
from luckproof.report.changes import amended_figures, changes
from luckproof.report.facts import Facts
from luckproof.report.findings import Findings
from luckproof.report.flow import batch_note, destinations, what_was_planned
from luckproof.report.numbers import counted, joined
from luckproof.report.other_runs import other_runs_sentence
from luckproof.report.table import Table

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After `\\`, a bare bracket or star would be read as its option.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": "$-$",
    "×": r"$\times$",
    "²": r"\textsuperscript{2}",
    "†": r"\dag{}",
    "’": "'",
    "“": "``",
    "”": "''",
}


def methods(found: Findings) -> dict[str, str]:
    """Headed paragraphs: what this run did, then the study's design and the plan in their own words."""
    facts, labelling, plan = found.facts, found.facts.labelling, describe_plan(found.plan)
    plan |= describe_models(found.plan, len(facts.pool) > 1)
    release = f" {' and '.join(facts.software)}" if facts.software else ""
    versions = ", ".join(f"{name} {version}" for name, version in sorted(facts.versions.items()))
    software = f"luckproof{release} ({versions})" if versions else f"luckproof{release}"
    labels = {"Labels": " ".join([labelling.sentence, *labelling.cautions()])} if labelling else {}
    if facts.imported:
        said = [*standing(facts), f"They were analysed with {software}.", *facts.imported.doubts]
        plan = {heading: text.replace("confirmatory", "main") for heading, text in plan.items()}
        plan = {h: text if h in ("Question", "Hypotheses") else of_items(text) for h, text in plan.items()}
        return {"This analysis": " ".join(said), **facts.method, **plan, **labels}
    run = joined(*_run(facts, software))
    return {"This run": run, "Panel": _panel(facts), **facts.method, **plan, **labels}


def _run(facts: Facts, software: str) -> Iterator[str]:
    yield from standing(facts)
    hashed = f"its manifest has the SHA-256 hash {facts.manifest_hash}"
    yield f"The protocol “{facts.protocol}” was run with {software}; {hashed}."
    yield facts.registration
    total = facts.total
    if facts.frozen and total.first and total.last:
        frozen, first, last = facts.frozen[:10], total.first[:10], total.last[:10]
        days = f"on {first}" if first == last else f"from {first} to {last}"
        yield f"By our own clock (UTC), it was frozen on {frozen}, and the calls were made {days}."
    if facts.pilots:
        each = "; ".join(f"{pilot['created'][:10]}, {pilot['replies']:,} replies" for pilot in facts.pilots)
        yield f"{counted(len(facts.pilots), 'pilot')} came before the registration ({each})."
    elif facts.pilots is not None:
        yield "The registration lists no pilot."
    yield other_runs_sentence(facts.other_runs)
    planned = sum(endpoint.planned_calls for endpoint in facts.panel)
    usable = f"{total.answered:,} were answered and {total.usable:,} were usable"
    yield f"Of {planned:,} planned {what_was_planned(total)}, {usable}."
    yield from (*batch_note(total), *changes(facts), *amended_figures(facts))


def _panel(facts: Facts) -> str:
    members = ", ".join(e.label if e.stand_in else f"{e.label} ({e.model})" for e in facts.panel)
    listed = f"The panel had {counted(len(facts.panel), 'endpoint')}: {members}."
    return " ".join([listed, "A table gives their parameters.", *destinations(facts)])


def describe_models(plan: Plan, is_panel: bool) -> dict[str, str]:
    """Paragraphs on the regressions and the test between endpoints, for the registration and methods."""
    paragraphs = {}
    if plan.models:
        sentences = [f"The model {model.name} is {model_in_words(model)}." for model in plan.models]
        sentences.append(
            "Each is fitted with statsmodels, pooled and for each endpoint, to every cell of a set that has "
            "a value. A factor is coded by indicators, and its first level is the reference. Errors are "
            "clustered by world, and t has one degree of freedom less than the fewest worlds at any level."
        )
        if any(model.family == LOGISTIC for model in plan.models):
            sentences.append(
                "A logistic model has Firth’s correction, whose added answers also count in its errors."
            )
        paragraphs["Models"] = " ".join([*sentences, "A coefficient gets no verdict."])
    if is_panel and plan.estimator.wording.endpoints_differ:
        paragraphs["Differences between endpoints"] = plan.estimator.wording.endpoints_differ
    return paragraphs


def model_in_words(model: Model) -> str:
    kept = "; ".join(f"{factor} is {' or '.join(levels)}" for factor, levels in model.levels.items())
    return f"{model.formula}, a {model.family} model of the answers where {kept}"


def panel_table(facts: Facts) -> Table:
    table = Table("panel", "The panel and its parameters", ["Endpoint", "Model", "Worlds", "Parameters"])
    for endpoint in () if facts.imported else facts.panel:
        worlds = "only answered for the others" if endpoint.only_judges else f"{endpoint.worlds:,}"
        parameters = parameters_text(endpoint.parameters, endpoint.stage_parameters)
        if "assumed" in endpoint.parameters and endpoint.stand_in:
            parameters = "the rates that the plan assumes"
        table.rows.append([endpoint.label, endpoint.model, worlds, parameters])
    return table


def parameters_text(parameters: Json, stage_parameters: Mapping[str, Json]) -> str:
    parts = [plain(parameters) or "the model's defaults"]
    return "; ".join([*parts, *(f"in {stage}: {plain(given)}" for stage, given in stage_parameters.items())])


def plain(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} {item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items()
        )
    return str(value)


def sources(found: Findings) -> dict[str, str]:
    """A sentence for each source that this analysis draws on, by its key in references.bib."""
    plan, labelling = found.plan, found.facts.labelling
    is_general = plan.inference == GENERAL or any("general_low" in row for row in found.results.estimates)
    has_bet = plan.inference in (BETTING, T_AND_BETTING) or any(
        row["variant"] == MIXTURE for row in found.results.robustness
    )
    is_logistic = any(model.family == LOGISTIC for model in plan.models)
    every = [
        (True, "liang1986", "Clustered errors follow Liang and Zeger (1986)"),
        (is_general, "gaffke2005", "The general interval is that of Gaffke (2005)"),
        (is_general, "vlassis2026", "Its proof is by Vlassis and Thomas (2026)"),
        (has_bet, "waudbysmith2024", "Tests by betting follow Waudby-Smith and Ramdas (2024)"),
        (plan.headline, "holm1979", "The adjustment for several tests is that of Holm (1979)"),
        (labelling, "angelopoulos2023", "Labels correct a judge as in Angelopoulos et al. (2023)"),
        (plan.models, "seabold2010", "statsmodels is by Seabold and Perktold (2010)"),
        (is_logistic, "firth1993", "The correction of log odds is that of Firth (1993)"),
        (found.results.heterogeneity, "greenhouse1959", "The F test follows Greenhouse and Geisser (1959)"),
    ]
    return {key: sentence for is_used, key, sentence in every if is_used}


def paper_files(
    paragraphs: dict[str, str], tables: Sequence[Table], cited: Mapping[str, str]
) -> dict[str, str]:
    entries = files("luckproof.report").joinpath("assets", "references.bib").read_text("utf-8").split("\n\n")
    in_markdown = {markdown(heading): markdown(text) for heading, text in paragraphs.items()}
    in_markdown["Sources"] = " ".join(f"{sentence}." for sentence in cited.values())
    in_latex = {latex(heading): latex(text) for heading, text in paragraphs.items()}
    in_latex["Sources"] = " ".join(f"{sentence}~\\cite{{{key}}}." for key, sentence in cited.items())
    return {
        "references.bib": "\n".join(f"{e.strip()}\n" for key in cited for e in entries if f"{{{key}," in e),
        "methods.md": "\n".join(f"**{heading}.** {text}\n" for heading, text in in_markdown.items()),
        "methods.tex": "\n".join(f"\\paragraph{{{heading}.}} {text}\n" for heading, text in in_latex.items()),
        "tables.md": "\n".join(map(_markdown_table, tables)),
        "tables.tex": "% Needs \\usepackage{booktabs,graphicx}.\n\n" + "\n".join(map(_latex_table, tables)),
    }


def markdown(text: str) -> str:
    # Brackets stay readable: they make a link only before a parenthesis or a colon.
    return re.sub(r"[\\`*_<>|&#$~]|(?<=\])[(:]", r"\\\g<0>", one_line(text))


def web_markdown(text: str) -> str:
    """Escapes text for Markdown that websites render: not every renderer lets a backslash stop a tag."""
    return markdown(text).replace("\\<", "&lt;")


def latex(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", one_line(text))
    text = "".join(_LATEX.get(character, character) for character in text)
    # Without places to break, hashes and cell names run into the margin.
    return re.sub(r"[0-9a-f]{16}(?=[0-9a-f])|/(?=[a-z]{3})", r"\g<0>\\allowbreak{}", text)


def _markdown_table(table: Table) -> str:
    header, *rows = ("| " + " | ".join(map(markdown, row)) + " |" for row in (table.header, *table.rows))
    lines = [f"### {markdown(table.title)}", "", header, "|" + "---|" * len(table.header), *rows, ""]
    return "\n".join([*lines, markdown(" ".join([table.caption, *table.footnotes])), ""])


def _latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in (table.header, *table.rows))
    caption = latex(" ".join([f"{table.title}.", table.caption, *table.footnotes]))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table}", ""),
    ]
    return "\n".join(lines)
