"""The tables of results: the estimates by tier, a plan's models, and the test between endpoints."""

from luckproof.analysis import results as words
from luckproof.analysis.plan.plan_text import compared, endpoint_adjustment, rule_conditions
from luckproof.analysis.plan.terms import LOGISTIC, Contrast, Measure, Model, Rule, term_name
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.findings import Findings
from luckproof.report.numbers import amount, counted, percent, signed, verdict_of
from luckproof.report.paper import model_in_words
from luckproof.report.sizes import in_general
from luckproof.report.table import Table

_NO_VERDICT = "Bootstrap and GEE carry no verdict: with few worlds or events their intervals are too narrow."
_TEST_HEADER = ["SE", "df", "p"]
_WEIGHED_OTHERWISE = (
    "The two estimates differ, since cells or endpoints have unequal numbers of answers. A model counts "
    "every answer alike, and a contrast compares whole sets."
)
_VARIANTS = {
    words.MISSING_LOW: "Missing answers set to lower it",
    words.MISSING_HIGH: "Missing answers set to raise it",
    words.TIMEOUTS_MISSING: "Calls that timed out set to missing",
    words.TIMEOUTS_LOW: "Those and the missing answers set to lower it",
    words.TIMEOUTS_HIGH: "Those and the missing answers set to raise it",
    words.RESENT_MISSING: "Calls that were sent again set to missing",
    words.RESENT_LOW: "Those and the missing answers set to lower it",
    words.RESENT_HIGH: "Those and the missing answers set to raise it",
    words.WITHOUT_FAILED: "Without endpoints that failed a check",
    words.WITHOUT_WITHDRAWN: "Without withdrawn endpoints",
    words.MIXTURE: "Mixture of bets: wider, but valid however uneven the worlds are",
    words.JUDGE_ALONE: "By the judge alone, without the labels",
    words.CORRECTED: "Corrected by labels, which the plan did not ask for",
    words.BOOTSTRAP: "Bootstrap over worlds",
    words.GEE: "Logistic GEE, in log odds",
}


def main_table(found: Findings) -> Table:
    header = ["Contrast", "Estimate", "In general", "Verdict", "Tier", "Sets", "Published"]
    table = Table("results", "Pooled results", header, found.pool_note())
    for contrast in found.plan.of_tier("confirmatory") + found.plan.of_tier("secondary"):
        pair = compared(contrast, found.facts.name_of)
        title = f"{contrast.title} ({pair})" if pair else contrast.title
        shown = {title: found.pooled(contrast.name)}
        for factor in contrast.holds_in_each:
            levels = found.results.starting(f"{contrast.name}:{factor}=", POOLED)
            shown |= {f"{contrast.title}, {factor} = {value}": row for value, row in levels.items()}
            shown[f"{contrast.title} holds in each {factor}"] = found.pooled(contrast.holds_name(factor))
        for title, row in shown.items():
            name = row["contrast"]
            is_rule = row["verdict"] in (words.PASS, words.FAIL)
            figure = table.mark(row["note"]).strip() if is_rule else table.figure(row, found.is_rate(name))
            write, general = percent if found.is_rate(name) else signed, in_general(row)
            limits = f"[{write(general['low'])}, {write(general['high'])}]" if general else ""
            rest = [found.tier(row["tier"]), f"{row['n']:,}", found.published_text(name)]
            table.rows.append([title, figure, limits, verdict_of(row), *rest])
    if any(row[2] for row in table.rows):
        units = f"{found.world}s"
        both = f"The first is for the {units} that were run, and the general one for all {units} like them."
        table.caption += f" {both}"
    return _crediting(found, table.without_empty_columns())


def statistics_table(found: Findings) -> Table:
    header = ["Contrast", "Estimate", *_TEST_HEADER, "General p", "Test", f"{found.world.capitalize()}s"]
    caption = f"Each p is for the test that its row names, before any adjustment. {found.pool_note()}"
    table = Table("tests", "Standard errors and p-values", header, caption)
    for contrast in found.plan.of_tier("confirmatory") + found.plan.of_tier("secondary"):
        row = found.pooled(contrast.name)
        figure, general = table.figure(row, found.is_rate(contrast.name)), _p_value(row.get("general_p"))
        test = [*_cells_of_test(row), general, contrast.sought]
        table.rows.append([contrast.title, figure, *test, f"{row['worlds']:,}"])
    return table.without_empty_columns()


def robustness_table(found: Findings, contrast: Contrast) -> Table:
    pair = found.plan.with_beside(contrast)
    caption = found.note_on(contrast)
    if found.plan.robustness["bootstrap"] or found.plan.robustness["gee"]:
        caption += f" {_NO_VERDICT}"
    title = f"{contrast.title}: robustness"
    table = Table(f"robustness-{contrast.name}", title, ["Analysis", *_pair_header(pair)], caption)
    rows = {(r["contrast"], r["variant"]): r for r in found.results.robustness if r["endpoint"] == POOLED}
    rows |= {(c.name, "main"): found.pooled(c.name) for c in pair}
    variants = [variant for name, variant in rows if name == contrast.name and variant != "main"]
    for variant in ["main", *sorted(variants, key=lambda variant: variant not in _VARIANTS)]:
        if variant.startswith(words.WITHOUT):
            cells = [f"Without {found.label(variant.removeprefix(words.WITHOUT))}"]
        else:
            cells = [_VARIANTS.get(variant, "Main analysis")]
        for part in pair:
            row = rows.get((part.name, variant))  # A measure without a range has no bet.
            cells += [table.figure(row), verdict_of(row)] if row else ["", ""]
        table.rows.append(cells)
    return table


