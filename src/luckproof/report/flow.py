"""Where the calls went: to whom, from planned to analysed, what they cost, and what is missing and why."""

from collections import Counter
from collections.abc import Mapping

from luckproof.analysis.results import Tables
from luckproof.protocol.addresses import host_of, is_providers_own
from luckproof.protocol.calls import OK, UNAVAILABLE
from luckproof.records.tally import Tally
from luckproof.report.facts import EndpointFacts, Facts
from luckproof.report.findings import Findings
from luckproof.report.sizes import title_of
from luckproof.report.table import Table


def destinations(facts: Facts) -> list[str]:
    """Who was asked for the pooled results, by the record's own bytes: a provider, a server or a function."""
    names_by_place: dict[str, list[str]] = {}
    for endpoint in facts.answering:
        for place in _places(endpoint):
            names_by_place.setdefault(place, []).append(endpoint.name)
    is_alone = len(facts.answering) == 1
    sentences = [
        f"The calls{'' if is_alone else ' of ' + ', '.join(names)} went to {place}."
        for place, names in names_by_place.items()
    ]
    for endpoint in facts.answering:
        asked = endpoint.model.rpartition("/")[2].lower()
        others = sorted(name for name in endpoint.tally.served if asked not in name.lower())
        if others and endpoint.tally.went_to:
            sentences.append(f"The replies of {endpoint.name} name their model as {', '.join(others)}.")
    for stage, tally in facts.stages.items():
        if tally.inner or tally.to_commands:
            sentences.append(
                f"In the stage “{stage}”, the authors' own program gave the replies, and made "
                f"{tally.inner:,} calls to the model."
            )
        elif tally.to_functions:
            share = "all" if tally.to_functions == tally.attempts else "some of"
            sentences.append(
                f"In the stage “{stage}”, {share} the replies came from the authors' own Python code, and "
                "not from a model."
            )
    return sentences


def all_went_to_providers(facts: Facts) -> bool:
    return not facts.from_functions and all(
        endpoint.tally.went_to and not _other_urls(endpoint)
        for endpoint in facts.answering
        if endpoint.tally.attempts
    )


def _places(endpoint: EndpointFacts) -> list[str]:
    if endpoint.model.startswith("local/") and endpoint.tally.attempts > endpoint.tally.to_functions:
        return ["weights on the authors' own machine"]
    others = _other_urls(endpoint)
    places = ["the provider's own address"] if len(others) < len(endpoint.tally.went_to) else []
    if others:
        hosts = " and ".join(dict.fromkeys(map(host_of, others)))
        places.append(f"a server at {hosts}, not to a provider's own, so any program could have answered")
    return places


def _other_urls(endpoint: EndpointFacts) -> list[str]:
    return sorted(url for url in endpoint.tally.went_to if not is_providers_own(endpoint.model, url))


def batch_note(total: Tally) -> list[str]:
    return [f"{total.batched:,} of the replies came through a provider's batch API."] if total.batched else []


def unusable_sentence(facts: Facts) -> str:
    total = Tally.total(endpoint.tally for endpoint in facts.answering)
    if not total.missing:
        return f"All {total.answered:,} replies could be used."
    count = sum(total.missing.values())
    return f"Of {total.answered:,} replies, {count:,} could not be used ({_causes(total.missing)})."


def what_was_planned(total: Tally) -> str:
    """The word for what was planned: calls, sessions or both. A session's model calls count as one."""
    if not total.to_commands:
        return "calls"
    return "sessions" if total.to_commands == total.attempts else "calls and sessions"


