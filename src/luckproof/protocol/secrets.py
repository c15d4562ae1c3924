"""Keep keys out of files that are frozen and published."""

import os
import re

from luckproof.errors import InputError, Place

KEY_SHAPES = re.compile(
    r"""
      \b(?:sk-|gsk_|xai-|hf_|r8_|pplx-|nvapi-|csk-|fw_)(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{16}
    | \bsk-(?:ant|proj|or|live|test)-[\w-]{8}
    | \bAIza[\w-]{30} | \bAKIA[A-Z0-9]{16} | \bBearer[ ]+[\w.-]{20}
    | ://[^/\s:@]{1,200}:[^/\s@]{1,200}@
    """,
    re.VERBOSE,
)
_NAMED_KEY = r"""(?:
      [?&](?:api[_-]?key|key|token)=
    | (?<![\w-])["']?(?i:(?:x-)?api[_-]?key|authorization|aws_secret_access_key)["']?[ ]*:[ ]*
)"""
_ANY_VALUE = re.compile(rf"{_NAMED_KEY}\S", re.VERBOSE)
_WRITTEN_OUT_VALUE = re.compile(
    rf"""(?:{_NAMED_KEY} | (?i:key|token|secret|password)["']?[ ]*[=:][ ]*)
    ["']?(?=[\w-]{{0,64}}[0-9])[A-Za-z0-9-]{{20}}""",
    re.VERBOSE,
)
"""A value that looks like a key, after a name for one. In code only this counts, as it must speak of keys."""
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 16


def environment_secrets() -> list[str]:
    return [
        value.strip()
        for name, value in os.environ.items()
        if _SECRET_VARIABLE.search(name) and len(value.strip()) >= _SHORTEST_SECRET
    ]


def refuse_secrets(text: str, name: str, is_code: bool = False) -> None:
    """Refuses a text that holds a key, even in a comment: those are frozen too. It never repeats the key."""
    found = [text.find(secret) for secret in environment_secrets() if secret in text]
    shapes = KEY_SHAPES, _WRITTEN_OUT_VALUE if is_code else _ANY_VALUE
    found += [match.start() for shape in shapes if (match := shape.search(text))]
    if found:
        place = Place(name, text.count("\n", 0, min(found)) + 1)
        way_out = "Remove it, put it in an environment variable, and name that variable under `api_key_env`."
        if is_code:
            way_out = "Remove it. A program needs no key for its model: the gateway gives it one."
        raise InputError(
            "this looks like an API key or password, and this file gets published.", place, way_out
        )
