"""A protocol: the keys that every study shares, and the panel of endpoints."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from luckproof.errors import InputError, Place
from luckproof.protocol.calls import Json, Request
from luckproof.protocol.materials import Materials
from luckproof.protocol.validation import (
    FLAG,
    NAME,
    NAME_PATTERN,
    TEXT,
    described,
    list_of,
    mapping,
    named,
    validated,
    whole,
    with_lists,
)
from luckproof.protocol.yaml_text import Document

MAX_WORLDS = 10_000
MAX_ENDPOINTS = 64
POOLED = "pooled"
RETIRED = {
    "luck": "lessons-from-luck-2",
    "accumulation": "luck-in-the-loop",
    "real-change": "real-change",
    "writer-reader": "writer-reader",
}
"""The studies from which nothing new starts, each with the shipped protocol that asks its question."""

FORMAT: Json = {"enum": [1], "default": 1}
PARAMS: Json = named({})
"""Sampling parameters. Which ones a model takes is for `check` to find out."""
_VARIABLE = {
    "type": "string",
    "pattern": r"^[A-Za-z_][A-Za-z0-9_]{0,63}\Z",
    "fix": "give the name of an environment variable, not its value",
    "secret": True,
}
_URL = {
    "type": "string",
    "pattern": r"^https?://[^\s/?#]+[^\s?#]*\Z",
    "fix": "give a URL such as http://127.0.0.1:8000/v1",
}
_SHA256 = {"type": "string", "pattern": r"^[0-9a-f]{64}\Z", "fix": "give the manifest's SHA-256, in quotes"}
ENDPOINT = mapping(
    {
        "id": described(NAME, "ASCII letters, digits, `.`, `-` and `_`. It names files and rows."),
        "model": described(
            TEXT, "A LiteLLM name, `local/` with a hub id or a folder, or `simulated/` with an agent."
        ),
        "api_base": described(
            _URL,
            "The address of your own server, for a model named `hosted_vllm/NAME`. A private one is not "
            "registered.",
        ),
        "api_base_env": described(_VARIABLE, "A variable that holds that address."),
        "api_key_env": described(
            _VARIABLE,
            "The variable that holds the key, if not the provider's usual one. A server at `api_base` may "
            "need none.",
        ),
        "params": described(PARAMS, "Sent with every call."),
        "stage_params": described(
            named(PARAMS), "Overrides for one stage, such as `{lessons: {max_tokens: 64}}`."
        ),
        "worlds": described(whole(1, MAX_WORLDS), "This endpoint takes only the first so many worlds."),
        "restrict_answer": described(
            FLAG,
            "Local models only. The possible answer lines are scored, and one is drawn by their "
            "probabilities, or the likeliest at temperature 0. Where one line starts another, as `1` does "
            "`10`, the longer one's probability is taken off the shorter's.",
        ),
        "keep_cut_off": described(
            FLAG, "In a declared design, its replies are used as they stand where `max_tokens` cuts them off."
        ),
        "only_judges": described(
            FLAG, "It answers only where `by` names it, as a judge or an opponent, and is not studied."
        ),
    },
    required=["id", "model"],
)
_TIMESTAMP = mapping(
    {
        "require": described(
            {"enum": ["bitcoin", "calendar", "none"], "default": "calendar"},
            "How strong the timestamp must be.",
        ),
        "beacon_after": described(
            whole(1, 1000),
            "With `bitcoin`, draws the worlds from the block that comes so many blocks after freezing.",
        ),
        "test_chain": described(
            FLAG, "Accepts blocks of any difficulty. Such a record never counts as timestamped in Bitcoin."
        ),
        "deposit": described(
            {
                **_URL,
                "type": ["boolean", "string"],
                "default": False,
                "fix": "give true, or Zenodo's URL",
            },
            "`true` makes no call until the registration is public on Zenodo. To practise, give the "
            "sandbox's URL.",
        ),
    },
    default={},
)
STUDY = described(
    {},
    "The kind of study, which adds keys of its own to these. A protocol that has `stages` is `factorial`, a "
    "declared design, and need not say so.",
)
_SHARED_KEYS: Json = {
    "format": described(FORMAT, "The version of this file format."),
    "extends": described(
        NAME, "Another protocol in this folder, which gives every top-level key that this one leaves out."
    ),
    "title": described(
        {**TEXT, "default": "Untitled study"}, "Shown in the registration, the report and the citation."
    ),
    "authors": described(
        list_of(TEXT, default=[]),
        'A list, such as `["Family, Given"]`. Without it, a bundle says "Anonymous".',
    ),
    "description": described(
        TEXT,
        "Your own account of the design, for the registration and the methods. If you edit a shipped "
        "template, luckproof's stock account is left out, so give one.",
    ),
    "follows": described(
        NAME,
        "The protocol that this one was copied from. Its pilots and registration are disclosed. `luckproof "
        "new` sets it if that one has records.",
    ),
    "replicates": described(
        mapping(
            {"manifest": _SHA256, "title": TEXT, "authors": list_of(TEXT), "doi": TEXT, "trusted": FLAG},
            required=["manifest"],
        ),
        "The record that this one replicates. `luckproof new` sets it. While its `trusted` is false, no "
        "code that came with the record is run.",
    ),
    "seed": described(
        {"type": ["string", "integer"], "default": "1"},
        "Every random draw follows from it. Pilots and rehearsals derive other seeds from it.",
    ),
    "pilot": described(
        mapping(
            {
                "worlds": described(
                    whole(1, MAX_WORLDS, default=8),
                    "The number of worlds in a pilot. A table gives rows from all over it.",
                )
            },
            default={},
        ),
        "How a pilot differs from the registered run.",
    ),
    "timestamp": described(_TIMESTAMP, "What must be true before the first call."),
    "endpoints": described(
        list_of(ENDPOINT, minItems=1, maxItems=MAX_ENDPOINTS),
        "The models, each with its settings. Together they are the panel.",
    ),
}


@dataclass(frozen=True)
class Endpoint:
    id: str
    model: str
    api_base: str | None = None
    api_base_env: str | None = None
    api_key_env: str | None = None
    params: Json = field(default_factory=dict)
    stage_params: Mapping[str, Json] = field(default_factory=dict)
    worlds: int | None = None
    restrict_answer: bool = False
    keep_cut_off: bool = False
    only_judges: bool = False
    """Whether it only answers the stages that name it under `by`, and is no subject of the study."""
    closed_at: int | None = field(default=None, compare=False)
    """How many worlds of its seeded order it keeps, where an amendment closed the run early."""

    @property
    def kind(self) -> Literal["hosted", "local", "simulated"]:
        if self.model.startswith("local/"):
            return "local"
        return "simulated" if self.model.startswith("simulated/") else "hosted"

    @property
    def model_name(self) -> str:
        """The model without its first prefix."""
        return self.model.split("/", 1)[-1]

    @property
    def sees_tokens(self) -> bool:
        """Whether it can score a continuation and ban strings. Of servers, only vLLM offers both."""
        return self.kind != "hosted" or self.model.startswith("hosted_vllm/")

    @property
    def can_forbid_calls(self) -> bool:
        """Whether it can be shown tools that it may not call."""
        return self.model.split("/")[0] not in ("bedrock", "cohere_chat", "ollama_chat")

    def params_in(self, stage: str, request: Request | None = None) -> Json:
        asked = request.params if request else {}
        if request and request.past_tools and not request.tools and self.kind == "hosted":
            asked = {**asked, "tool_choice": "none" if self.can_forbid_calls else None}
        params = {**self.params, **self.stage_params.get(stage, {}), **asked}
        return {name: value for name, value in params.items() if value is not None or name not in asked}

    def full_request(self, stage: str, request: Request) -> Json:
        """Everything that decides a reply: what the journal stores and a replay compares."""
        return {"model": self.model, **request.as_json(), "params": self.params_in(stage, request)}


@dataclass(frozen=True)
class Timestamping:
    require: str
    test_chain: bool
    beacon_after: int | None = None
    deposit: bool | str = False


@dataclass(frozen=True)
class Protocol:
    name: str
    document: Document
    keys: Json
    """Every key, with defaults filled in. A study reads its own from here, once."""
    study: str
    title: str
    authors: list[str]
    description: str | None
    follows: str | None
    seed: str
    pilot_worlds: int
    endpoints: tuple[Endpoint, ...]
    timestamp: Timestamping
    is_piloted: bool = False

    def endpoint(self, endpoint_id: str) -> Endpoint:
        for endpoint in self.endpoints:
            if endpoint.id == endpoint_id:
                return endpoint
        known = ", ".join(endpoint.id for endpoint in self.endpoints)
        raise InputError(
            f"{self.document.name} has no endpoint `{endpoint_id}`.", way_out=f"It has: {known}."
        )

    @property
    def subjects(self) -> list[Endpoint]:
        """The endpoints that the results speak of."""
        return [endpoint for endpoint in self.endpoints if not endpoint.only_judges]

    def where(self, endpoint: Endpoint, *keys: str) -> Place:
        position = [other.id for other in self.endpoints].index(endpoint.id)
        return self.document.where("endpoints", position, *keys)

    def require_enough_worlds(self, count: int) -> None:
        for endpoint in self.endpoints:
            if (endpoint.worlds or 0) > count:
                where = self.where(endpoint, "worlds")
                raise InputError(f"the study has only {count} worlds.", where, "Lower it.")


def endpoint_id(model: str, taken: Sequence[str]) -> str:
    """An id made from a model's name, which is none of those that are taken."""
    last = model.rstrip("/").rpartition("/")[2]
    name = re.sub(r"[^A-Za-z0-9._]+", "-", last).strip("-._")[:56] or "model"
    return f"{name}-{len(taken) + 1}" if name.lower() in (POOLED, *map(str.lower, taken)) else name