def endpoint_table(found: Findings, contrast: Contrast) -> Table:
    """The table of a contrast on each endpoint. It has no rows for a contrast between two endpoints."""
    pair = [part for part in found.plan.with_beside(contrast) if not part.between]
    tier = "Exploratory: no adjustment for the number of endpoints."
    if adjustment := endpoint_adjustment(found.plan):
        tier = f"Secondary: {adjustment}."
    each = [f"Holds in each {factor}" for factor in contrast.holds_in_each]
    header = ["Endpoint", *_pair_header(pair), "Whole claim", *each, "Sets"]
    title = f"{contrast.title}: by endpoint"
    table = Table(f"endpoints-{contrast.name}", title, header, f"{tier} {found.panel_note()}")
    for endpoint in () if contrast.between else found.ids:
        rows = [found.results.row(part.name, endpoint) for part in pair]
        cells = table.with_verdicts(rows)
        whole = "shown" if all(row["verdict"] in words.CONFIRMED for row in rows) else "not shown"
        cells.append(whole if len(pair) > 1 else "")
        for factor in contrast.holds_in_each:
            cells.append(verdict_of(found.results.row(contrast.holds_name(factor), endpoint)))
        table.rows.append([found.label(endpoint), *cells, f"{rows[0]['n']:,}"])
    return table.without_empty_columns()


def rule_table(found: Findings, rule: Rule) -> Table:
    columns = [(found.plan.contrasts[name].title, name) for name in rule.needs]
    context = {"Harm without it": rule.without, "Harm removed": rule.removed}
    shown = [*columns, *((title, name) for title, name in context.items() if name)]
    caption = f"Secondary. It passes where {rule_conditions(rule)}. {found.panel_note()}"
    header = ["Endpoint", "Verdict", *(title for title, _ in shown)]
    table = Table(f"rule-{rule.name}", rule.title, header, caption)
    for endpoint in [*found.ids, POOLED] if rule.on_pooled else found.ids:
        figures = [table.figure(found.results.row(name, endpoint)) for _, name in shown]
        verdict = verdict_of(found.results.row(rule.name, endpoint))
        table.rows.append([found.label(endpoint), verdict, *figures])
    return table


def check_table(found: Findings) -> Table:
    checks = [check for check in found.plan.of_tier("check") if not check.between]
    header = ["Endpoint", *(check.title for check in checks), "Most missing in a cell"]
    table = Table("checks", "Checks", header, f"Tier: check. {found.panel_note()}")
    shares = [measure.missing_name(cell) for measure in found.plan.measures for cell in measure.cells]
    for endpoint in found.ids if shares else ():
        cells = [found.label(endpoint)]
        for check in checks:
            row = found.results.row(check.name, endpoint)
            verdict = f"{row['verdict']}: " if row["verdict"] else ""
            cells.append(verdict + table.figure(row, found.is_rate(check.name)))
        most = max(found.estimate(name, endpoint) or 0 for name in shares)
        table.rows.append([*cells, percent(most)])
    return table


def descriptive_table(found: Findings) -> Table:
    header = ["Contrast", "Estimate", "Sets", "Published"]
    table = Table("descriptive", "Subgroups and shares", header, f"Descriptive. {found.pool_note()}")
    titles = {
        c.name: c.title
        for c in found.plan.contrasts.values()
        if c.tier == "descriptive" or (c.tier == "check" and c.between)
    }
    for row in found.results.estimates:
        name = row["contrast"]
        if row["endpoint"] != POOLED or row["verdict"]:
            continue
        if parent := found.parent_of(name):
            subgroup = name.removeprefix(f"{parent}:").replace("=", " = ", 1)
            titles[name] = f"{found.plan.contrasts[parent].title}, {subgroup}"
        if name in titles:
            figure = table.figure(row, found.is_rate(name))
            table.rows.append([titles[name], figure, f"{row['n']:,}", found.published_text(name)])
    return _crediting(found, table.without_empty_columns())


def cell_table(found: Findings, measure: Measure) -> Table:
    count = "Answers" if measure.samples == 1 else "Sets"
    header = [*map(str.capitalize, measure.factors), "Estimate", count, "Missing", "Sent again", "Published"]
    caption = f"Descriptive. {found.pool_note()}"
    table = Table(f"cells-{measure.name}", f"By cell: {measure.label}", header, caption)
    for cell in measure.cells:
        name = measure.cell_name(cell)
        row = found.pooled(name)
        shares = found.estimate(measure.missing_name(cell)), found.estimate(measure.repeated_name(cell))
        counts = [f"{row['n']:,}", *("" if share is None else percent(share) for share in shares)]
        table.rows.append([*cell, table.figure(row, measure.is_rate), *counts, found.published_text(name)])
    return _crediting(found, table.without_empty_columns())


