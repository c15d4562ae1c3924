"""What a session can see: the system and its program's installation, read-only, and its own home."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from luckproof.errors import InputError

HOME = "/session"
USERS_HOME = "/user"
"""Another name for the user's own home, in which a sandbox sees at most an installation."""
PORT = 8750
"""The gateway's port. Each sandbox has a loopback of its own, so all can have the same."""
PYTHON = os.path.realpath(sys.executable)
_SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]
_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "ssl/certs", "os-release", "fonts")),
]
_INSTALLED_PARTS = ("bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")
"""What a sandbox sees of an installation. Never the whole prefix, which may be a project or ~/.local."""
_SIGNS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "bin/node")
_SCRATCH_BYTES = 256 * 2**20
_MOST_LINKS = 40


def find_program(name: str) -> str | None:
    """Finds a program on the PATH, with our own Python in place of shims, which need the user's home."""
    our_bin = str(Path(sys.executable).parent)
    folders = [our_bin if Path(folder).name == "shims" else folder for folder in os.get_exec_path()]
    found = shutil.which(os.path.expanduser(name), path=os.pathsep.join([*folders, our_bin]))  # noqa: PTH111
    return found and os.path.abspath(found)  # noqa: PTH100  A virtual environment's link must stay one.


def search_path(programs: Sequence[str]) -> str:
    folders = (str(Path(program).parent) for program in programs)
    return os.pathsep.join(dict.fromkeys([*folders, *_SYSTEM_PATH]))


def with_interpreter(program: str, first_line: str | None = None) -> list[str]:
    """The program, and the one that its `#!` line names."""
    if first_line is None:
        with Path(program).open("rb") as file:
            first_line = file.readline(512).decode(errors="replace")
    words = first_line[2:].split() if first_line.startswith("#!") else []
    names = (word for word in words if Path(word).name != "env" and not word.startswith("-"))
    name = next(names, None)
    return [program, *filter(None, [name and find_program(name)])]


def require_sandbox(where: str) -> None:
    if cause := _why_no_sandbox():
        raise InputError(
            f"a command runs in a sandbox, and {cause}.",
            where,
            "Install bubblewrap on Linux (`apt install bubblewrap`), and allow it user namespaces. Only for "
            "a command that makes its own sandbox, set `sandbox: false`.",
        )


@cache
def _why_no_sandbox() -> str:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    words = [*walls((), Path.cwd(), ()), "--", PYTHON, "-I", "-S", "-c", ""]
    tried = subprocess.run(words, capture_output=True, text=True, env={})
    return f"bubblewrap cannot make one here ({tried.stderr.strip()})" if tried.returncode else ""


@cache
def walls(programs: tuple[str, ...], study_folder: Path, also_installed: tuple[str, ...]) -> list[str]:
    """The bubblewrap command that makes a sandbox, all but its home."""
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
    words += ["--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "localhost"]
    words += ["--uid", "1000", "--gid", "1000", "--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):
        words += ["--size", str(_SCRATCH_BYTES), "--tmpfs", scratch]
    for path in _SYSTEM:
        words += ["--ro-bind-try", path, path]
    for private in (Path.home(), study_folder.resolve()):
        if _is_in_the_system(private):  # As /usr/src/app is, in many containers.
            words += ["--tmpfs", str(private)]
    shown: list[Path] = []
    installed = (part for program in (PYTHON, *programs) for part in _installation(Path(program)))
    for part in sorted({*installed, *(Path(folder).expanduser().absolute() for folder in also_installed)}):
        is_hidden = not _is_in_the_system(part) or part.is_relative_to(study_folder.resolve())
        if part.exists() and is_hidden and not any(map(part.is_relative_to, shown)):
            shown.append(part)
            # A program finds its installation by following its own link.
            is_link = part.is_symlink() and part.is_file()
            words += ["--symlink", str(part.readlink())] if is_link else ["--ro-bind", str(part)]
            words.append(str(part))
    return [*words, "--symlink", str(Path.home()), USERS_HOME]


def without_users_name(data: bytes) -> bytes:
    """The data with the user's home folder renamed. Programs put paths into prompts, which are published."""
    home = os.fsencode(os.environ.get("HOME", "").rstrip("/"))
    is_a_persons = home.count(b"/") > 1  # /root names nobody.
    return data.replace(home + b"/", f"{USERS_HOME}/".encode()) if is_a_persons else data


def _is_in_the_system(path: Path) -> bool:
    return any(map(path.is_relative_to, _SYSTEM))


def _installation(program: Path) -> Iterator[Path]:
    """The files that a program needs: along its links, each environment that it lies in."""
    for _ in range(_MOST_LINKS):
        prefix = program.parent.parent
        if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
            yield packages[-1]
        elif any(next(prefix.glob(sign), None) for sign in _SIGNS_OF_AN_INSTALLATION):
            yield from (prefix / part for part in _INSTALLED_PARTS)
            yield from _borrowed(prefix)
        else:
            yield program
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent / program.readlink()))


def _borrowed(prefix: Path) -> Iterator[Path]:
    """The Python and the packages that an environment takes from elsewhere, but no project's source."""
    for file in (*prefix.glob("pyvenv.cfg"), *prefix.glob("lib/python3*/site-packages/*.pth")):
        for line in file.read_text(errors="replace").splitlines():
            if line.startswith("home = "):
                yield from (Path(line[7:]).parent / part for part in _INSTALLED_PARTS)
            elif line.startswith("/") and line.endswith("/site-packages"):
                yield Path(line)


def with_home(walls: Sequence[str], home: Path, accounts: Path, variables: Mapping[str, str]) -> list[str]:
    """Adds a home and its variables to the sandbox's command. `write_accounts` has filled `accounts`."""
    words = [*walls, "--bind", str(home), HOME, "--chdir", HOME]
    # Not as bubblewrap's own variables: LD_PRELOAD, for one, would act before the sandbox is made.
    words += [word for name, value in variables.items() for word in ("--setenv", name, value)]
    for name in ("passwd", "hosts"):
        words += ["--ro-bind", str(accounts / name), f"/etc/{name}"]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--"]


def write_accounts(folder: Path) -> None:
    """Writes a sandbox's passwd and hosts. Programs need them, and the machine's own name other people."""
    (folder / "passwd").write_text(f"agent:x:1000:1000::{HOME}:/bin/sh\n")
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
