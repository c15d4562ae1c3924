"""A server's address: whose it is, and how a private one stays out of a record."""

import hashlib
import ipaddress
import os
import re
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from luckproof.errors import InputError
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import Endpoint, Protocol, protocol_path

PRIVATE_ADDRESS = "[api_base_env]"

_OWN_HOSTS = {
    "anthropic": r"api\.anthropic\.com",
    "azure": r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    "bedrock": r"bedrock-runtime\.[a-z]{2}(-gov)?-[a-z]+-\d\.amazonaws\.com",
    "cerebras": r"api\.cerebras\.ai",
    "cohere": r"api\.cohere\.(ai|com)",
    "cohere_chat": r"api\.cohere\.(ai|com)",
    "deepinfra": r"api\.deepinfra\.com",
    "deepseek": r"api\.deepseek\.com",
    "fireworks_ai": r"api\.fireworks\.ai",
    "gemini": r"generativelanguage\.googleapis\.com",
    "groq": r"api\.groq\.com",
    "mistral": r"api\.mistral\.ai",
    "nvidia_nim": r"integrate\.api\.nvidia\.com",
    "openai": r"(\w+\.)?api\.openai\.com",
    "openrouter": r"openrouter\.ai",
    "sambanova": r"api\.sambanova\.ai",
    "together_ai": r"api\.together\.(xyz|ai)",
    "vertex_ai": r"([a-z0-9-]+-)?aiplatform\.googleapis\.com",
    "xai": r"api\.x\.ai",
}
_HOST = re.compile(r"https?://(?:[^/]*@)?([^/]+)")
_PUBLIC = re.compile(
    rf"https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|{'|'.join(_OWN_HOSTS.values())})(?::\d+)?"
    r"(?:/(?:api|openai|inference|anthropic|beta|v\d[a-z0-9]{0,5}))*/?"
)
_ACCOUNT = re.compile(r"(?<=://)[\w-]+(?=\.[a-z.]+\.azure\.com\b)|(?<=/projects/)[^/]+")
"""The customer's resource or project, as Azure's and Google's own addresses name it."""
_WRITTEN = re.compile(
    r"""(["']?)\bapi_base\1[ ]*:(\s+|(?=["']))(["']?)(https?://[^\s"',}]+)\3(?=[\s,}]|\Z)"""
)
_MACHINE_PATH = re.compile(r"(?:^|/)(?:/|[A-Za-z]:[/\\])")
_SELF_HOSTED_ROUTES = ("hosted_vllm", "llamafile", "lm_studio", "ollama", "ollama_chat")
_PRIVATE_NAME = re.compile(r"[a-z][\w-]*|.+\.(localhost|local|internal|lan|home\.arpa|svc|ts\.net)")
"""A bare machine name, or one under a suffix that only a private network resolves."""
_ONLY_SOLD = re.compile(
    r"^(litellm_proxy|openrouter)/|(^|[/.])(claude-|gemini-|grok-|gpt-[3-9]|chatgpt-|o[1-9](-|$))",
    re.IGNORECASE,
)
"""The routes of gateways, and the families of models whose weights nobody can download."""


def is_free(endpoint: Endpoint) -> bool:
    """Whether the user's own server runs the model itself, and is no gateway to one that is only sold."""
    return is_own_server(endpoint) and not is_only_sold(endpoint.model)


@lru_cache(64)  # It is asked of every reply.
def is_only_sold(model: str) -> bool:
    return bool(_ONLY_SOLD.search(model))


def is_own_server(endpoint: Endpoint) -> bool:
    """Whether it is on this machine or a private network. No name is looked up."""
    base = endpoint.api_base or os.environ.get(endpoint.api_base_env or "", "").strip()
    if not base and (route := _route(endpoint.model)) in _SELF_HOSTED_ROUTES:
        base = os.environ.get(f"{route.removesuffix('_chat').upper()}_API_BASE", "http://localhost")
    return is_own_address(base)


def is_own_address(url: str) -> bool:
    host = ""
    try:
        host = urlsplit(url).hostname or ""
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_PRIVATE_NAME.fullmatch(host))


