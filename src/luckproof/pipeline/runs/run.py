"""A run is a folder with its manifests. It plays the experiment in its own frozen copy of the files."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

from luckproof.endpoints.local.model_files import model_folder, weights_hash
from luckproof.endpoints.seen import Seen
from luckproof.errors import RecordError
from luckproof.pipeline.comments import Comments
from luckproof.pipeline.experiment import PILOT, Experiment, frozen_experiment, frozen_protocol
from luckproof.protocol.calls import Json
from luckproof.protocol.files import sha256_file
from luckproof.protocol.materials import sha256_text
from luckproof.protocol.protocols import Timestamping
from luckproof.records.registration.gate import beacon_seed
from luckproof.records.registration.manifest import Manifest, changed_files, read_manifests
from luckproof.records.registration.seal import is_sealed
from luckproof.records.run_journals import journal_paths

_PACKAGES = ("luckproof", "litellm", "snakemake", "statsmodels", "torch", "transformers")


def method_fields(root: Path, experiment: Experiment, registered: Json | None = None) -> Json:
    """What every manifest says about how replies are made and read.

    `registered` holds earlier hashes of weights, whose form an amendment keeps.
    """
    local = [endpoint for endpoint in experiment.protocol.endpoints if endpoint.kind == "local"]
    return {
        "protocol": experiment.protocol.name,
        "methods": dict(experiment.methods),
        "weights": {e.id: weights_hash(model_folder(e, root), (registered or {}).get(e.id)) for e in local},
        "software": _software(),
        **({"sources": sources} if (sources := experiment.materials.sources) else {}),
    }


def _software() -> Json:
    """The packages' versions and our source's hash, for information: replay goes by the method versions."""
    package = Path(__file__).parents[2]
    versions = {"source": sha256_text("".join(map(sha256_file, sorted(package.rglob("*.py")))))}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@dataclass(frozen=True)
class Run:
    """A frozen run. Its manifests are the registration's, and then one for each amendment."""

    folder: Path
    manifests: list[Manifest]

    @property
    def mode(self) -> str:
        return self.manifests[0].fields["mode"]

    @property
    def name(self) -> str:
        """The name of the run's protocol."""
        return self.manifests[0].fields["protocol"]

    @property
    def is_sealed(self) -> bool:
        return is_sealed(self.folder, self.manifests)

    @property
    def withdrawn(self) -> list[str]:
        return list(self.manifests[-1].fields.get("withdrawn", []))

    @property
    def given_up(self) -> list[str]:
        """The calls that amendments have closed without a reply, each as `str(key)`."""
        return list(self.manifests[-1].fields.get("given_up", []))

    @property
    def replaced_judges(self) -> dict[str, list[str]]:
        """The judges from which another has taken over since the first reply, by stage."""
        return dict(self.manifests[-1].fields.get("replaced_judges", {}))

    @cached_property
    def policy(self) -> Timestamping:
        return frozen_protocol(self.manifests[0]).timestamp

    @cached_property
    def seed(self) -> str | None:
        """The beacon's seed, where one is registered. Until it is known, no world can be made."""
        return beacon_seed(self.folder, self.manifests, self.policy)

    @cached_property
    def experiment(self) -> Experiment:
        """The experiment as last amended."""
        return frozen_experiment(self.manifests[-1], self.seed)

    @cached_property
    def comments(self) -> Comments:
        """The comments in its frozen files, cached: every job asks, and building an experiment is slow."""
        return Comments(frozen_experiment(self.manifests[-1]))

    def edition(self, number: int) -> Experiment:
        """The study under one manifest. Before any call it has no beacon's seed, which may be unknown."""
        return frozen_experiment(self.manifests[number], self.seed if journal_paths(self.folder) else None)


def open_run(folder: Path) -> Run:
    return Run(folder, read_manifests(folder))


def run_folder(root: Path, experiment: Experiment, mode: str) -> Path:
    """Where the run is, or will be made."""
    records = root / "records" / experiment.protocol.name
    if mode != PILOT:
        return records / mode
    name = f"{PILOT}-{experiment.materials_hash}"
    if not (pilots := pilots_of(root, experiment)):
        return records / name
    # A pilot tries the code and the servers as they are now, and an earlier one's replies cannot show that.
    last = pilots[-1]
    is_finished = (last / "seals").exists() and (last / "report.html").exists()
    if is_finished or Seen(last).changed():
        if not last.name.startswith(name):
            return records / name
        return records / f"{name}{int(last.name.removeprefix(name) or 1) + 1:04d}"
    return last


def link_latest_pilot(folder: Path) -> None:
    """Makes records/NAME/pilot lead to this one. Anything else that has the name stays."""
    link = folder.with_name(PILOT)
    with suppress(OSError):
        if is_link_to_pilot(link):
            link.unlink()
        link.symlink_to(folder.name, target_is_directory=True)


def is_link_to_pilot(path: Path) -> bool:
    return path.name == PILOT and path.is_symlink() and str(path.readlink()).startswith(f"{PILOT}-")


def pilots_of(root: Path, experiment: Experiment) -> list[Path]:
    """The pilots of these very files, oldest first. From the second on, a number follows the files' hash."""
    name = f"{PILOT}-{experiment.materials_hash}"
    found = sorted((root / "records" / experiment.protocol.name).glob(f"{PILOT}-*"))
    named = [folder for folder in found if re.fullmatch(rf"{name}([0-9]{{4}})?", folder.name)]
    if named or not experiment.materials.sources:
        return named
    return [folder for folder in found if _froze_these_tables_whole(root, folder)]


def _froze_these_tables_whole(root: Path, pilot: Path) -> bool:
    """Whether generator 1 froze these very files for the pilot. It froze tables whole, under another hash."""
    with suppress(RecordError):
        last = read_manifests(pilot)[-1]
        return last.fields["methods"].get("generator") == 1 and not changed_files(last, root)
    return False