def protocol_path(name: str) -> str:
    if not re.match(NAME_PATTERN, name):
        raise InputError(f"`{name}` cannot name a protocol: {NAME['fix']}.", way_out="Leave out the folder.")
    return f"protocol/{name}.yaml"


def protocol_schema(own_keys: Json) -> Json:
    required = [key for key, schema in own_keys.items() if schema.get("needed")]
    return mapping(_SHARED_KEYS | own_keys, required=[*required, "endpoints"])


def protocol_document(materials: Materials, name: str) -> Document:
    return materials.protocol(protocol_path(name), f"protocol `{name}`")


def study_in(document: Document) -> str:
    """The protocol's kind of study. With neither `study` nor `stages` it is `luck`, the former default."""
    keys = validated(document, {"type": "object"})
    return str(keys.get("study", "factorial" if "stages" in keys else "luck"))


def refuse_retired(document: Document) -> None:
    if (study := study_in(document)) not in RETIRED:
        return
    where: str = document.where("study")
    what = f"the study `{study}` is retired"
    if "study" not in document.data:
        where = ""
        what = (
            f"{document.name} has no `stages` and names no `study`, which means the retired study `{study}`"
        )
    raise InputError(
        f"{what}. Its parser can take a quoted lesson for the model's own choice, so nothing new starts from "
        "it. What was frozen still finishes and verifies.",
        where,
        "To ask the same question, make a new study folder, and give this copy your `endpoints`:\n"
        "  luckproof init DIR\n"
        "  cd DIR\n"
        f"  luckproof new NAME --from {RETIRED[study]}",
    )