def cites_a_provider(model: str) -> bool:
    return _route(model) in _OWN_HOSTS


def is_providers_own(model: str, url: str) -> bool:
    """Whether the URL is the model's own provider's. Some answer to a rival's names with their own models."""
    hosts = _OWN_HOSTS.get(_route(model))
    return bool(hosts and re.match(rf"https://(?:{hosts})(:443)?(/|\Z)", url))


def host_of(url: str) -> str:
    """The URL's host, or words in its place where the record keeps the address private."""
    found = _HOST.match(url)
    return found[1] if found else "a private address"


def is_private(api_base: str | None) -> bool:
    """Whether an address is private. All are, but a provider's own and a machine's own for itself."""
    return api_base is not None and (not _PUBLIC.fullmatch(api_base) or bool(_ACCOUNT.search(api_base)))


def public_url(url: str, private_base: str | None) -> str:
    """A request's address, as the journal holds it. LiteLLM also takes a base from variables of its own."""
    if private_base is None:
        bases = (value.strip() for value in os.environ.values() if host_of(value.strip()) == host_of(url))
        private_base = max(filter(is_private, bases), key=len, default=None)
    if private_base is None or (_PUBLIC.fullmatch(private_base) and _ACCOUNT.search(private_base)):
        return _ACCOUNT.sub("private", url)
    # What LiteLLM appended is not private, and on some routes it names the model.
    base = private_base.rstrip("/")
    path = url.removeprefix(base) if url.startswith(f"{base}/") else ""
    return PRIVATE_ADDRESS + _ACCOUNT.sub("private", path)


def without_private_addresses(text: str) -> str:
    """A protocol as it is registered: each private `api_base` has become an `api_base_env`."""
    variables = _variables(text)

    def public(found: re.Match[str]) -> str:
        quote, space, address = found[1], found[2] or " ", found[4]
        if address not in variables:
            return found[0]
        return f"{quote}api_base_env{quote}:{space}{variables[address]}"

    return _WRITTEN.sub(public, text)


def set_addresses_aside(root: Path, name: str) -> dict[str, str]:
    """The protocol's file as it is registered, by its path. This process gets the variables that it names."""
    path, materials = protocol_path(name), Materials(root)
    try:
        materials.protocol(path, path)
    except InputError:
        return {}  # Loading it says what is wrong, and a finished run does not need it.
    text = materials.used[path]
    os.environ.update({variable: address for address, variable in _variables(text).items()})
    return {path: without_private_addresses(text)}


def names_a_folder(endpoint: Endpoint) -> bool:
    """Whether its model goes by a full path on some machine, which often holds a user's name."""
    return bool(_MACHINE_PATH.search(endpoint.model))


def refuse_folders(protocol: Protocol) -> None:
    """Refuses a model named by a folder's path: the name is in every request, and cannot be set aside."""
    for endpoint in filter(names_a_folder, protocol.endpoints):
        way_out = (
            "Link that folder into the study folder (`ln -s FOLDER weights`), and write `local/weights`"
            if endpoint.kind == "local"
            else "Serve the model under a name (vLLM: --served-model-name), and write that"
        )
        way_out += ". If the path may be public, add `--config publish_private=true`."
        cause = "this is a full path, and a registration gets published."
        raise InputError(cause, protocol.where(endpoint, "model"), way_out)


def variable_for(address: str) -> str:
    """The name of the variable for a private address. Its hash is too short to give the address away."""
    return f"LUCKPROOF_ADDRESS_{hashlib.sha256(address.encode()).hexdigest()[:3].upper()}"


def _variables(text: str) -> dict[str, str]:
    """The variable for each private address."""
    variables: dict[str, str] = {}
    for address in filter(is_private, dict.fromkeys(found[4] for found in _WRITTEN.finditer(text))):
        name = variable_for(address)
        while name in variables.values():
            name += "_"
        variables[address] = name
    return variables


def _route(model: str) -> str:
    """The provider in a model's name. LiteLLM also takes some names without one."""
    if "/" in model:
        return model.partition("/")[0]
    return "anthropic" if model.startswith("claude") else "openai"
