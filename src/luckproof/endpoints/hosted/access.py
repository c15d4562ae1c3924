"""A hosted endpoint's address and key. Both come from the environment, and neither may leave it."""

import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from luckproof.endpoints.hosted.translate import library
from luckproof.errors import InputError, WayOut, place_under
from luckproof.protocol.addresses import is_private
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import Endpoint

PLACEHOLDER_KEY = "no-key"
_SHORTEST_KEY = 4
_MAY_BE_A_WORD = re.compile(r".{0,7}|[A-Za-z_-]{8,11}")
"""A key such as `anything`, which stays in replies: replacing it would alter what a model wrote."""


def access_arguments(endpoint: Endpoint, where: str) -> Json:
    """The `api_base` and `api_key` for LiteLLM, which finds by itself a key that is absent here."""
    arguments: Json = {}
    place = place_under(where, "api_base_env")
    if base := endpoint.api_base or _variable(endpoint.api_base_env, place, "server's URL"):
        if not re.match(r"https?://[^\s/]", base):
            raise InputError(f"{endpoint.api_base_env} must hold a URL that starts with http.", place)
        arguments["api_base"] = base
    usual = f"{endpoint.model.split('/')[0].upper()}_API_KEY"
    variable = endpoint.api_key_env or (usual if os.environ.get(usual, "").strip() else None)
    if key := _variable(variable, place_under(where, "api_key_env"), "API key"):
        return arguments | {"api_key": key}
    if base:
        return arguments | {"api_key": PLACEHOLDER_KEY}
    report = library().validate_environment(endpoint.model)
    missing = [] if report["keys_in_environment"] else report["missing_keys"]
    if missing or usual in os.environ:  # LiteLLM takes a blank variable for a key.
        names = " or ".join(missing or [usual])
        place = place_under(where, "model")
        raise InputError(f"no API key for {endpoint.model}.", place, WayOut.EXPORT_KEY, names)
    return arguments


def _variable(name: str | None, where: str, meaning: str) -> str | None:
    if name is None:
        return None
    value = os.environ.get(name, "").strip()
    if not value:
        raise InputError(f"the variable {name} is not set.", where, f"Export the {meaning} in it.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{name} holds a line break or a non-ASCII character.", where, "Export it again.")
    return value


class Redactor:
    """Takes secrets out of a text. Servers echo keys in their errors, plain or escaped."""

    def __init__(self, private_base: str | None) -> None:
        self._in_replies: dict[bytes, bool] = {}
        if private_base:
            address = urlsplit(private_base)
            self.learn([private_base, address.netloc, address.password or ""])
            self._in_replies[(address.hostname or private_base).encode()] = False
            if not is_private(f"http://{address.netloc}"):  # Any model may write `localhost:8000`.
                self._in_replies |= dict.fromkeys(_forms_of(address.netloc), False)

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) >= _SHORTEST_KEY and secret.encode() not in self._in_replies:
                self._in_replies |= dict.fromkeys(_forms_of(secret), not _MAY_BE_A_WORD.fullmatch(secret))

    def data(self, data: bytes, is_reply: bool = False) -> bytes:
        for secret, in_replies in self._in_replies.items():
            if in_replies or not is_reply:
                data = data.replace(secret, b"[redacted]")
        return data

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="replace")).decode()


def _forms_of(secret: str) -> list[bytes]:
    """A secret as it is, and as JSON and a URL escape it."""
    escaped = json.dumps(secret)[1:-1]
    return [form.encode() for form in (secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""))]
