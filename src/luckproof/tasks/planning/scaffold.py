"""New study folders, and new protocols within one. Neither overwrites a file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from luckproof.endpoints.pins import preferences
from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import require_faultless
from luckproof.pipeline.experiment import STUDY_KEYS, Experiment, working_experiment
from luckproof.protocol.calls import Json
from luckproof.protocol.files import write_atomically
from luckproof.protocol.materials import BUILT, FOLDERS, is_material_path
from luckproof.protocol.protocols import ENDPOINT, Endpoint, endpoint_id, protocol_path, refuse_retired
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.text import read_text
from luckproof.protocol.validation import mapping, validated
from luckproof.protocol.yaml_text import Document, KeyPath, key_blocks, parse_yaml

MAX_TOKENS = 4096
"""The `max_tokens` of a hosted model that is named with --model. Without a limit, no budget could hold."""
_SAMPLING = ("max_tokens", "temperature", "top_p")
_USUAL_GATE = """\
# The run starts once a calendar has the registration's hash. To wait for Bitcoin and a public deposit, as the
# paper did, write {require: bitcoin, deposit: true}.
timestamp: {require: calendar}
"""

_ENTRIES = ("Snakefile", *FOLDERS, "workflow", "records/README.md", "profiles", "schemas", "examples/agent")


@dataclass(frozen=True)
class OwnPanel:
    models: Sequence[str] = ()
    api_base: str | None = None

    def put_into(self, text: str, path: str) -> str:
        """The protocol's text with these models as its subjects. Its judges and opponents stay."""
        if self.api_base and all(Endpoint("", model).kind != "hosted" for model in self.models):
            raise InputError("also name the model that it serves, as --model hosted_vllm/NAME.", "--api-base")
        if not self.models:
            return text
        keys = parse_yaml(text, path).data
        judges = [entry for entry in keys["endpoints"] if entry.get("only_judges")]
        subjects = [entry for entry in keys["endpoints"] if not entry.get("only_judges")]
        panel: list[Json] = []
        for model in self.models:
            panel.append(self._entry(model, [entry["id"] for entry in panel + judges], subjects))
        lines = "".join(f"  - {_inline(entry)}\n" for entry in panel + judges)
        text = _with_block(text, path, "endpoints", f"endpoints:\n{lines}")
        if (keys.get("timestamp") or {}).get("deposit"):  # That takes an account and a command of its own.
            text = _with_block(text, path, "timestamp", _USUAL_GATE)
        refuse_secrets(text, "--model or --api-base")
        return text

    def _entry(self, model: str, taken: Sequence[str], subjects: Sequence[Json]) -> Json:
        if self.api_base and "/" not in model:
            model = f"hosted_vllm/{model}"
        entry: Json = {"id": endpoint_id(model, taken), "model": model}
        kind = Endpoint("", model).kind
        if self.api_base and kind == "hosted":
            entry["api_base"] = self.api_base
        alike = [old.get("params") or {} for old in subjects if Endpoint("", old["model"]).kind == kind]
        params = _shared_sampling(alike)
        if kind == "hosted":
            params.setdefault("max_tokens", MAX_TOKENS)
        same = (preferences(old.get("params") or {}) for old in subjects if old["model"] == model)
        if provider := next(same, None):
            params["provider"] = provider
        if params:
            entry["params"] = params
        validated(Document("--model and --api-base", entry, {}), ENDPOINT)
        return entry


def panel_notes(root: Path, name: str) -> list[str]:
    """What a user who named the models of a new protocol has not chosen, and should know before it runs."""
    path = protocol_path(name)
    keys = parse_yaml(read_text(root / path, path), path).data
    notes = [
        f"The judge or opponent `{entry['id']}` is still {entry['model']}. To change it, edit {path}."
        for entry in keys["endpoints"]
        if entry.get("only_judges")
    ]
    if gate := keys.get("timestamp"):
        wait = " The wait for Bitcoin takes hours, or with `beacon_after` longer."
        notes.append(f"Its `timestamp` is {_inline(gate)}.{wait if gate.get('require') == 'bitcoin' else ''}")
    return notes


def panel_faults(root: Path, name: str) -> list[str]:
    """What a user must still mend in a new protocol, in the words of `check`."""
    try:
        require_faultless(working_experiment(root, name))
    except InputError as error:
        return error.words().splitlines()
    return []


def _shared_sampling(params: Sequence[Json]) -> Json:
    """The sampling parameters that all the replaced models shared, which are part of the design."""
    first = params[0] if params else {}
    return {k: first[k] for k in _SAMPLING if k in first and all(p.get(k) == first[k] for p in params)}


def _inline(entry: Json) -> str:
    pairs = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    return "{" + ", ".join(pairs) + "}"


def _with_block(text: str, path: str, key: str, block: str) -> str:
    """The text with a top-level key's block replaced, and without the stale comments just above it."""
    start, end = key_blocks(parse_yaml(text, path), text)[key]
    above = text[:start].splitlines(keepends=True)
    while above and above[-1].startswith("#"):
        above.pop()
    return "".join(above) + block + text[end:]


