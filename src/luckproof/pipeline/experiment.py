"""An experiment is a protocol ready to play: with its design, its plan, a seed and method versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from luckproof.analysis.estimator_versions import ESTIMATOR
from luckproof.analysis.plan.loading import read_plan
from luckproof.analysis.plan.terms import Plan
from luckproof.designs.design import FACTORIAL
from luckproof.designs.echo.echo_design import ECHO
from luckproof.designs.excerpts import freeze_excerpts
from luckproof.designs.study import Design, Stage, Study, tables_of
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.errors import InputError, RecordError
from luckproof.legacy.luck.accumulation.design import ACCUMULATION
from luckproof.legacy.luck.design import LUCK
from luckproof.legacy.luck.prompts import SHIPPED_TEMPLATES
from luckproof.legacy.luck.real_change.design import REAL_CHANGE
from luckproof.legacy.luck.writer_reader import WRITER_READER
from luckproof.protocol.calls import Column, Request
from luckproof.protocol.materials import Materials, sha256_text
from luckproof.protocol.method_versions import Versions
from luckproof.protocol.protocols import Endpoint, Protocol, load_protocol, protocol_document, refuse_retired
from luckproof.protocol.secrets import refuse_secrets
from luckproof.protocol.shipped import echo_templates, edited_templates
from luckproof.protocol.validation import did_you_mean
from luckproof.protocol.yaml_text import Document, parse_yaml
from luckproof.records.registration.manifest import Manifest, is_frozen

CONFIRMATORY, PILOT, REHEARSAL, EXPLORATORY = "confirmatory", "pilot", "rehearsal", "exploratory"
STUDIES = {
    "factorial": FACTORIAL,
    "echo": ECHO,
    "luck": LUCK,
    "accumulation": ACCUMULATION,
    "real-change": REAL_CHANGE,
    "writer-reader": WRITER_READER,
}
STUDY_KEYS = {name: study.keys for name, study in STUDIES.items()}
_NO_QUESTION = "None yet: the protocol has no plan."


@dataclass(frozen=True)
class Experiment:
    protocol: Protocol
    """The protocol as the mode has it: a pilot's panel takes fewer worlds, and a rehearsal's is simulated."""
    design: Design
    plan: Plan
    materials: Materials
    methods: Versions
    seed: str

    @property
    def materials_hash(self) -> str:
        files = sorted(self.materials.used.items())
        return sha256_text("".join(f"{sha256_text(text)}  {path}\n" for path, text in files))[:12]

    @property
    def tables(self) -> dict[str, Sequence[Column]]:
        return tables_of(self.design)

    @property
    def closed(self) -> dict[str, int]:
        """The worlds that each endpoint keeps, for those that were cut short when the run was closed."""
        return {e.id: e.closed_at for e in self.protocol.endpoints if e.closed_at is not None}

    @property
    def has_plan(self) -> bool:
        return "plan" in self.protocol.keys

    @property
    def hosted(self) -> list[Endpoint]:
        return [endpoint for endpoint in self.protocol.endpoints if endpoint.kind == "hosted"]

    @property
    def answering_for_others(self) -> list[str]:
        """The ids of its stages' judges and guests."""
        return [id_ for stage in self.design.stages for id_ in stage.answers_for_others]

    def require_plan(self) -> None:
        if not self.has_plan:
            raise InputError(
                "it has no `plan`, which only a pilot and `preview` can do without.",
                self.protocol.document.name,
                "Add one, such as `plan: {question: TEXT, contrasts: [{name: NAME, tier: confirmatory, "
                "plus: {FACTOR: LEVEL}, minus: {FACTOR: LEVEL}}]}`.",
            )

    def describe(self) -> dict[str, str]:
        """The design in words. Where shipped templates were edited, our stock account is left out."""
        text = self.design.describe()
        shipped = echo_templates() if self.protocol.study == "echo" else SHIPPED_TEMPLATES
        if self.protocol.study != "factorial" and (edited := edited_templates(self.materials.used, shipped)):
            text.pop("Design", None)
            text["Templates"] = (
                f"These templates differ from the ones that luckproof ships: {', '.join(edited)}. So nothing "
                "here vouches for what the prompts say: read the registration's examples."
            )
        if self.protocol.description:
            return {"The authors' description": self.protocol.description, **text}
        return text

    def planned_calls(self, endpoint: Endpoint) -> int:
        worlds = self.design.worlds_of(endpoint)
        return sum(stage.calls(endpoint, worlds) for stage in self.design.stages)

    def stages_of(self, endpoint: Endpoint) -> list[Stage]:
        """The stages that call this endpoint, each with only what it asks of it."""
        stages, worlds = self.design.stages, self.design.worlds_of(endpoint)
        return [s.asked_of(endpoint) for s in stages if any(s.calls(endpoint, [world]) for world in worlds)]

    def stage(self, name: str) -> Stage:
        for stage in self.design.stages:
            if stage.name == name:
                return stage
        raise InputError(
            f"No stage `{name}`.", way_out=did_you_mean(name, (s.name for s in self.design.stages))
        )


