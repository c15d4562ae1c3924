"""Checks on a panel that need no call: keys, parameters, and whether a stranger's protocol is trusted."""

import asyncio
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from luckproof.designs.clusters import passage_mark, share_passages
from luckproof.designs.design import FactorialDesign
from luckproof.designs.study import Stage, requests_of
from luckproof.endpoints.hosted.access import access_arguments
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.endpoints.hosted.server_text import mapping
from luckproof.endpoints.local.model_files import require_local_extra, sampling_params
from luckproof.endpoints.pins import pinned
from luckproof.errors import InputError, Problem, WayOut
from luckproof.pipeline.experiment import Experiment, as_sent
from luckproof.protocol.calls import Request, user
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.settings import CONFIG_FILE, Settings
from luckproof.protocol.validation import did_you_mean

_SAMPLED_WORLDS = 2
_MOST_SAMPLES = 8
_IGNORED_IN_THINKING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
"""The parameters that DeepSeek ignores without an error while it thinks, by its guide to that mode."""


def check_access(experiment: Experiment, settings: Settings, calling: Collection[str]) -> None:
    """The quick check: each endpoint with calls to make can score if it must, and has its key or library."""
    endpoints = [endpoint for endpoint in experiment.protocol.endpoints if endpoint.id in calling]
    _raise_together(partial(_check_scoring, experiment, endpoint) for endpoint in endpoints)
    _raise_together(partial(_check_access, experiment, endpoint) for endpoint in endpoints)


def check_params(experiment: Experiment, skip: Collection[Endpoint] = ()) -> None:
    """The slow check: every parameter would reach its model. LiteLLM builds a request for each hosted one."""
    if any(endpoint.kind != "simulated" for endpoint in experiment.protocol.endpoints):
        require_trusted(experiment)
    endpoints = (endpoint for endpoint in experiment.protocol.endpoints if endpoint not in skip)
    _raise_together(partial(_check_params, experiment, endpoint) for endpoint in endpoints)


def check_endpoints(experiment: Experiment, settings: Settings) -> None:
    ids = [endpoint.id for endpoint in experiment.protocol.endpoints]
    _raise_together([partial(check_params, experiment), partial(check_access, experiment, settings, ids)])


def require_faultless(experiment: Experiment, is_registered: bool = True) -> None:
    if faults := registration_faults(experiment, is_registered):
        raise InputError.of(faults)


def registration_faults(experiment: Experiment, is_registered: bool = True) -> list[Problem]:
    """What no new run may have, or no new registration. A run that was frozen with it still finishes."""
    faults = [problem for error in experiment.plan.faults for problem in error.problems if is_registered]
    faults += _unclustered_passages(experiment) if is_registered else []
    for endpoint in experiment.hosted:
        where = experiment.protocol.where(endpoint, "params")
        for sent in (sent for stage in experiment.stages_of(endpoint) for sent in as_sent(endpoint, stage)):
            if ignored := _ignored_in_thinking(sent):
                cause = (
                    f"DeepSeek ignores `{ignored}` while {sent.model} thinks, so the record would be untrue."
                )
                way_out = (
                    "Remove it from the endpoint or the stage, or turn thinking off with "
                    "`reasoning_effort: none`."
                )
                faults.append(Problem(cause, where, way_out))
            if is_registered and sent.model.startswith("openrouter/") and not pinned(sent.params, {}):
                cause = f"{sent.model} has no pinned provider, so its replies would come from a mix of them."
                way_out = "Add `provider: {only: [NAME]}`. The model's page on OpenRouter lists the names."
                faults.append(Problem(cause, where, way_out))
    return faults


def _unclustered_passages(experiment: Experiment) -> Iterator[Problem]:
    """A fault where rows share a passage with no `cluster`. Counted apart, they can show a false effect."""
    design, protocol = experiment.design, experiment.protocol
    if not isinstance(design, FactorialDesign) or "cluster" in protocol.keys["worlds"]:
        return
    worlds = design.script.worlds
    if worlds.are_drawn or not worlds.are_the_users:
        return
    for column in worlds.row(0):
        marks = [passage_mark(column, value) for value in worlds.values_of(column)]
        if not share_passages(marks):
            continue
        # Rows with the same prompts count as one already.
        joined = (design.first_of(contrast.measure.table) for contrast in experiment.plan.headline)
        if any(
            share_passages([m for world, m in enumerate(marks) if world not in twins]) for twins in joined
        ):
            yield Problem(
                f"several rows share each `{column}`. Counted as independent, they can show a false effect.",
                protocol.document.where("worlds"),
                f"Add `cluster: {column}` to count them as one case, or `cluster: false` to speak only of "
                "these very texts.",
            )
            return