def init_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", way_out="Name a new or empty folder.")
    examples = (path for path in (shipped_folder() / "examples").iterdir() if path.is_file())
    write_new(folder, _shipped_files() | {f"examples/{path.name}": path.read_bytes() for path in examples})


def copy_protocol(root: Path, name: str, old_name: str, panel: OwnPanel | None = None) -> list[str]:
    """Copies a protocol, and returns the files written. One that the folder lacks comes from the package."""
    path, old_path = protocol_path(name), protocol_path(old_name)
    is_shipped = not (root / old_path).exists() and (shipped_folder() / old_path).exists()
    old = working_experiment(root, old_name, given=_shipped_files() if is_shipped else None)
    files = copied_files(shipped_folder() if is_shipped else root, old, name)
    files |= {path: old.materials.used[path] for path in old.materials.code if not (root / path).exists()}
    if (root / "records" / old_name).is_dir() or old.protocol.follows:
        files[path] = _with_values(files[path], path, {("follows",): old_name})
    if panel:
        files[path] = panel.put_into(files[path], path)
    write_new(root, files)
    return sorted(files)


def copied_files(home: Path, old: Experiment, name: str) -> dict[str, str]:
    """A protocol that lies in `home`, and the files that it names, under the paths of a new name."""
    refuse_retired(old.protocol.document)
    files: dict[str, str] = {}
    values: dict[KeyPath, str] = {}
    copies: dict[str, str] = {}
    for place, schema, source in _materials(old.protocol.keys, mapping(STUDY_KEYS[old.protocol.study])):
        if source not in copies:
            copies[source] = _copy_material(home, old, source, schema.get("copied_to"), name, files)
        values[place] = copies[source]
    path, text = protocol_path(name), old.materials.used[protocol_path(old.protocol.name)]
    return files | {path: _with_values(text, path, values)}


def _shipped_files() -> dict[str, str]:
    source = shipped_folder()
    paths = [path for entry in _ENTRIES for path in (source / entry, *(source / entry).rglob("*"))]
    names = [path.relative_to(source).as_posix() for path in paths if path.is_file() and path.name[0] != "."]
    return {name: read_text(source / name, name) for name in names if not name.startswith(f"{BUILT}/")}


def _materials(value: Any, schema: Json, place: KeyPath = ()) -> Iterator[tuple[KeyPath, Json, str]]:
    """The keys that name a file or a folder, however deep they lie."""
    if isinstance(value, str) and schema.get("material"):
        yield place, schema, value
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _materials(item, schema.get("items", {}), (*place, position))
    elif isinstance(value, dict):
        for key, item in value.items():
            part = schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}
            yield from _materials(item, part, (*place, key))


def _copy_material(
    home: Path, old: Experiment, path: str, into: str | None, name: str, files: dict[str, str]
) -> str:
    source = PurePosixPath(path.replace("\\", "/"))
    if not (is_material_path(f"{source}/file") and (home / source).is_dir()):
        if not (found := old.materials.to_copy(source.as_posix())):
            return source.as_posix()  # Another key has taken its place, so it need not even exist.
        source, text = PurePosixPath(found[0]), found[1]
        target = f"{into}/{name}/{source.name}" if into else source.with_name(name + source.suffix).as_posix()
        if target in files:
            target = f"{into or source.parent}/{name}/{source}"
        files[target] = text
        return target
    # The whole folder, so that an instruction that is not in use yet comes along.
    for file in (home / source).rglob("[!.]*"):
        if file.is_file():
            inside = file.relative_to(home / source).as_posix()
            files[f"{source.with_name(name)}/{inside}"] = read_text(file, f"{source}/{inside}")
    return source.with_name(name).as_posix()


def _with_values(text: str, path: str, values: Mapping[KeyPath, str]) -> str:
    """The YAML text with these values set. It is edited in place, which keeps the user's comments."""
    for place, value in values.items():
        nodes, key = parse_yaml(text, path).nodes, place[0]
        if node := nodes.get(place):
            text = f'{text[: node.start_mark.index]}"{value}"{text[node.end_mark.index :]}'
        elif text[(start := nodes[()].start_mark.index)] == "{":
            text = f'{text[:start]}{{{key}: "{value}", {text[start + 1 :]}'
        else:
            text = f'{text[:start]}{key}: "{value}"\n{" " * nodes[()].start_mark.column}{text[start:]}'
    return text


def write_new(root: Path, files: Mapping[str, str | bytes]) -> None:
    if taken := [name for name in files if (root / name).exists()]:
        more = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
        cause = f"{root / taken[-1]} exists already{more}."
        raise InputError(cause, way_out="Nothing was written: choose another name.")
    for name, text in files.items():
        write_atomically(root / name, text, durable=False)