def build_experiment(
    materials: Materials, name: str, mode: str, seed: str | None = None, methods: Versions | None = None
) -> Experiment:
    """Loads an experiment. `seed` replaces the protocol's own, and `methods` the newest versions."""
    protocol = load_protocol(materials, name, STUDY_KEYS)
    study = STUDIES[protocol.study]
    methods = _known_versions(study, methods)
    # Each mode has its own worlds, so no trial run shows anyone the registered ones.
    seed = seed or f"{protocol.seed}/{mode}"
    experiment = _assembled(protocol, materials, methods, seed)
    _check_stage_params(protocol, experiment.design)
    if mode == PILOT:
        most, worlds_of = protocol.pilot_worlds, experiment.design.worlds_of
        panel = tuple(replace(e, worlds=min(most, len(worlds_of(e)))) for e in protocol.endpoints)
        return _assembled(replace(protocol, endpoints=panel, is_piloted=True), materials, methods, seed)
    if mode == REHEARSAL:
        return with_panel(experiment, _simulated_panel(experiment))
    return experiment


def with_panel(experiment: Experiment, endpoints: Sequence[Endpoint]) -> Experiment:
    """The same files, seed and methods on another panel."""
    protocol = replace(experiment.protocol, endpoints=tuple(endpoints))
    return _assembled(protocol, experiment.materials, experiment.methods, experiment.seed)


def closed_at(experiment: Experiment, counts: Mapping[str, int]) -> Experiment:
    """The experiment with these endpoints cut short at so many worlds. Any other has all its own."""
    if counts == experiment.closed:
        return experiment
    return with_panel(
        experiment, [replace(e, closed_at=counts.get(e.id)) for e in experiment.protocol.endpoints]
    )


def with_judge(experiment: Experiment, stage: str, judge: Endpoint) -> Experiment:
    """The experiment with another judge in that stage. One that is new to the panel only judges."""
    protocol = experiment.protocol
    stages = [one | {"by": judge.id} if one["name"] == stage else one for one in protocol.keys["stages"]]
    panel = list(protocol.endpoints)
    if all(endpoint.id != judge.id for endpoint in panel):
        panel.append(replace(judge, worlds=None, only_judges=True, closed_at=None))
    protocol = replace(protocol, keys=protocol.keys | {"stages": stages})
    return with_panel(replace(experiment, protocol=protocol), panel)


def with_estimator(experiment: Experiment, version: int) -> Experiment:
    methods = {**experiment.methods, ESTIMATOR.name: version}
    return _assembled(experiment.protocol, experiment.materials, methods, experiment.seed)


