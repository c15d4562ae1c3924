"""A step that runs a user's own program: its keys, and the session that they make in one cell and round."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from luckproof.designs.wording import Entry, Wording
from luckproof.designs.worlds import combinations
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.code_files import PLACES, TEMPLATE_SUFFIX, checked_code_path, files_under, filled_in
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.templates import Template
from luckproof.protocol.validation import FUNCTION, did_you_mean

OWN_VARIABLE = "luckproof"
"""The variable that gives a command's templates the addresses of its gateway and its tools."""
USUAL_LIMITS = {
    "seconds": 300,
    "calls": 50,
    "output_kb": 1024,
    "home_mb": 100,
    "memory_mb": 2048,
    "processes": 256,
}
_USUAL_NOTES = ["*.md", "*.txt"]
_USUAL_QUIET_S = 5
_LONGEST_WORD_BYTES = 100_000
"""The longest argument or variable that a command may get. Linux takes 128 KiB in one."""
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|bun|ruby|perl|bash|sh)")
_SCRIPT = re.compile(r"[\w.][\w./-]*\.(py|[cm]?[jt]s|rb|pl|sh)")


def _freeze_code(wording: Wording) -> dict[str, str]:
    """Freezes the files that the protocol's `code` names, and returns their texts by path."""
    files: dict[str, str] = {}
    for entry in wording.keys["code"]:
        path = checked_code_path(wording.keys.get("code_in"), entry.value, entry.where)
        files |= wording.materials.folder(path, entry.where)
    return files


def freeze_function(function: Template, wording: Wording) -> str:
    """Freezes each module of the study folder that the template can name. Returns their folder, if any."""
    has_code, folder = bool(_freeze_code(wording)), wording.keys.get("code_in")
    used = wording.variables_of([function]).keys()
    cells = combinations({name: wording.factors[name] for name in used & wording.factors.keys()})
    rows = map(wording.worlds.row, range(wording.worlds.count if "world" in used else 1))
    texts = {name: wording.texts[name] for name in wording.texts if name in used}
    modules = set()
    for variables in ({"world": row, **cell} for row in rows for cell in cells):
        with suppress(InputError):  # The trial reports that, where such a cell is run.
            for name, text in texts.items():
                variables[name] = text(variables)
            if re.match(FUNCTION["pattern"], name := function(variables)):
                modules.add(name.partition(":")[0])
    found = [wording.materials.module(folder, module, function.name) for module in sorted(modules)]
    return folder if has_code or any(found) else ""


