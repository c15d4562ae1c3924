"""Start a protocol from someone's record: the same design and plan, under one's own name."""

import tempfile
from pathlib import Path

from luckproof.designs.echo.code_repair import PROBLEMS
from luckproof.errors import InputError
from luckproof.pipeline.checks.panel import outside_reach
from luckproof.pipeline.comments import Comments
from luckproof.pipeline.experiment import Experiment, frozen_protocol
from luckproof.pipeline.verifying.record import Verified, verified
from luckproof.protocol.calls import Json
from luckproof.protocol.files import write_atomically
from luckproof.protocol.materials import BUILT
from luckproof.protocol.protocols import POOLED, protocol_path
from luckproof.protocol.text import read_text
from luckproof.protocol.yaml_text import as_yaml, parse_yaml
from luckproof.records.registration.manifest import registration_number
from luckproof.report.findings import Findings
from luckproof.tasks.planning.scaffold import OwnPanel, copied_files, write_new

# Left in, they would send the new authors' keys to a server of someone else's choice.
_ACCESS_KEYS = ("api_base", "api_base_env", "api_key_env")


def start_replication(
    root: Path, name: str, path: Path, panel: OwnPanel | None = None
) -> tuple[list[str], list[str]]:
    """Copies a record's protocol. Returns the files written, and what their new owner should know."""
    target = protocol_path(name)
    if not (root / "protocol").is_dir():
        way_out = "Go to a study folder, or make one: `luckproof init DIR`."
        raise InputError("There is no protocol/ folder here.", way_out=way_out)
    with verified(path) as record, tempfile.TemporaryDirectory(prefix="luckproof-") as home:
        original = record.run.edition(registration_number(record.run.manifests))
        for file, text in original.materials.used.items():
            write_atomically(Path(home) / file, text, durable=False)
        files = copied_files(Path(home), original, name)
    protocol = parse_yaml(files[target], target).data
    for key in ("title", "authors", "follows", "replicates"):
        protocol.pop(key, None)
    if "factors" in protocol:  # As the original's prompts showed them.
        protocol["factors"] = {
            factor: levels if "$endpoint" in levels else list(original.design.levels[factor])
            for factor, levels in original.protocol.keys["factors"].items()
        }
    notes = _without_access(protocol)
    builds_by_running = original.protocol.keys.get("environment") == "code"
    if builds_by_running and "items" not in protocol:
        notes.append(_use_frozen_items(original, name, protocol, files))
    if original.materials.code:
        notes.append(_put_code_apart(original, name, protocol, files))
    notes += _add_unnamed_files(root, original, files)
    if record.findings and "plan" in protocol:
        _show_as_comparison(record.findings, protocol, files)
    cited = _citation(record)
    if reaches := outside_reach(original):
        notes.append(
            f"Only a preview and a rehearsal will run for now, since {reaches[0]}. Read the protocol, and if "
            "you trust it, set `replicates.trusted` to true."
        )
    if reaches or builds_by_running:
        cited["trusted"] = False
    changed_keys = {"title": f"A replication of “{cited['title']}”", "authors": [], "replicates": cited}
    files[target] = as_yaml(changed_keys | protocol, compact=True)
    if panel:
        files[target] = panel.put_into(files[target], target)
    write_new(root, files)
    if not (original.protocol.timestamp.beacon_after or "items" in protocol):
        notes.append("It has the original's seed, and so its worlds. Change `seed` for fresh ones.")
    if len(record.run.manifests) > registration_number(record.run.manifests) + 1:
        notes.append("It is the study as registered, without the amendments that were made after replies.")
    return sorted(files), notes


def _use_frozen_items(original: Experiment, name: str, protocol: Json, files: dict[str, str]) -> str:
    """Gives the copy the original's built items, since building them runs the problems. Returns a note.

    The problems are put where no other study reads them.
    """
    used = original.materials.used
    protocol["items"] = f"worlds/echo/{name}-items.jsonl"
    files[protocol["items"]] = next(text for file, text in used.items() if file.startswith(f"{BUILT}/code-"))
    if "ingredients" not in protocol:
        protocol["ingredients"] = f"worlds/echo/{name}.yaml"
        files[protocol["ingredients"]] = used[PROBLEMS]
    return f"It uses the original's frozen items, and runs none of the code in {protocol['ingredients']}."


def _put_code_apart(original: Experiment, name: str, protocol: Json, files: dict[str, str]) -> str:
    """Puts the original's code in its own folder, where it can shadow no module. Returns a note."""
    folder = protocol["code_in"] = f"protocol/code/{name}"
    for file in original.materials.code:
        inside = file.removeprefix(f"{original.protocol.keys['code_in']}/")
        files[f"{folder}/{inside}"] = original.materials.used[file]
    return f"The original's code is in {folder}/."


def _add_unnamed_files(root: Path, original: Experiment, files: dict[str, str]) -> list[str]:
    """Adds the files that a study reads by default, at their old paths. Notes where the user's differ."""
    notes, copied = [], {*files.values(), original.materials.used[protocol_path(original.protocol.name)]}
    for file, text in original.materials.used.items():
        if text in copied or file in original.materials.code or file.startswith(f"{BUILT}/"):
            continue
        if not (root / file).exists():
            files[file] = text
        elif not Comments(original).says_the_same(file, text, read_text(root / file, file)):
            notes.append(f"Your {file} differs from the original's, and the copy will read yours.")
    return notes


def _without_access(protocol: Json) -> list[str]:
    notes = [
        f"`{key}` of {endpoint['id']} was left out. Set your own."
        for endpoint in protocol["endpoints"]
        for key in _ACCESS_KEYS
        if endpoint.pop(key, None)
    ]
    if isinstance((protocol.get("timestamp") or {}).get("deposit"), str):
        protocol["timestamp"]["deposit"] = True
        notes.append("`timestamp.deposit` named a server of its own, and now means Zenodo.")
    return notes


def _citation(record: Verified) -> Json:
    protocol = frozen_protocol(record.run.manifests[-1])
    cited: Json = {"manifest": record.strength.manifest, "title": protocol.title, "authors": protocol.authors}
    return cited | ({"doi": record.strength.deposit.doi} if record.strength.deposit.doi else {})


def _show_as_comparison(found: Findings, protocol: Json, files: dict[str, str]) -> None:
    """Sets the plan's `published` figures to the original's own pooled results."""
    shown = {*found.plan.contrasts, *(m.cell_name(cell) for m in found.plan.measures for cell in m.cells)}
    values = {
        row["contrast"]: {key: row[key] for key in ("estimate", "low", "high") if row[key] is not None}
        for row in found.results.estimates
        if row["endpoint"] == POOLED and row["estimate"] is not None
        if row["contrast"] in shown or found.parent_of(row["contrast"])
    }
    kind = "SIMULATED agents in the" if found.facts.pool[0].simulated else "the"
    source = f"{kind} original record, “{found.facts.title}” (manifest {found.facts.manifest_hash[:12]})"
    published = {"published": {"source": source, "values": values}}
    if isinstance(plan := protocol["plan"], str):
        files[plan] = as_yaml(parse_yaml(files[plan], plan).data | published, compact=True)
    else:
        protocol["plan"] = plan | published
