"""Load an analysis plan and check it against the study's tables."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from luckproof.analysis.estimator import Estimator
from luckproof.analysis.plan.contrasts import read_contrasts
from luckproof.analysis.plan.formulas import read_models
from luckproof.analysis.plan.plan_figures import default_figures, read_browser, read_figures
from luckproof.analysis.plan.plan_measures import declared_names, read_measures
from luckproof.analysis.plan.plan_reader import Block, Lists, PlanReader, Tables, fitted_to, require_level
from luckproof.analysis.plan.plan_schema import PLAN
from luckproof.analysis.plan.terms import BETS, VALUE, Contrast, Measure, Phrases, Plan, Rule, Validation
from luckproof.analysis.plan.weights import select
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.validation import validated, with_lists
from luckproof.protocol.yaml_text import Document

_OWN_SCENARIO = ("raises", "rate", "effect")
"""The keys with which `power` raises one cell above a common rate, and does not read `assumed`."""
_DEFAULTS: Json = {"effects": [0], "world_spread": 0, "endpoint_spread": 0, "missing": 0}
_DRAFT = PLAN | {"properties": PLAN["properties"] | {"contrasts": {"type": "array"}}}
_WORLD = "one case on which every condition is tried"
_CONDITIONS = ("bounded", "below_zero", "above_zero")
_COMPANIONS = ("among", "without", "removed")
CANNOT_BE_LABELLED = (
    "`{}` cannot be labelled. That takes a measure of one written answer, in a stage that a judge answers "
    "(`by`) in a single call, and no `when` that reads that answer."
)


def read_plan(
    written: Document,
    tables: Tables,
    lists: Lists,
    declared: Json,
    estimator: Estimator,
    is_draft: bool = False,
) -> Plan:
    """The checked plan. `declared` is as in `Design.declared`, and a draft needs no contrast."""
    document = with_lists(fitted_to(written, lists), PLAN)
    data = Block(validated(document, _DRAFT if is_draft else PLAN), document, lists)
    if "subgroups" in declared:
        data.setdefault("subgroups", declared["subgroups"])
    names = dict.fromkeys([*declared_names(declared, tables), *(written.data.get("measures") or ())])
    reader = PlanReader(data, tables, declared, estimator, list(names))
    estimator.check_plan(reader)
    read_measures(reader)
    read_contrasts(reader)
    plan = Plan(
        path=written.name,
        estimator=estimator,
        question=data["question"],
        alpha=data["alpha"],
        margin=data.get("margin"),
        inference=data.get("inference", estimator.inference),
        weigh_endpoints=data.get("weigh_endpoints", "equally"),
        holm_across_endpoints=data["holm_across_endpoints"],
        holm_within_endpoints=data["holm_within_endpoints"],
        subgroups=data.get("subgroups"),
        measures=tuple(reader.measures.values()),
        contrasts=reader.contrasts,
        rules=_read_rules(reader),
        figures=tuple(read_figures(reader) if "figures" in written.data else default_figures(reader)),
        robustness=data["robustness"],
        phrases=_read_phrases(reader),
        answer_each_endpoint=data["answer_each_endpoint"],
        published=_read_published(reader),
        browser=read_browser(reader),
        power=_read_power(reader, data.at("power")) if "power" in data else None,
        no_power=data.get("no_power"),
        assumed={name: _read_assumed(reader, name) for name in data["assumed"]},
        validate=_read_validation(reader, data.at("validate")) if "validate" in data else None,
        models=read_models(reader),
        warnings=tuple(dict.fromkeys(reader.warnings)),
        faults=tuple(reader.faults),
    )
    return estimator.adapt(replace(plan, clusters=declared.get("clusters", plan.clusters)))


def _read_published(reader: PlanReader) -> Json:
    entry: Json = reader.data.get("published", {"source": "", "values": {}})
    # Only up to the colon: a figure may be published for a level that this protocol leaves out.
    heads = {*reader.all_measures, *(c["name"].split(":")[0] for c in reader.data["contrasts"])}
    for name in entry["values"]:
        reader.data.known(name.split(":")[0], heads, "a contrast or a measure", "published", "values", name)
    return entry


def _read_assumed(reader: PlanReader, name: str) -> Json:
    entry = reader.data.at("assumed").at(name)
    entry.known(name, reader.measures, "a measure")
    measure = reader.measures[name]
    levels = dict(measure.levels)
    if "endpoints" in reader.declared:
        levels["endpoint"] = (*reader.declared["endpoints"], *entry.get("other_endpoints", ()))
    for block in (entry, *entry.entries("cells")):
        if not measure.least <= block["mean"] <= measure.most:
            cause = (
                f"{block['mean']:g} is outside the range of `{name}`, [{measure.least:g}, {measure.most:g}]."
            )
            raise block.refuse(cause, "Write 10% as 0.10." if measure.is_rate else "", "mean")
        block.at("where").levels(levels, f"a factor of `{name}`")
    if "applies" in entry and not measure.condition:
        raise entry.refuse(f"`{name}` has no `when`, so all rows apply.", "Remove this.", "applies")
    if "persistence" in entry and not measure.has_rounds:
        raise entry.refuse(f"`{name}` has no rounds.", "Remove this.", "persistence")
    if measure.binary and entry["noise"]:
        raise entry.refuse("a yes or a no has the noise that its rate gives it.", "Remove this.", "noise")
    return dict(entry)


def _read_power(reader: PlanReader, entry: Block) -> Json:
    if not entry.keys() & _OWN_SCENARIO:
        if key := min(entry.keys() & _DEFAULTS, default=None):
            raise entry.refuse("goes only with `raises`.", "Say what you expect under `assumed`.", key)
        if "contrast" in entry:
            entry.choice("contrast", reader.judged, "a contrast with a verdict")
        return dict(entry)
    entry.require("contrast", *_OWN_SCENARIO)
    spec = _DEFAULTS | {key: value for key, value in entry.items() if value is not None}
    usable = [
        name
        for name, c in reader.contrasts.items()
        if c.measure.is_rate and c.measure.unit == "world" and c.is_judged
        if c.is_plain and not (c.slope or c.measure.condition)
    ]
    contrast = reader.contrasts[entry.choice("contrast", usable, "a contrast of rates with a verdict")]
    measure = contrast.measure
    cells = select(measure, entry["raises"], entry.where("raises"), reader.estimator.averaged(measure)).cells
    if abs(sum(contrast.weights.get(cell, 0) for cell in cells) - 1) > 1e-9:
        raise InputError(f"name one of the `plus` entries of `{contrast.name}`.", entry.where("raises"))
    if spec["rate"] + max([spec["effect"], *spec["effects"]]) > 1:
        raise entry.refuse("`rate` and an effect add up to more than 1.", "Lower one.")
    return spec | {"raises": cells}


def _read_phrases(reader: PlanReader) -> Phrases:
    """The report's phrases: the plan's, else the design's, which go by column as plans rename measures."""
    given, offered = reader.data.at("phrases"), reader.declared.get("phrases", {})
    of_measures, of_columns = given.at("measures"), offered.get("columns", {})
    for name, text in of_measures.items():
        of_measures.known(name, reader.all_measures, "a measure", name)
        if VALUE not in text:
            raise InputError(f"say with {VALUE} where its mean goes.", of_measures.where(name))
    _check_levels(reader, given.at("levels"))
    return Phrases(
        world=given.get("world") or offered.get("world", _WORLD),
        measures={
            name: of_measures.get(name) or of_columns.get(measure.column) or _plain(measure)
            for name, measure in reader.measures.items()
        },
        levels={
            (factor, value): text
            for source in (offered, given)
            for factor, texts in source.get("levels", {}).items()
            for value, text in texts.items()
        },
    )