def load_protocol(materials: Materials, name: str, study_keys: Mapping[str, Json]) -> Protocol:
    """Loads and checks a protocol. `study_keys` holds the schemas of each known study's own keys."""
    document = protocol_document(materials, name)
    study = study_in(document)
    # No error message may suggest a retired study.
    study_keys = {kind: keys for kind, keys in study_keys.items() if kind == study or kind not in RETIRED}
    study_key = {"study": {**STUDY, "enum": list(study_keys), "default": study}}
    validated(document, {"type": "object", "properties": study_key})
    _refuse_another_studys_keys(document, study, study_keys)
    schema = protocol_schema(study_key | study_keys[study])
    keys = validated(document := with_lists(document, schema), schema)
    protocol = Protocol(
        name,
        document,
        keys,
        study,
        title=keys["title"],
        authors=keys["authors"],
        description=keys.get("description"),
        follows=keys.get("follows"),
        seed=str(keys["seed"]),
        pilot_worlds=keys["pilot"]["worlds"],
        endpoints=tuple(Endpoint(**entry) for entry in keys["endpoints"]),
        timestamp=Timestamping(**keys["timestamp"]),
    )
    _check_panel(protocol)
    if protocol.timestamp.beacon_after and protocol.timestamp.require != "bitcoin":
        where = document.where("timestamp", "beacon_after")
        raise InputError("a beacon needs `require: bitcoin`.", where, "Set that, or remove `beacon_after`.")
    return protocol


def _refuse_another_studys_keys(document: Document, study: str, study_keys: Mapping[str, Json]) -> None:
    for key in sorted(document.data.keys() - study_keys[study].keys()):
        if owners := [other for other, keys in study_keys.items() if key in keys]:
            way_out = f"Remove it, or set `study: {owners[0]}`, which has it."
            raise InputError(f"unknown key for `study: {study}`.", document.where(key), way_out)


def _check_panel(protocol: Protocol) -> None:
    if not protocol.subjects:
        raise InputError("all of them only judge.", protocol.document.where("endpoints"), "Add one to study.")
    seen = set()
    for position, endpoint in enumerate(protocol.endpoints):
        where = partial(protocol.document.where, "endpoints", position)
        folded = endpoint.id.lower()  # Ids name files, and some file systems ignore case.
        if folded in seen or folded == POOLED:
            cause = "is a duplicate id" if folded in seen else "is kept for the pooled results"
            raise InputError(f"`{endpoint.id}` {cause}.", where("id"), "Choose another.")
        seen.add(folded)
        if endpoint.api_base and endpoint.api_base_env:
            raise InputError("give this or `api_base_env`, not both.", where("api_base"))
        if endpoint.restrict_answer and endpoint.kind == "hosted":
            raise InputError(
                "only a local/ model can be restricted.", where("restrict_answer"), "Remove the key."
            )
        for key in ("api_base", "api_base_env", "api_key_env"):
            if getattr(endpoint, key) and endpoint.kind != "hosted":
                raise InputError(f"a {endpoint.kind} model has none.", where(key), "Remove it.")
