"""A user's own code and a session's first home: which files of the study folder those are.

They are frozen like any material, but may lie anywhere that luckproof has no use for.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from luckproof.errors import InputError

TEMPLATE_SUFFIX = ".j2"
MOST_FILES = 2000
_OURS = (
    *("snakefile", "workflow", "profiles", "records", "schemas"),
    *("registration.md", "changes.diff", "amendments", "deposit.json"),
)
"""The names that luckproof itself uses at the top of a study folder or of a registration."""
_NEVER_CODE = ("__pycache__", "node_modules", ".git", ".DS_Store")
PLACES = {
    name: f"__luckproof_{name}__" for name in ("base_url", "origin", "api_key", "model", "tools_url", "home")
}
"""Placeholders for what only a running session knows, so that a replay makes the same request."""
_PLACE = re.compile(f"__luckproof_({'|'.join(PLACES)})__")


def filled_in(text: str, places: Mapping[str, str]) -> str:
    return _PLACE.sub(lambda found: places[found[1]], text)


def is_code_path(path: str) -> bool:
    parts = PurePosixPath(path).parts
    if not parts or ".." in parts or path[0] == "/" or set(path) & set("\\:\0\n"):
        return False
    return parts[0][0] != "." and parts[0].lower() not in _OURS and not path.startswith("manifest.json")


def checked_code_path(folder: str, path: str, named_by: str) -> str:
    whole = (PurePosixPath(folder) / path.replace("\\", "/")).as_posix()
    if not is_code_path(whole):
        way_out = "Put your code in a folder of its own there, such as agent/, and name that."
        raise InputError(f"{path} is no file or folder of your own in the study folder.", named_by, way_out)
    return whole


def files_under(files: Mapping[str, str], folder: str, paths: Iterable[str]) -> dict[str, str]:
    """The files at or under any of these paths in the folder, by their path from the folder."""
    found: dict[str, str] = {}
    for path in paths:
        whole = (PurePosixPath(folder) / path).as_posix()
        names = (name for name in files if f"{name}/".startswith(f"{whole}/"))
        found |= {name.removeprefix(f"{folder}/"): files[name] for name in names}
    return found


def paths_on_disk(root: Path, path: str, with_hidden: bool, named_by: str) -> Iterator[str]:
    """The files at or under a path. Code leaves out hidden ones, such as .env, but a home needs them."""
    if (root / path).is_file():
        yield path
    for folder, folders, files in os.walk(root / path):
        names = [name for name in (*folders, *files) if name not in _NEVER_CODE]
        names = [name for name in names if with_hidden or not name.startswith(".")]
        names = [name for name in names if not Path(folder, name, "pyvenv.cfg").exists()]
        folders[:] = [name for name in folders if name in names]
        for name in names:
            inside = Path(folder, name).relative_to(root).as_posix()
            if Path(folder, name).is_symlink() or not is_code_path(inside):
                cause = f"{inside!r} is a link, or has an odd name."
                raise InputError(cause, named_by, "Put a plain file there.")
            if name in files:
                yield inside


def module_paths(module: str) -> Iterator[str]:
    """The files that importing a module of this name may run."""
    parts = module.split(".")
    for end in range(1, len(parts) + 1):
        yield from (f"{'/'.join(parts[:end])}{ending}" for ending in (".py", "/__init__.py"))


def imports_of(path: str, text: str) -> Iterator[str]:
    """The modules that a file may import, in any branch. A file that is no Python fails when it is run."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, RecursionError, MemoryError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = PurePosixPath(path).parts[: -node.level] if node.level else ()
            base = [*package, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)
