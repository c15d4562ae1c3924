"""Finding a local model's files, and naming it by their hash."""

import hashlib
import importlib.util
from dataclasses import replace
from pathlib import Path

from luckproof.errors import InputError, UnfinishedError, WayOut, place_under
from luckproof.protocol.calls import Json, Request
from luckproof.protocol.files import sha256_file
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.validation import SHARE, TEXT, mapping, named, validated, whole
from luckproof.protocol.yaml_text import Document

_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
_HASHED_BY_VERSION_1 = ("*.safetensors", "*config.json", "tokenizer.json", "tokenizer.model", "*.jinja")
_VERSION_2 = "2:"
"""Starts a hash of every file that is downloaded, so of all the tokenizer's too."""
_TEMPLATE_ARGUMENTS = (
    "messages conversation tokenize add_generation_prompt continue_final_message chat_template strftime_now"
)
_PARAMS = mapping(
    {
        "max_tokens": whole(1, 32_768, default=256),
        "temperature": {"type": "number", "minimum": 0, "default": 1.0},
        "top_p": {**SHARE, "default": 1.0},
        "stop": {"type": ["array", "string"], "minLength": 1, "items": TEXT, "default": []},
        "precision": {"enum": ["float32", "bfloat16"], "default": "float32"},
        "chat_template": named({"type": ["string", "number", "boolean"]}),
    }
)


def sampling_params(endpoint: Endpoint, stage: str, where: str, request: Request | None = None) -> Json:
    try:
        params: Json = validated(Document("params", endpoint.params_in(stage, request), {}), _PARAMS)
    except InputError as error:
        # They are merged from several keys, so only the endpoint's line is known.
        raise InputError.of(
            replace(problem, place=place_under(where, "params", *getattr(problem.place, "keys", ())))
            for problem in error.problems
        ) from None
    if taken := params["chat_template"].keys() & _TEMPLATE_ARGUMENTS.split():
        place = place_under(where, "params", "chat_template", min(taken))
        raise InputError("luckproof sets this itself.", place, "Remove it.")
    if isinstance(params["stop"], str):
        params["stop"] = [params["stop"]]
    return params


def require_local_extra(where: str) -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        ways_out = ("Install luckproof's extra `local` (`make run` does).", WayOut.REHEARSE)
        raise InputError("a local model needs torch and transformers.", place_under(where, "model"), ways_out)


def model_folder(endpoint: Endpoint, root: Path) -> Path:
    """A folder by that name, or else the hub's model, downloaded once."""
    name = endpoint.model_name
    if (folder := root / Path(name).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    for cached_only in (True, False):
        try:
            folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=cached_only))
        except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
            cause = type(error).__name__
            continue
        if any(folder.glob("*.safetensors")):
            return folder
        cause = "it has no safetensors weights"
    raise UnfinishedError(
        f"`{name}` is no folder, and could not be downloaded from Hugging Face ({cause}).",
        endpoint.id,
        ("Check the name and the connection.", WayOut.REHEARSE),
    )


def weights_hash(folder: Path, registered: str | None = None) -> str:
    """The SHA-256 of what `sha256sum` prints for the files that decide a reply, sorted by name.

    It is of the same version as `registered`, so that the two can be compared.
    """
    old = registered is not None and not registered.startswith(_VERSION_2)
    patterns = _HASHED_BY_VERSION_1 if old else _FILES
    files = sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
    if not any(file.suffix == ".safetensors" for file in files):
        raise InputError(f"{folder} holds no .safetensors weights.", "", "Point `model` at a model's folder.")
    printed = "".join(f"{sha256_file(file)}  {file.name}\n" for file in files)
    digest = hashlib.sha256(printed.encode()).hexdigest()
    return digest if old else _VERSION_2 + digest
