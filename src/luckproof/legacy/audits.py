"""What a half-done audit of releases 1 to 3 needs in order to go on."""

import json
from collections.abc import Mapping
from pathlib import Path

from luckproof.protocol.calls import Json

OWN_FILES = ("writer.json", "writer-?.json", "reader.json")
"""Each holds the hash of a function's own file."""
RELEASE_1_STUDY = "luck"
RELEASE_1_NOTE = "Release 1 began this audit. It asks only about bad luck, and so cannot pass."
NOT_ASKED = "release 1 began this audit, and did not ask whether it learns at all. Run the command again."
_INSTRUCTION = "protocol/prompts/luck/instructions/your-instruction."


def options_of_release_1(keys: Json, files: Mapping[str, str]) -> Json:
    """As later releases store them. Release 1 had them only in the `keys` of its protocol."""
    return {
        "--model and its settings": keys["endpoints"],
        "--worlds": keys["worlds"]["count"],
        "--seed": str(keys["seed"]),
        "--writer": list(keys["writers"].values()),
        "--margin": 0.1,
        "--instruction": [[text.strip()] for path, text in files.items() if path.startswith(_INSTRUCTION)],
    }


def has_kept_hash(folder: Path, name: str, source_sha256: str | None) -> bool | None:
    """Whether the function of that name still has the hash that the audit kept. None if it kept none."""
    try:
        kept = json.loads((folder / f"{name.removeprefix('your-')}.json").read_bytes())
    except (OSError, ValueError):
        return None
    return bool(kept == {"source_sha256": source_sha256, "earlier_entries": 0})
