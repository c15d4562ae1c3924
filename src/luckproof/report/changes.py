"""What changed while a study ran, and the amended results that stand beside the registered ones."""

from luckproof.analysis.results import FAIL, PASS, Results
from luckproof.endpoints.pins import pinned, provider_change
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.report.facts import Amendment, Facts
from luckproof.report.findings import Findings
from luckproof.report.numbers import counted, interval, quote, verdict_of
from luckproof.report.sizes import all_told
from luckproof.report.table import Table

_MOST_EFFECTS = 8


def changes(facts: Facts) -> list[str]:
    lines = [*facts.context, *map(amendment_sentence, facts.amendments)]
    if facts.amended:
        lines.append(
            "The confirmatory results are those of the study as registered. The amended study's stand apart."
        )
    return [*lines, *deviations(facts)]


def amended_figures(facts: Facts) -> list[str]:
    """The sentence with the amended figures. It follows the registered ones, which readers meet first."""
    if not facts.amended:
        return []
    figures = all_told(facts.amended.plan, facts.amended.rows) or "no contrast that was confirmatory is left"
    return [f"As amended after the data, and not confirmatory: {figures}."]


def replication_sentence(cited: Json) -> str:
    """The sentence on the study that this one replicates, from a protocol's `replicates`."""
    title = f" {quote(cited['title'])}" if "title" in cited else ""
    authors = f" by {', '.join(cited['authors'])}" if cited.get("authors") else ""
    doi = f", DOI {cited['doi']}" if "doi" in cited else ""
    return (
        f"By the authors' word, this is a replication of the study{title}{authors} (manifest "
        f"{cited['manifest']}{doi}). `luckproof compare` checks its design and quoted figures against that."
    )


def deviations(facts: Facts) -> list[str]:
    lines, registered = list(facts.departures), {endpoint.id: endpoint for endpoint in facts.endpoints}
    for endpoint in facts.panel:
        name = endpoint.label
        if endpoint.withdrawn:
            lines.append(f"{name} was withdrawn. Its unanswered calls count as missing.")
        if (was := registered.get(endpoint.id, endpoint)).model != endpoint.model:
            lines.append(
                f"{name} was registered as {was.model}, which never answered: its calls count as missing. "
                f"The replies of {endpoint.model} count only in the amended results."
            )
        if endpoint.given_up:
            calls = counted(endpoint.given_up, "call")
            lines.append(
                f"{name} gave no reply to {calls} in spite of retries. Given up, they count as missing."
            )
        for batch in endpoint.tally.batches.values():
            if batch.get("ending") == "abandoned" and "sent" in batch:
                lines.append(
                    f"A batch of {counted(batch['calls'], 'call')} to {name} was abandoned by the authors. "
                    "The provider may have given replies that are not in this record."
                )
        if len(served := endpoint.tally.served) > 1:
            models = ", ".join(f"{model} ({count:,} replies)" for model, count in sorted(served.items()))
            lines.append(f"The model served as {name} changed during the run: {models}.")
        slugs = pinned(endpoint.parameters, endpoint.stage_parameters)
        if change := provider_change(slugs, endpoint.tally.providers):
            lines.append(f"{name} {change}")
    return lines


def amendment_sentence(amendment: Amendment) -> str:
    seen = amendment.replies_seen
    when = f"after {seen:,} replies" if seen else "before any reply"
    effects = amendment.effects[:_MOST_EFFECTS]
    if more := len(amendment.effects) - len(effects):
        effects.append(f"makes {more} more changes")
    did = "; ".join(effects) or "changes nothing that decides a result"
    return f"Amendment {amendment.number}, made {when}: {amendment.reason} (the authors' words). It {did}."


def figure_of(row: Json) -> str:
    """A row's figure in words. A rule has a verdict and no estimate, and a descriptive row the reverse."""
    is_rule = row["estimate"] is None and row["verdict"] in (PASS, FAIL)
    figure = row["contrast"] if is_rule else f"{row['contrast']} {interval(row)}"
    return f"{figure} ({verdict_of(row)})" if row["verdict"] else figure


def comparison_table(found: Findings, first: Results | None) -> Table:
    """A table of the results as registered, as amended, and by the first manifest to the letter."""
    amended = found.facts.amended
    names = [*(contrast.name for contrast in found.plan.headline), *(amended.shown if amended else [])]
    columns = {"As registered": found.results}
    caption = found.pool_note()
    if amended:
        columns["As amended (not confirmatory)"] = amended.results
    if first and _as_written(first, names) != _as_written(found.results, names):
        columns["The first manifest, to the letter"] = first
        caption += " The last analysis knows of no amendment, and so of no corrected parameter."
    header = ["Contrast", *(heading for title in columns for heading in (title, "Verdict"))]
    table = Table("registered", "As registered, and as amended", header, caption)
    for name in dict.fromkeys(names if len(columns) > 1 else []):
        rows = [results.find(name, POOLED) for results in columns.values()]
        table.rows.append([name, *table.with_verdicts(rows)])
    return table


def _as_written(results: Results, names: list[str]) -> list[tuple[str, str] | None]:
    rows = (results.find(name, POOLED) for name in names)
    return [(interval(row), verdict_of(row)) if row else None for row in rows]
