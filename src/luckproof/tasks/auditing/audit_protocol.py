"""An audit's protocol, made in memory from the shipped templates and the user's options."""

import copy
import json
import os
from dataclasses import replace

import msgspec

from luckproof.designs.luck_worlds import PARAMS, PRESETS
from luckproof.errors import InputError, WayOut
from luckproof.pipeline.experiment import EXPLORATORY, Experiment, build_experiment
from luckproof.protocol.addresses import is_private, variable_for
from luckproof.protocol.calls import Json
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import Endpoint, endpoint_id
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.text import MAX_FILE_BYTES
from luckproof.protocol.validation import did_you_mean, validated
from luckproof.protocol.yaml_text import Document, as_yaml
from luckproof.tasks.auditing.agent_stages import agent_design, agent_world
from luckproof.tasks.auditing.audit_plan import audit_plan
from luckproof.tasks.auditing.audit_stages import declared_design
from luckproof.tasks.auditing.options import Audit
from luckproof.tasks.auditing.scenario import audit_worlds
from luckproof.tasks.planning.scaffold import MAX_TOKENS

NAME = "audit"
PROTOCOL = f"protocol/{NAME}.yaml"
ASKED = f"protocol/{NAME}-options.json"
"""The frozen file of the user's options. A run goes on only with the same, whatever is installed later."""
_PLAN, _WORLDS = f"analysis/{NAME}.yaml", f"worlds/{NAME}.jsonl"


class Asked(msgspec.Struct, rename=lambda name: f"--{name.replace('_', '-')}"):
    """The options that an audit stores, under their flags. A file counts by its text, and not by its name."""

    panel: list[Json] = msgspec.field(name="--model and its settings")
    worlds: int
    seed: str
    writer: list[str]
    margin: float
    instruction: list[list[str]]
    reader: str | None = None
    entry_field: str | None = None
    only_mine: bool = False
    keep_cut_off: bool = False
    with_remedies: bool | None = None
    store: list[str] | None = None
    scenario: str | None = None
    agent: str | None = None
    max_dead_calls: float | None = None


def asked(audit: Audit, instructions: list[list[str]] | None = None) -> Asked:
    """What the audit was asked for. `instructions` are each one's texts, if not to be read as prompts."""
    if instructions is None:
        instructions = [audit.prompts[name].files for name in audit.yours if name in audit.prompts]
    return Asked(
        public_panel(_named_panel(audit)),
        audit.worlds,
        audit.seed,
        list(audit.writers),
        audit.margin,
        instructions,
        audit.reader,
        audit.entry_field,
        audit.only_mine,
        audit.keep_cut_off,
        audit.with_remedies or None,
        audit.store,
        scenario=audit.scenario.text if audit.scenario else None,
        agent=audit.agent.digest if audit.agent else None,
        max_dead_calls=audit.most_dead,
    )


def _named_panel(audit: Audit) -> list[Json]:
    """The endpoints, with each model as the user named it."""
    panel: list[Json] = []
    for model in audit.models:
        name = endpoint_id(model, [entry["id"] for entry in panel])
        entry: Json = {"id": name, "model": model, "params": dict(audit.params)}
        if Endpoint(name, model).kind == "hosted":
            entry |= audit.access
            if "max_completion_tokens" not in audit.params:
                entry["params"].setdefault("max_tokens", MAX_TOKENS)
        panel.append(entry | ({"restrict_answer": True} if audit.restrict_answer else {}))
    return panel


def _as_assumed(audit: Audit, model: str) -> Json:
    """The rates of one of the luck study's simulated agents, as what a declared design's agent assumes."""
    if not model.startswith("simulated/"):
        return {}
    if (preset := model.removeprefix("simulated/")) not in PRESETS:
        raise InputError(f"there is no agent {model}.", "--model", did_you_mean(preset, PRESETS))
    rates = replace(PRESETS[preset], **validated(Document("--param", audit.params, {}), PARAMS))
    carry = rates.carry if rates.carry_disclosed is None else (rates.carry + rates.carry_disclosed) / 2
    # It reads no entry, so of one that the user's code wrote it must not pretend to learn anything.
    cells: list[Json] = []
    for name in audit.prompts:
        learnt = {"outcome": "gone", "instruction": name, "memory": "own"}
        cells.append({"where": learnt, "mean": 1 - rates.error})
        for decision, outcome, share in (("good", "failure", carry), ("bad", "success", rates.lucky)):
            misled = share * rates.remedies.get(name, 1)
            where = {"decision": decision, "outcome": outcome, "instruction": name, "memory": "own"}
            cells.append({"where": where, "mean": round(misled + (1 - misled) * rates.error, 6)})
    worse = {"mean": rates.error, "cells": cells, "missing": rates.missing}
    return {"model": "simulated/as-assumed", "params": {"assumed": {"worse": worse}}}


def audit_experiment(audit: Audit) -> Experiment:
    protocol = {
        "study": "factorial",
        "title": "Does your agent's memory learn from luck?",
        "seed": audit.seed,
        # Were a small scenario's repeats clustered, no number of worlds could settle its audit.
        "worlds": {"from": _WORLDS} | ({"drawn": True} if audit.scenario else {}),
        **(agent_design(audit, audit.agent) if audit.agent else declared_design(audit)),
        "plan": _PLAN,
        "timestamp": {"require": "none"},
        "endpoints": [entry | _as_assumed(audit, entry["model"]) for entry in _named_panel(audit)],
    }
    given = {
        PROTOCOL: as_yaml(protocol),
        _PLAN: as_yaml(audit_plan(audit)),
        _WORLDS: _worlds_file(audit),
        ASKED: json.dumps(msgspec.to_builtins(asked(audit)), indent=2) + "\n",
    }
    try:
        refuse_secrets(given[PROTOCOL], PROTOCOL)
    except InputError:
        cause = "this looks like an API key or password, and the options get published."
        raise InputError(cause, "An option", WayOut.HIDE_KEY) from None
    materials = Materials(shipped_folder(), given | (audit.agent.files if audit.agent else {}))
    materials.text(ASKED, "the audit")  # So that it is frozen too.
    return build_experiment(materials, NAME, EXPLORATORY)


def as_frozen(experiment: Experiment) -> Experiment:
    """The experiment to freeze: no private address is left in the files that go into its record."""
    keys, materials = experiment.protocol.document.data, copy.copy(experiment.materials)
    public = keys | {"endpoints": public_panel(keys["endpoints"])}
    materials.used = materials.used | {PROTOCOL: as_yaml(public)}
    return replace(experiment, materials=materials)


def public_panel(panel: list[Json]) -> list[Json]:
    """The panel with each private `api_base` made an `api_base_env`, which is set in this process."""
    entries = [dict(entry) for entry in panel]
    for entry in entries:
        if is_private(entry.get("api_base")):
            address = entry.pop("api_base")
            entry["api_base_env"] = variable_for(address)
            os.environ[entry["api_base_env"]] = address
    return entries


def _worlds_file(audit: Audit) -> str:
    lines, size = list[str](), 0
    for row in audit_worlds(audit.worlds, audit.seed, audit.scenario):
        if audit.agent:
            row = agent_world(row, is_first=not lines)
        lines.append(json.dumps(row, ensure_ascii=False) + "\n")
        if (size := size + len(lines[-1].encode())) > MAX_FILE_BYTES:
            cause = f"with this scenario they take over {MAX_FILE_BYTES // 2**20} MB."
            raise InputError(cause, "--worlds", "Use fewer worlds or tools.")
    return "".join(lines)