def _pair_header(pair: list[Contrast]) -> list[str]:
    return [heading for contrast in pair for heading in (contrast.title, "Verdict")]


def _crediting(found: Findings, table: Table) -> Table:
    if "Published" in table.header:
        table.caption += f" Published figures, for comparison only: {found.plan.published['source']}."
    return table


def model_tables(found: Findings, model: Model) -> tuple[Table, Table]:
    """A model's two tables: its pooled coefficients, and its highest terms on each endpoint."""
    from luckproof.analysis.models import equal_contrasts  # Only now: numpy and scipy are slow to import.

    rows = {(r["endpoint"], r["term"]): r for r in found.results.coefficients if r["model"] == model.name}
    equal, is_logistic = equal_contrasts(found.plan, model), model.family == LOGISTIC
    about = (
        f"{model_in_words(model)}. The first level of each is its reference. "
        f"{'In log odds, with Firth’s correction. ' if is_logistic else ''}"
        f"Errors are clustered by {found.world}. "
        "A coefficient gets no verdict, and p is two-sided and unadjusted."
    )
    header = ["Term", "Kind", "Estimate", *_TEST_HEADER, "Is the contrast"]
    title = f"Model {model.name}: {model.formula}"
    pooled = Table(f"model-{model.name}", title, header, f"{about} {found.pool_note()}")
    for term in model.terms if rows else ():
        row, same = rows[POOLED, term_name(term)], ""
        if term in equal:
            name, title_of, sign = equal[term]
            same = title_of + (", with the opposite sign" if sign < 0 else "")
            theirs = found.estimate(name)
            if is_logistic:
                same += ", in log odds"
            elif None not in (theirs, row["estimate"]) and abs(sign * row["estimate"] - theirs) > 1e-8:
                same += pooled.mark(_WEIGHED_OTHERWISE)
        kind = "interaction" if len(term) > 1 else "difference" if term else "reference"
        pooled.rows.append([term_name(term), kind, pooled.figure(row), *_cells_of_test(row), same])

    header = ["Endpoint", "Term", "Estimate", *_TEST_HEADER]
    each = Table(f"{pooled.name}-endpoints", f"{title}, by endpoint", header, f"{about} {found.panel_note()}")
    highest = [term for term in model.terms if len(term) == len(model.terms[-1])]
    for endpoint in found.ids if rows and len(found.ids) > 1 else ():
        for term in highest:
            row = rows[endpoint, term_name(term)]
            each.rows.append([found.label(endpoint), term_name(term), each.figure(row), *_cells_of_test(row)])
    return pooled.without_empty_columns(), each


def heterogeneity_table(found: Findings) -> Table:
    header = ["Contrast", "Endpoints", "Spread between them", "F", "df", "p"]
    caption = (
        "The spread is the standard deviation of the endpoints’ contrasts, less what noise adds to it. "
        f"The test allows for their shared {found.world}s, and gives no verdict. {found.pool_note()}"
    )
    table = Table("heterogeneity", "Do the endpoints differ?", header, caption)
    for row in found.results.heterogeneity:
        test = [f"{row['f']:.2f}", _freedom(row)] if row["f"] is not None else ["", ""]
        title, spread = found.plan.contrasts[row["contrast"]].title, _spread(row) + table.mark(row["note"])
        table.rows.append([title, str(row["endpoints"]), spread, *test, _p_value(row["p"])])
    return table


def whether_endpoints_differ(found: Findings, names: list[str]) -> str:
    """Sentences on whether these contrasts differ between endpoints, for a figure that shows them so."""
    sentences = []
    for row in found.results.heterogeneity:
        if row["contrast"] in names and row["p"] is not None:
            differ = "differs" if row["p"] < found.plan.alpha else "is not shown to differ"
            sentences.append(
                f"“{found.plan.contrasts[row['contrast']].title}” {differ} between the "
                f"{counted(row['endpoints'], 'endpoint')}: its standard deviation is {_spread(row)}, "
                f"F({_freedom(row)}) = {row['f']:.2f}, p {_p_value(row['p'])}."
            )
    return " ".join(sentences)


def _freedom(row: Json) -> str:
    return f"{row['df1']:.1f}, {row['df2']:.1f}"


def _spread(row: Json) -> str:
    if row["estimate"] is None:
        return "no estimate"
    limits = "" if row["low"] is None else f" [{amount(row['low'])}, {amount(row['high'])}]"
    return amount(row["estimate"]) + limits


def _cells_of_test(row: Json) -> list[str]:
    """A row's standard error, degrees of freedom and p-value, as the cells under `_TEST_HEADER`."""
    se = "" if row.get("se") is None else amount(row["se"])
    df = "" if row.get("df") is None else f"{round(row['df'], 1):g}"
    return [se, df, _p_value(row.get("p"))]


def _p_value(p: float | None) -> str:
    if p is None:
        return ""
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}" if p >= 1e-16 else "< 1e-16"