def _plain(measure: Measure) -> str:
    said = f"was true {VALUE} of the time" if measure.binary else f"averaged {VALUE}"
    return f"“{measure.label}” {said}"


def _check_levels(reader: PlanReader, given: Block) -> None:
    known: dict[str, list[str]] = {}
    for measure in reader.measures.values():
        for factor, levels in measure.levels.items():
            known.setdefault(factor, []).extend(levels)
    for factor, texts in given.items():
        given.known(factor, [*known, *reader.world_columns], "a factor or a column of the worlds", factor)
        if factor in known:
            for value in texts:
                require_level(factor, value, known[factor], given.where(factor, value))


def _read_rules(reader: PlanReader) -> tuple[Rule, ...]:
    found: dict[str, Rule] = {}
    judged = {name: c for name, c in reader.contrasts.items() if c.is_judged and not c.between}
    for entry in reader.data.each("rules"):
        name = entry["name"]
        entry.require_new(name, {*reader.contrasts, *found})
        if not entry.keys() & _CONDITIONS:
            raise InputError("give it `bounded`, `below_zero` or `above_zero`.", entry.where())
        conditions = {key: tuple(entry.get(key, ())) for key in _CONDITIONS}
        named = [(key, part) for key, parts in conditions.items() for part in parts]
        for key, part in [*named, *((key, entry[key]) for key in _COMPANIONS if key in entry)]:
            entry.known(part, judged, "a contrast with a verdict on each endpoint", key)
            if key == "bounded" and judged[part].margin is None:
                raise entry.refuse(f"`{part}` has no `margin` to be bounded by.", "Give it one.", key)
            if key in ("below_zero", "above_zero") and judged[part].against:
                way_out = "To ask for its verdict too, name it under another contrast's `beside`."
                raise entry.refuse(f"`{part}` is tested against {judged[part].null}, not zero.", way_out, key)
        pairs = (_harm_and_its_cure(judged, part) for part in conditions["bounded"])
        without, removed = next((pair for pair in pairs if pair[0]), (None, None))
        found[name] = Rule(
            name,
            entry.get("title") or name,
            **conditions,
            on_pooled=entry.get("overall") == "pooled",
            among=entry.get("among"),
            without=entry.get("without", without),
            removed=entry.get("removed", removed),
        )
    return tuple(found.values())


