"""The study folder that comes with luckproof."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from luckproof.protocol.materials import sha256_text
from luckproof.protocol.text import read_text
from luckproof.protocol.yaml_text import parse_yaml


def shipped_folder() -> Path:
    """The path of the shipped study folder: the wheel's copy, or in an editable install the checkout."""
    package = Path(__file__).parents[1]
    return package / "study_folder" if (package / "study_folder").is_dir() else package.parents[1]


def shipped_protocols() -> dict[str, str]:
    """Each shipped protocol's title, by name. Declared designs come first: only they can change freely."""
    files = sorted((shipped_folder() / "protocol").glob("*.yaml"))
    declared, built_in = {}, {}
    for file in files:
        keys = parse_yaml(read_text(file, file.name), file.name).data
        if keys.get("study", "factorial") == "factorial":
            declared[file.stem] = keys["title"]
        else:
            built_in[file.stem] = f"{keys['title']} (built in)"
    return declared | built_in


def template_digest(text: str) -> str:
    return sha256_text(text.strip())[:16]


def echo_templates() -> dict[str, set[str]]:
    """The digests of the echo study's templates, by name."""
    digests: dict[str, set[str]] = {}
    for file in (shipped_folder() / "protocol/prompts/echo").rglob("*.j2"):
        digests.setdefault(file.stem, set()).add(template_digest(read_text(file, file.name)))
    return digests


def edited_templates(files: Mapping[str, str], shipped: Mapping[str, set[str]]) -> list[str]:
    """The prompt files that are named like a shipped one, in whatever folder, and hold another text."""
    return [
        name
        for name, text in sorted(files.items())
        if (path := PurePosixPath(name)).suffix in (".j2", ".md", ".txt")
        and path.stem in shipped
        and template_digest(text) not in shipped[path.stem]
    ]