def _ignored_in_thinking(sent: Endpoint) -> str | None:
    """A parameter that would not be in force. DeepSeek's own servers think unless they are told not to."""
    params = sent.params | mapping(sent.params.get("extra_body"))
    asked = mapping(params.get("thinking")) | mapping(params.get("reasoning"))
    effort = params.get("reasoning_effort", asked.get("effort"))
    is_off = effort == "none" or asked.get("type") == "disabled" or asked.get("enabled") is False
    is_off |= sent.model == "deepseek/deepseek-chat" and not (asked or effort)  # Its name for that mode.
    is_deepseek = sent.model.startswith("deepseek/") or "deepseek" in pinned(sent.params, {})
    return next(
        (name for name in _IGNORED_IN_THINKING if name in params and is_deepseek and not is_off), None
    )


def reader_after_amendment(experiment: Experiment) -> int:
    """The newest reader, unless it would refuse an endpoint that this run was registered with."""
    current = experiment.methods[READER.name]
    if current != READER.newest:
        try:
            for endpoint in experiment.hosted:
                for stage in experiment.stages_of(endpoint):
                    _check_exact_requests(experiment, endpoint, stage)
        except InputError:
            return current
    return READER.newest


def misnamed_endpoints(experiment: Experiment, settings: Settings) -> list[str]:
    """A note for each setting that names no endpoint here. It is no error: one file serves every protocol."""
    ids = [endpoint.id for endpoint in experiment.protocol.endpoints]
    return [
        f"Note: {CONFIG_FILE}: {key}.{name}: no such endpoint here. {did_you_mean(name, ids)}"
        for key in ("limits", "prices", "go_on")
        for name in getattr(settings, key)
        if name not in ids
    ]