def steps(found: Findings) -> list[tuple[int, str, str]]:
    """Each step's count, its name, and what was lost on the way to it."""
    facts, total = found.facts, found.facts.total
    sets = [
        (found.pooled(c.name)["n"], f"sets in {title_of(c)}", "") for c in found.plan.of_tier("confirmatory")
    ]
    if facts.imported:
        unusable = dict(facts.imported.statuses)
        read, usable = sum(unusable.values()), unusable.pop(OK, 0)
        return [(read, "rows read", ""), (usable, "usable", _causes(unusable)), *sets]
    planned = sum(endpoint.planned_calls for endpoint in facts.panel)
    simulated = sum(endpoint.planned_calls for endpoint in facts.panel if endpoint.simulated)
    unasked = planned - total.answered
    why = "no longer needed, lacking an input, withdrawn, given up or closed"
    inner = [(total.inner, "model calls within them", "")] if total.inner else []
    return [
        (
            planned,
            f"{what_was_planned(total)} planned",
            f"{simulated:,} of them to simulated agents" if simulated else "",
        ),
        (total.answered, "answered", f"{unasked:,} not made: {why}" if unasked else ""),
        (total.usable, "usable", _causes(total.missing)),
        *inner,
        *sets,
    ]


def call_table(found: Findings) -> Table:
    if imported := found.facts.imported:
        rows = [[file["name"], f"{file['bytes']:,}", file["sha256"]] for file in imported.files]
        return Table("sources", "The files that were read", ["File", "Bytes", "SHA-256"], rows=rows)
    total = found.facts.total
    planned = f"{what_was_planned(total).capitalize()} planned" if total.to_commands else "Planned"
    header = ["Endpoint", "Worlds", planned, "Answered", "Usable", "Failed attempts"]
    header += ["Model calls within them", "Cost", "Served as"]
    caption = " ".join([f"Total cost: {total.spend}.", *batch_note(total)])
    table = Table("calls", "Calls, cost and served models", header, caption)
    for endpoint in found.facts.panel:
        tally = endpoint.tally
        counts = (endpoint.worlds, endpoint.planned_calls, tally.answered, tally.usable, tally.errors)
        served = ", ".join(
            model if len(tally.served) == 1 else f"{model} ({count:,})"
            for model, count in sorted(tally.served.items())
        )
        served = served or f"not reported (asked for {endpoint.model})"
        served += f", at {', '.join(sorted(tally.providers))}" if tally.providers else ""
        inner = f"{tally.inner:,}" if total.inner else ""
        table.rows.append([_label(found, endpoint), *(f"{n:,}" for n in counts), inner, tally.spend, served])
    return table.without_empty_columns()


def _label(found: Findings, endpoint: EndpointFacts) -> str:
    if endpoint.id in found.ids:
        return found.label(endpoint.id)
    role = "answers for the others" if endpoint.only_judges else "added after the data"
    if endpoint.only_judges and any(endpoint.id in judges for judges in found.facts.judges.values()):
        role = "judge"
    return f"{endpoint.name} ({'simulated, ' if endpoint.simulated else ''}{role})"


def missing_table(found: Findings, tables: Tables) -> Table:
    header = ["Endpoint", "Table", "Cell", "Missing", "Causes"]
    shared = Counter(measure.table for measure in found.plan.measures)
    table = Table("missing", "Missing answers by cell and cause", header)
    for measure in found.plan.measures:
        causes: dict[tuple[str, tuple[str, ...]], Counter[str]] = {}
        for row in tables[measure.table]:
            if row[measure.column] is None and row["status"] != UNAVAILABLE and measure.applies_to(row):
                cause = "unreported_or_built_on_a_missing_answer" if row["status"] == OK else row["status"]
                causes.setdefault((row[measure.endpoint], measure.cell_of(row)), Counter())[cause] += 1
        for endpoint in found.ids:
            for cell in measure.cells:
                if counts := causes.get((endpoint, cell)):
                    name = measure.cell_name(cell) if shared[measure.table] > 1 else "/".join(cell)
                    place = [found.label(endpoint), measure.table, name]
                    table.rows.append([*place, f"{counts.total():,}", _causes(counts)])
    return table


def _causes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in sorted(counts.items()))