def _harm_and_its_cure(contrasts: Mapping[str, Contrast], name: str) -> tuple[str | None, str | None]:
    """The default `without` and `removed` of a rule: `harm` and `harm_removed:REMEDY`, or the like.

    Their difference must be the harm that is left. Failing that, `harm` goes with `harm:REMEDY`.
    """
    left = contrasts[name]
    if "harm" not in name:
        return None, None
    alike = [
        c for c in contrasts.values() if c.measure is left.measure and len(c.parts) == 1 and not c.across
    ]
    for without, removed in itertools.permutations(alike if left in alike else (), 2):
        cells = {*without.weights, *removed.weights, *left.weights}
        rest = (without.weights.get(c, 0) - removed.weights.get(c, 0) - left.weights.get(c, 0) for c in cells)
        if "harm_removed" in removed.name and all(abs(weight) < 1e-9 for weight in rest):
            return without.name, removed.name
    plain, colon, _ = name.partition(":")
    return plain if colon and plain in contrasts else None, None


def _read_validation(reader: PlanReader, entry: Block) -> Validation:
    measure = entry.choice("measure", reader.measures, "a measure")
    if measure not in reader.declared.get("can_be_labelled", ()):
        raise InputError(CANNOT_BE_LABELLED.format(measure), entry.where("measure"))
    if reader.data.get("inference") in BETS:
        cause = "corrected values have no range, so no bet can be made."
        raise reader.data.refuse(cause, "Remove this.", "inference")
    labellers = tuple(" ".join(name.split()) for name in entry.get("labellers", ()))
    return Validation(measure, entry["per_cell"], labellers)