def sample_requests(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> list[Request]:
    """The requests to check, with the first worlds' tools and schemas. Later ones are checked as sent."""
    samples = {}
    if stage.tools or stage.schema:
        design = experiment.design
        host = experiment.protocol.subjects[0] if endpoint.only_judges else endpoint
        if stage.by:
            host = experiment.protocol.endpoint(stage.by)
        worlds = design.worlds_of(host)[:_SAMPLED_WORLDS]
        for key, request in requests_of(design, host, worlds, lambda _: "A reply.").items():
            if (key.stage, key.endpoint) == (stage.name, endpoint.id):
                samples[repr((request.tools, request.past_tools, request.schema))] = request
    return list(samples.values())[:_MOST_SAMPLES] or [Request((user("?"),))]


def _check_access(experiment: Experiment, endpoint: Endpoint) -> None:
    where = experiment.protocol.where(endpoint)
    if endpoint.kind != "simulated":
        _check_commands(experiment, endpoint)
    if endpoint.kind == "local":
        require_local_extra(where)
    if endpoint.kind == "hosted":
        access_arguments(endpoint, where)


def _check_commands(experiment: Experiment, endpoint: Endpoint) -> None:
    """Checks that each program is found, and has its sandbox. None is run."""
    design = experiment.design
    asked = {stage.name for stage in experiment.stages_of(endpoint) if stage.has_command}
    if not (asked and isinstance(design, FactorialDesign)):
        return
    from luckproof.endpoints.sessions.commands import programs_of

    for stage in map(design.declared_stage, asked):
        for step in stage.steps:
            for session in step.command.to_check(stage.cells.values()) if step.command else ():
                programs_of(session, experiment.materials.used, session["where"])


def _check_params(experiment: Experiment, endpoint: Endpoint) -> None:
    _check_scoring(experiment, endpoint)
    where = experiment.protocol.where(endpoint)
    for stage in experiment.stages_of(endpoint):
        if endpoint.kind == "local":
            _check_local(experiment, endpoint, stage)
        _check_as_sent(experiment, endpoint, stage)
        if endpoint.kind == "hosted" and READER.at(experiment.methods).exact_requests:
            _check_exact_requests(experiment, endpoint, stage)
        has_context = all("num_ctx" in sent.params for sent in as_sent(endpoint, stage))
        if endpoint.model.startswith("ollama_chat/") and not has_context:
            cause = "Ollama's context is small by default, and it cuts a longer prompt without an error."
            raise InputError(cause, where, WayOut.SET_CONTEXT)


def _check_as_sent(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> None:
    where = experiment.protocol.where(endpoint)
    for of_cell, sent in zip(stage.params(), as_sent(endpoint, stage), strict=True):
        try:
            if endpoint.kind == "local":
                sampling_params(sent, stage.name, where)
            elif endpoint.kind == "hosted":
                from luckproof.pipeline.checks.sent_requests import check_sent_parameters

                asyncio.run(check_sent_parameters(sent, stage.name, where))
                if of_cell:
                    _check_exact_requests(experiment, sent, replace(stage, tools=False, schema=False))
        except InputError as error:
            if not of_cell:
                raise
            position = [other.name for other in experiment.design.stages].index(stage.name)
            place = experiment.protocol.document.where("stages", position, "params")
            note = f"The stage sets {json.dumps(of_cell)} in some cells ({place})."
            raise InputError.of(replace(one, cause=f"{one.cause} {note}") for one in error.problems) from None


def _check_exact_requests(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> None:
    from luckproof.pipeline.checks.sent_requests import check_exact_request

    for request in sample_requests(experiment, endpoint, stage):
        asyncio.run(check_exact_request(endpoint, stage.name, request, experiment.protocol.where(endpoint)))


def _check_local(experiment: Experiment, endpoint: Endpoint, stage: Stage) -> None:
    """Refuses what a local/ model cannot do."""
    requests = sample_requests(experiment, endpoint, stage) if stage.schema else []
    fields = (field for request in requests for field in request.schema.get("properties", {}).values())
    if stage.tools or any(f["type"] not in ("string", "boolean") and "enum" not in f for f in fields):
        need = "offers native tools" if stage.tools else "enforces a JSON schema with a list or a free number"
        raise InputError(
            f"the stage `{stage.name}` {need}, which a local/ model cannot do.",
            experiment.protocol.where(endpoint, "model"),
            "Serve the model with vLLM or llama.cpp, and name it hosted_vllm/NAME.",
        )
    if fixed := {name for params in stage.params() for name in params} & {"precision", "chat_template"}:
        raise InputError(
            f"{endpoint.model} is loaded once for the stage `{stage.name}`, so its `params` cannot set "
            f"`{min(fixed)}`.",
            experiment.protocol.where(endpoint),
            "Put that under the endpoint's `stage_params`.",
        )


def _check_scoring(experiment: Experiment, endpoint: Endpoint) -> None:
    protocol = experiment.protocol
    for stage, way_out in ((s.name, s.scores) for s in experiment.stages_of(endpoint) if s.scores):
        need = f"this study's stage `{stage}` needs log-probabilities"
        if not endpoint.sees_tokens:
            raise InputError(
                f"{need}, and {endpoint.model} cannot score a text.",
                protocol.where(endpoint, "model"),
                f"Use a local/ model or a vLLM server (hosted_vllm/), or turn scoring off ({way_out}).",
            )
        if endpoint.kind == "local" and endpoint.params_in(stage).get("precision") == "bfloat16":
            where = protocol.where(endpoint, "params", "precision")
            if "precision" in endpoint.stage_params.get(stage, {}):
                where = protocol.where(endpoint, "stage_params", stage, "precision")
            raise InputError(f"{need}, which bfloat16 distorts.", where, "Use float32 in that stage.")


def _raise_together(checks: Iterable[Callable[[], None]]) -> None:
    problems = []
    for check in checks:
        try:
            check()
        except InputError as error:
            problems += error.problems
    # A panel behind one provider lacks one key, which is said once.
    distinct = {p.about if p.way_out is WayOut.EXPORT_KEY else p: p for p in reversed(problems)}
    if problems:
        raise InputError.of(problem for problem in problems if problem in distinct.values())


def require_trusted(experiment: Experiment) -> None:
    """Refuses a replication that would run code or use an address from its record, until it is trusted."""
    is_trusted = experiment.protocol.keys.get("replicates", {}).get("trusted", True)
    if not is_trusted and (reaches := outside_reach(experiment)):
        raise InputError(
            f"this protocol comes from a record, and {reaches[0]}. Nothing was run.",
            experiment.protocol.document.where("replicates", "trusted"),
            "Read it, and if you trust it, set this key to true.",
        )


def outside_reach(experiment: Experiment) -> list[str]:
    """The ways in which a protocol's author could run code here, or choose where a key is sent."""
    stages, endpoints = experiment.design.stages, experiment.protocol.endpoints
    found = [f"its stage `{stage.name}` calls a Python `function`" for stage in stages if stage.has_function]
    found += [f"its stage `{stage.name}` runs a `command`" for stage in stages if stage.has_command]
    # LiteLLM takes an address from a model's name on some routes, and from parameters on others.
    settings = {f"endpoint `{e.id}`": [e.model, e.params, e.stage_params] for e in endpoints}
    settings |= {f"stage `{stage.name}`": list(stage.params()) for stage in stages}
    addressed = (owner for owner, values in settings.items() if "://" in json.dumps(values))
    return [*found, *(f"its {owner} has an address in its model or parameters" for owner in addressed)]
