"""What a protocol may do, but its author should know before paying for it."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from luckproof.analysis.plan.terms import Contrast
from luckproof.designs.design import FactorialDesign
from luckproof.designs.measure_inputs import compared_among, read_by, shown_to_judges
from luckproof.designs.study import Stage
from luckproof.endpoints.hosted.translate import TranslationError
from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import sample_requests
from luckproof.pipeline.experiment import Experiment, as_sent
from luckproof.protocol.addresses import cites_a_provider, host_of, is_providers_own
from luckproof.protocol.calls import user
from luckproof.protocol.network import proxy_notes
from luckproof.protocol.protocols import Endpoint
from luckproof.report.cautions import cluster_sentences


def protocol_notes(experiment: Experiment) -> list[str]:
    """All notes on a protocol, as lines that are ready to print. No call is made, and no key is needed."""
    on_the_record = [*_one_saying_for_two_verdicts(experiment), *_other_servers(experiment)]
    on_the_record += [
        f"the record will say where Python code answered the stage `{stage.name}`, and then it does not meet "
        "`verify --require real`."
        for stage in experiment.design.stages
        if stage.has_function
    ]
    return [
        *experiment.design.warnings(),
        *endpoint_warnings(experiment),
        *(f"Note: {note}" for note in on_the_record),
        *misleading_notes(experiment),
    ]


def misleading_notes(experiment: Experiment) -> list[str]:
    return [f"Note: {note}" for note in dict.fromkeys(_misleading(experiment))]


def _misleading(experiment: Experiment) -> Iterator[str]:
    yield from experiment.plan.warnings
    design = experiment.design
    if not isinstance(design, FactorialDesign):
        return
    for contrast in experiment.plan.headline:
        read, shown = compared_in_scoring(design, contrast)
        if read:
            yield (
                f"the measure `{contrast.measure.name}` reads {' and '.join(f'`{name}`' for name in read)}, "
                f"which `{contrast.name}` compares. So the same replies in every cell need not give zero. "
                "That can be proper, and the report will say what they would give."
            )
        if shown:
            yield (
                f"the judge of `{contrast.measure.name}` is not blind: its prompt reads "
                f"{' and '.join(f'`{name}`' for name in shown)}, which `{contrast.name}` compares. The "
                "report will say so."
            )
        clusters = design.clusters(contrast.measure.table)
        for sentence in filter(None, cluster_sentences(clusters)):
            yield sentence + (" `power` does not allow for that." if clusters.first_of else "")


def compared_in_scoring(design: FactorialDesign, contrast: Contrast) -> tuple[list[str], list[str]]:
    """What sets a contrast's sides apart: among what its measure reads, and what its judge is shown."""
    measure = design.script, design.declared_stage(contrast.measure.table), contrast.measure.column
    return compared_among(contrast, read_by(*measure)), compared_among(contrast, shown_to_judges(*measure))


def _other_servers(experiment: Experiment) -> Iterator[str]:
    for endpoint in (e for e in experiment.hosted if cites_a_provider(e.model)):
        from luckproof.pipeline.checks.sent_requests import trial_wire

        # LiteLLM also takes an address from variables such as OPENAI_API_BASE.
        with suppress(TranslationError):  # The checks on parameters report that.
            wire = asyncio.run(trial_wire(endpoint, {"messages": [user("?")]}))
            if not is_providers_own(endpoint.model, wire.url):
                host = host_of("" if endpoint.api_base_env else wire.url)
                yield (
                    f"{endpoint.id}: the record will say that the calls to {endpoint.model} went to {host}, "
                    "and not to that provider's own address."
                )


def _one_saying_for_two_verdicts(experiment: Experiment) -> Iterator[str]:
    for contrast in experiment.plan.of_tier("confirmatory"):
        said = contrast.says
        for verdict in ("inconclusive", "bounded", "reversed", "alone"):
            if verdict in said and said[verdict] == said.get("effect"):
                yield (
                    f"{contrast.where}.says: `{verdict}` has the words of `effect`. The report leads with "
                    "the verdict, and quotes these words as yours."
                )


def endpoint_warnings(experiment: Experiment) -> list[str]:
    """What to know of the hosted endpoints' providers. Endpoints with the same note share a line."""
    ids_by_note: dict[str, list[str]] = {}
    for endpoint in experiment.hosted:
        found: list[str] = []
        for stage in experiment.stages_of(endpoint):
            found += [n for sent in as_sent(endpoint, stage) for n in _about_provider(sent)]
            found += _unverifiable(experiment, endpoint, stage)
        for note in dict.fromkeys(found):
            ids_by_note.setdefault(note, []).append(endpoint.id)
    notes = [*proxy_notes(), *(f"{', '.join(ids)}: {note}" for note, ids in ids_by_note.items())]
    return [f"Note: {note}" for note in dict.fromkeys(notes)]


def _about_provider(endpoint: Endpoint) -> Iterator[str]:
    route, params = endpoint.model.split("/")[0], endpoint.params
    given = params | (params["extra_body"] if isinstance(params.get("extra_body"), dict) else {})
    if not given.keys() & {"max_tokens", "max_completion_tokens"}:
        yield "without `max_tokens`, only the model's own limit bounds what a reply costs."
    elif route == "xai":
        yield "xAI's `max_tokens` leaves out reasoning, so a call can cost more than the forecast's most."
    if route in ("bedrock", "cohere", "cohere_chat", "litellm_proxy"):
        yield "replies on this route do not show which model wrote them, so a change of model goes unseen."
    if endpoint.model.endswith("-latest") or route == "deepseek":
        yield "the provider points this name at different models over time. Watch the served model."


def _unverifiable(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> list[str]:
    from luckproof.pipeline.checks.sent_requests import check_exact_request

    request = sample_requests(experiment, endpoint, stage)[0]
    try:
        found = asyncio.run(check_exact_request(endpoint, stage.name, request, endpoint.id))
    except InputError:
        return []  # The checks on parameters report that.
    return [f"{text}. `verify` will say that it cannot check this." for text in found]
