"""The JSON Schemas in schemas/, with which an editor completes and checks a protocol or a plan.

To write them again after a key has changed: python docs/reference/generate.py
"""

import json
from typing import Any

from luckproof.analysis.plan.plan_schema import PLAN
from luckproof.pipeline.experiment import STUDY_KEYS
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import STUDY, protocol_schema

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_OUR_OWN = ("fix", "secret", "material", "needed", "copied_to")


def editor_schemas() -> dict[str, str]:
    study = {"study": {"enum": ["factorial", "echo"]}}
    by_study = []
    for name in study["study"]["enum"]:
        keys = STUDY_KEYS[name]
        schema = _standard(protocol_schema({"study": study["study"] | STUDY} | keys))
        if "object" in keys["plan"]["type"]:
            schema["properties"]["plan"] = {"anyOf": [{"type": "string"}, {"$ref": "plan.schema.json"}]}
        schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
        # A declared design need not name its study.
        required = [] if name == "factorial" else ["study"]
        named = {"properties": {"study": {"const": name}}, "required": required}
        by_study.append({"if": named, "then": schema})
    protocol = {"title": "A luckproof protocol", "type": "object", "properties": study, "allOf": by_study}
    plan = {"title": "A luckproof analysis plan", **_standard(PLAN)}
    schemas = {"protocol.schema.json": protocol, "plan.schema.json": plan}
    return {name: json.dumps(_DIALECT | schema, indent=1) + "\n" for name, schema in schemas.items()}


def _standard(schema: Json) -> Json:
    """The schema without luckproof's own keywords. `$NAME` or one item may stand wherever a list may."""

    def convert(key: str, value: Any) -> Any:
        if key == "properties":
            return {name: _standard(part) for name, part in value.items()}
        if key in ("items", "additionalProperties") and isinstance(value, dict):
            return _standard(value)
        return value.replace(r"\Z", "$") if key == "pattern" else value

    plain = {key: convert(key, value) for key, value in schema.items() if key not in _OUR_OWN}
    if "array" in plain.get("type", ()) and "string" not in plain["type"]:
        meaning = {"description": plain.pop("description")} if "description" in plain else {}
        list_name = {"type": "string", "pattern": r"^\$[a-z_]+$"}
        return meaning | {"anyOf": [plain, list_name, plain.get("items", {})]}
    return plain
