"""The Python calls `run`, `audit` and `verify`. Each runs its command in a child, which answers in JSON.

A run takes over its process's LiteLLM, signals and event loop, and a notebook has its own.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from luckproof.cli import parser_for
from luckproof.cli.run import TARGETS, run_target
from luckproof.errors import InputError, LuckproofError, UnfinishedError
from luckproof.protocol.calls import Json
from luckproof.protocol.garbage import collect_seldom
from luckproof.protocol.protocols import protocol_path
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.text import read_text
from luckproof.protocol.validation import did_you_mean
from luckproof.protocol.yaml_text import as_yaml
from luckproof.records.outputs import Outputs

Given = str | os.PathLike[str] | Mapping[str, Any]
_SAVED = (
    "# Saved by luckproof.run, which replaces this file when it is given another protocol of this name.\n"
)


def audit_in_child(params: Mapping[str, Any], options: Mapping[str, Any]) -> Json:
    words = [f"--param={name}={_as_json(value, 'params')}" for name, value in params.items()]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if any(map(callable, _listed(value))):
            raise InputError('it runs in its own process, so give its name: "package.module:function".', name)
        if value is True:
            words.append(flag)
        elif name == "price" and isinstance(value, tuple | list):
            words += [flag, *map(str, value)]
        elif value is not None and value is not False:
            words += [
                f"{flag}={os.fspath(one) if isinstance(one, os.PathLike) else one}" for one in _listed(value)
            ]
    # Another Python must not get our path, or it would load this one's packages.
    return in_child(["audit", "--json", *words], with_our_path=not options.get("python"))


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


class Verdict(dict[str, Any]):
    """What `luckproof verify --json` prints. It is false where that command fails, for `if` and `assert`."""

    def __bool__(self) -> bool:
        return bool(self["verified"] and not self["unmet"])


def run_in_child(
    protocol: Given, target: str, folder: Path, name: str | None, settings: Mapping[str, Any]
) -> Path | None:
    """Runs a target in a child process. Returns the folder of its tables, if it makes any."""
    if target not in TARGETS:
        raise InputError(f"there is no `{target}`.", "target", did_you_mean(target, TARGETS))
    config = [f"--config={key}={_as_json(value, key)}" for key, value in settings.items()]
    root, name = _placed(protocol, folder, name)
    tables = in_child(["run", f"--protocol={name}", f"--target={target}", *config], root)["tables"]
    return root / tables if tables else None


def _placed(protocol: Given, folder: Path, name: str | None) -> tuple[Path, str]:
    """The protocol's study folder and its name there. One that is in no study folder is saved in `folder`."""
    if isinstance(protocol, Mapping):
        text = as_yaml(json.loads(_as_json(dict(protocol), "protocol")))  # So that tuples become lists.
        title = re.sub(r"[^a-z0-9]+", "-", str(protocol.get("title", "")).lower())[:48].strip("-")
        return folder, _saved(text, folder, name or title or "untitled")
    path = Path(protocol).expanduser()
    is_name = isinstance(protocol, str) and path.suffix not in (".yaml", ".yml") and len(path.parts) == 1
    if not is_name and (path.suffix != ".yaml" or path.absolute().parent.name != "protocol"):
        return folder, _saved(read_text(path, str(path)), folder, name or path.stem)
    if name:
        raise InputError(
            f"{protocol} has a name already.", "name", "`luckproof new` copies it under another."
        )
    if is_name:
        _lay_out(folder)
        return folder, str(protocol)
    return path.absolute().parents[1], path.stem


def _saved(text: str, folder: Path, name: str) -> str:
    place = protocol_path(name)
    refuse_secrets(text, place)
    _lay_out(folder)
    if (folder / place).exists() and not read_text(folder / place, place).rstrip().endswith(_SAVED.strip()):
        raise InputError(
            f"{folder / place} exists already, and was left as it is.", way_out="Give another `name`."
        )
    Outputs(folder).write({place: f"{text}\n{_SAVED}"})
    return name


def _lay_out(folder: Path) -> None:
    if not (folder / "protocol").is_dir():
        from luckproof.tasks.planning.scaffold import init_folder

        init_folder(folder)
        print(f"Laid out a study folder in {folder.absolute()}.", file=sys.stderr)


def _as_json(value: Any, name: str) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}.", name, "Give only what a YAML file could hold.") from None


def in_child(words: Sequence[str], folder: Path | None = None, with_our_path: bool = True) -> Json:
    command = [sys.executable, "-P", "-m", __name__, *words]
    # With our own path, the child finds whatever function the caller could import.
    path = {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}
    environment = os.environ | (path if with_our_path else {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder, env=environment) as child:
        try:
            output = child.communicate()[0]
        except KeyboardInterrupt:
            child.terminate()  # It records the calls in flight before it ends.
            child.wait()
            raise
    try:
        result: Json = json.JSONDecoder().raw_decode(output.decode())[0]
    except ValueError:
        result = {"error": f"`{words[0]}` ended with status {child.returncode}; its message is on stderr."}
    if "error" in result:
        raise (InputError if child.returncode == InputError.exit_code else UnfinishedError)(result["error"])
    return result


def _answer(words: Sequence[str]) -> int:
    """The child's side: runs a command, and sees that its result or its error is printed as JSON."""
    arguments = parser_for(words).parse_args(words)
    try:
        if arguments.command != "run":
            return int(arguments.run(arguments))
        with redirect_stdout(sys.stderr):
            tables = run_target(arguments)
        print(json.dumps({"tables": tables and str(tables)}))
        return 0
    except (LuckproofError, OSError) as error:
        print(json.dumps({"error": str(error)}))
        return error.exit_code if isinstance(error, LuckproofError) else 1


if __name__ == "__main__":
    collect_seldom()
    raise SystemExit(_answer(sys.argv[1:]))