class Command:
    def __init__(self, entry: Entry, offered: Sequence[str]) -> None:
        """Reads the command from its step's `entry`."""
        wording, keys, offered = entry.wording, entry.wording.protocol.keys, [*offered, OWN_VARIABLE]
        self._words = [word.template(offered) for word in entry["command"]]
        self._lines = [line.template(offered) for line in entry["input"]]
        self._env = {name: text.template(offered) for name, text in entry["env"].items()}
        for name in self._env:
            if not _VARIABLE_NAME.fullmatch(name):
                raise entry["env"][name].error("use ASCII letters, digits and `_`.")
        program, crossable = self._words[0], wording.factors.keys() - wording.worlds.dealt.keys()
        if beyond := min(program.uses - crossable, default=None):
            raise InputError(
                f"the program is checked before the run, so `{beyond}` cannot choose it.", program.name
            )
        self._has_tools = bool(entry.get("tools"))

        home, first_files = "", dict[str, str]()
        if "home" in entry:
            home = checked_code_path(keys["code_in"], entry.get("home"), entry["home"].where)
            first_files = wording.materials.folder(home, entry["home"].where, with_hidden=True)
            if home in first_files:
                raise entry["home"].error(f"{home} is a file.", "Name a folder.")
        self._files: dict[str, Template] = {}
        for path in first_files:
            if path.endswith(TEMPLATE_SUFFIX):
                name = path.removeprefix(f"{home}/").removesuffix(TEMPLATE_SUFFIX)
                self._files[name] = replace(entry["home"], value={"file": path}).template(offered)
        frozen = _freeze_code(wording) | first_files
        # An earlier step may have written the script.
        if entry.get("continues") in (None, entry.get("name")):
            first = files_under(first_files, home, ["."])
            self._require_script([*files_under(frozen, keys["code_in"], keys["code"]), *first, *self._files])
        hashes = "".join(f"{sha256_text(frozen[name])} {name}\n" for name in sorted(frozen))
        self.fixed: Json = {
            "code_in": keys["code_in"],
            "code": keys["code"],
            "home": home,
            # So an amendment that edits the program changes its requests, as one that edits a prompt does.
            "frozen": sha256_text(hashes),
            "sandbox": entry.get("sandbox", True),
            "limits": USUAL_LIMITS | entry.get("limits", {}),
            "quiet_s": entry.get("quiet_s", _USUAL_QUIET_S),
            "notes": entry.get("notes", _USUAL_NOTES),
        }
        self.templates = [*self._words, *self._lines, *self._env.values(), *self._files.values()]

    def _require_script(self, files: list[str]) -> None:
        """Refuses a script that is not among these files: every session of a registered run would crash."""
        program, *words = self._words
        script = next((word for word in words if word.text not in ("-u", "-B")), None)
        names_one = script and _INTERPRETER.fullmatch(program.text) and _SCRIPT.fullmatch(script.text)
        if script and names_one and posixpath.normpath(script.text) not in files:
            way_out = did_you_mean(script.text, files) if files else "List it under `code`."
            raise InputError(f"{script.text} is not among the files under `code`.", script.name, way_out)

    @property
    def description(self) -> str:
        limits, code = self.fixed["limits"], ", ".join(self.fixed["code"])
        frozen = f"Its code ({code}) is frozen. " if code else ""
        where = "in a sandbox with no network" if self.fixed["sandbox"] else "WITHOUT a sandbox"
        return (
            f"The authors' program `{' '.join(word.text for word in self._words)}` runs {where}, and calls "
            f"the model through luckproof. {frozen}What is installed for it is not in the "
            f"record. A session that crashes, or passes {limits['seconds']:,} s, "
            f"{limits['calls']:,} model calls, {limits['output_kb']:,} KB of output, {limits['home_mb']:,} "
            f"MB in its home, {limits['memory_mb']:,} MB of memory or {limits['processes']:,} processes, is "
            "missing."
        )

    def to_check(self, cells: Iterable[Json]) -> Iterator[Json]:
        """Yields, for each program that these cells run, enough of a session to see if it can start."""
        program = self._words[0]
        for name in dict.fromkeys(map(program, cells)):
            yield {"command": [name], "tools": self._has_tools, "where": program.name, **self.fixed}

    def session(self, variables: Json, tools: Sequence[Json], earlier_home: str) -> Json:
        variables = variables | {OWN_VARIABLE: PLACES | {"tools": [tool["name"] for tool in tools]}}
        return {
            "command": [_word(template, variables) for template in self._words],
            "env": {name: _word(template, variables) for name, template in self._env.items()},
            "input": [template(variables) for template in self._lines],
            "files": {name: f"{template(variables)}\n" for name, template in self._files.items()},
            "tools": list(tools),
            "from": earlier_home,
            **self.fixed,
        }


def _word(template: Template, variables: Json) -> str:
    text: str = template(variables)
    if "\0" in text or len(text.encode(errors="replace")) > _LONGEST_WORD_BYTES:
        cause = f"a program cannot be given a NUL, or over {_LONGEST_WORD_BYTES:,} bytes, in this way."
        raise InputError(cause, template.name, "Put the text in `input`, or in a file of the `home`.")
    return text


def as_typed(session: Json) -> str:
    """A session for people, as it would look in a terminal."""
    lines = [f"$ {shlex.join(session['command'])}", *session["input"]]
    return filled_in("\n".join(lines), {name: name.upper() for name in PLACES})