def working_experiment(
    root: Path,
    name: str,
    mode: str = CONFIRMATORY,
    seed: str | None = None,
    methods: Versions | None = None,
    given: Mapping[str, str] | None = None,
    alike: Mapping[str, str] | None = None,
) -> Experiment:
    """The experiment in the files as the user has them now. `given` and `alike` are as for `Materials`."""
    if not (root / "protocol").is_dir():
        way_out = "Go to a study folder, or make one: `luckproof init DIR`."
        raise InputError(f"{root} has no protocol/ folder.", way_out=way_out)
    materials = Materials(root, given, alike)
    try:
        document = protocol_document(materials, name)
        if not any(map(is_frozen, (root / "records" / name).glob("*"))):
            refuse_retired(document)  # Before an error about the files that it would need.
        experiment = build_experiment(materials, name, mode, seed, methods)
        if materials.tables:  # Only now is it known what the study uses of them.
            freeze_excerpts(experiment.design, experiment.plan.world_columns, materials)
            experiment = build_experiment(materials, name, mode, seed, methods)
        return experiment
    finally:  # Even after an error, whose message might quote the key.
        for path, text in materials.used.items():
            refuse_secrets(text, path, is_code=path in materials.code)


def frozen_protocol(manifest: Manifest) -> Protocol:
    return load_protocol(Materials(None, manifest.files), manifest.fields["protocol"], STUDY_KEYS)


def frozen_experiment(manifest: Manifest, seed: str | None = None) -> Experiment:
    fields = manifest.fields
    materials = Materials(None, manifest.files)
    experiment = build_experiment(materials, fields["protocol"], fields["mode"], seed, fields["methods"])
    return closed_at(experiment, fields.get("closed_at", {})) if "previous" in fields else experiment


def as_sent(endpoint: Endpoint, stage: Stage) -> list[Endpoint]:
    """The endpoint once for each set of parameters that this stage sends it."""
    laid_over = (endpoint.params_in(stage.name, Request((), params=params)) for params in stage.params())
    return [replace(endpoint, params=params, stage_params={}) for params in laid_over]


def _assembled(protocol: Protocol, materials: Materials, methods: Versions, seed: str) -> Experiment:
    design = STUDIES[protocol.study].design(protocol, materials, seed, methods)
    if is_draft := "plan" not in protocol.keys:
        written = Document(protocol.document.name, {"question": _NO_QUESTION, "contrasts": []}, {})
    elif isinstance(path := protocol.keys["plan"], str):
        written = parse_yaml(materials.text(path, protocol.document.where("plan")), path)
    else:
        written = protocol.document.part("plan")
    declared = {"endpoints": [endpoint.id for endpoint in protocol.subjects], **design.declared}
    plan = read_plan(written, tables_of(design), design.levels, declared, ESTIMATOR.at(methods), is_draft)
    return Experiment(protocol, design, plan, materials, methods, seed)


def _known_versions(study: Study, wanted: Versions | None) -> Versions:
    methods = {method.name: method for method in (*study.methods, READER, ESTIMATOR)}
    if wanted is None:
        return {name: method.newest for name, method in methods.items()}
    for name in {*methods, *wanted}:
        if name not in methods or wanted.get(name) not in methods[name].implementations:
            raise RecordError(
                f"This record needs version {wanted.get(name)} of the {name}.", way_out="Upgrade luckproof."
            )
    return wanted


def _check_stage_params(protocol: Protocol, design: Design) -> None:
    stages = [stage.name for stage in design.stages]
    for endpoint in protocol.endpoints:
        if unknown := min(endpoint.stage_params.keys() - stages, default=None):
            where = protocol.where(endpoint, "stage_params", unknown)
            raise InputError("unknown stage.", where, did_you_mean(unknown, stages))


def _simulated_panel(experiment: Experiment) -> list[Endpoint]:
    panel, stand_in = list(experiment.protocol.endpoints), STUDIES[experiment.protocol.study].stand_in
    real = [(position, endpoint) for position, endpoint in enumerate(panel) if endpoint.kind != "simulated"]
    for number, (position, endpoint) in enumerate(real):
        model, params = stand_in(number, experiment.plan.assumed)
        panel[position] = Endpoint(
            endpoint.id, model, params=params, worlds=endpoint.worlds, only_judges=endpoint.only_judges
        )
    return panel
