"""Read a plan's contrasts, refusing any name that points nowhere."""

from collections.abc import Mapping
from dataclasses import replace

from luckproof.analysis.plan.plan_reader import Block, PlanReader, require_level
from luckproof.analysis.plan.terms import ABOVE, BETS, EQUIVALENCE, Across, Contrast, Measure, Relation
from luckproof.analysis.plan.weights import Selection, parts_by_level, parts_of, read_selections, sides_of
from luckproof.errors import InputError, Place
from luckproof.protocol.assumed import level


def read_contrasts(reader: PlanReader) -> None:
    found, entries, cell_names = reader.contrasts, {}, reader.cell_names
    for entry in reader.data.each("contrasts"):
        measure = entry.get("measure", reader.all_measures[0])
        entry.known(measure, reader.all_measures, "a measure", "measure")
        if measure in reader.measures:
            entry.require_new(entry["name"], {*found, *cell_names})
            contrast = _related(_contrast(reader, entry, reader.measures[measure]), entry, found)
            found[contrast.name], entries[contrast.name] = contrast, entry
    if reader.data["contrasts"] and not found:
        raise reader.data.refuse("none applies to this protocol.", "Add one.", "contrasts")
    for name, contrast in found.items():
        for other in contrast.besides:
            entries[name].known(other, reader.judged, "a contrast with a verdict", "beside")
        for taken in found.keys() & set(map(contrast.holds_name, contrast.holds_in_each)):
            entries[taken].require_new(taken, found)


def _contrast(reader: PlanReader, entry: Block, measure: Measure) -> Contrast:
    averaged = reader.estimator.averaged(measure)
    selections = read_selections(entry, measure, averaged)
    contrast = Contrast(
        name=entry["name"],
        title=entry.get("title") or entry["name"],
        tier=entry["tier"],
        measure=measure,
        parts=parts_of(measure, selections, entry),
        margin=entry.get("margin") or reader.data.get("margin"),
        test=entry.get("test", ABOVE),
        across=_across(reader, entry, measure, selections[0]),
        between=_between(reader, entry.at("between")),
        against=entry.get("against", 0),
        by=tuple(entry["by"]),
        holds_in_each=tuple(entry.get("holds_in_each", ())),
        besides=tuple(entry.get("beside", ())),
        says=entry["says"],
        where=entry.where(),
        **{key: entry[key] for key in ("slope", "hypothesis", "family", "limit", "fails") if key in entry},
    )
    _check_tier(contrast, entry)
    if contrast.is_judged:
        _check_test(reader.data, contrast, entry)
    _check_null(reader, contrast, entry)
    within = {}
    for factor in contrast.splits:
        key = "holds_in_each" if factor in contrast.holds_in_each else "by"
        if factor == contrast.slope:
            raise entry.refuse(f"one level of `{factor}` has no slope on it.", "Remove it here.", key)
        if factor in averaged:
            within[factor] = parts_by_level(measure, selections, factor, entry, key)
            continue
        if reader.world_columns:
            known = [*measure.factors, *measure.drawn, *selections[0].worlds[0], *reader.world_columns]
            entry.known(factor, known, "a factor or a column of the worlds", key)
        _check_kind_of_world(reader, measure, selections[0], factor, entry.where(key))
    levels = [pair for part in contrast.signed_parts for pair in part.worlds.items()]
    levels += [(factor, at) for factor in contrast.splits for at in measure.drawn.get(factor, ())]
    reader.bar_empty_draws(measure, levels, entry)
    is_mean = entry["mean"] or "weights" in entry
    sides = () if contrast.slope else sides_of(selections, is_mean, contrast.across, contrast.between)
    return replace(contrast, within=within, sides=sides)


def _check_tier(contrast: Contrast, entry: Block) -> None:
    if "limit" in entry and contrast.tier != "check":
        raise entry.refuse("only a check has a limit.", "Use `margin`, or `tier: check`.", "limit")
    if "limit" in entry and contrast.between:
        raise InputError(
            "a limit is for each endpoint, so it cannot go with `between`.", entry.where("limit")
        )
    for key in ("test", "holds_in_each"):
        if key in entry and not contrast.is_judged:
            raise entry.refuse("needs a verdict.", "Use `tier: confirmatory` or `secondary`.", key)
    if contrast.family and contrast.tier == "confirmatory":
        raise entry.refuse("only a secondary contrast can have one.", "Remove this.", "family")


def _check_test(plan: Block, contrast: Contrast, entry: Block) -> None:
    measure, margin = contrast.measure, contrast.margin
    if margin is None and contrast.test == EQUIVALENCE:
        cause = "needs a `margin`: the largest difference that is too small to matter."
        raise InputError(cause, entry.where("test"))
    if margin is not None and margin >= (measure.most - measure.least) * max(p.scale for p in contrast.parts):
        way_out = "Write 10 points as 0.10."
        if contrast.slope:
            way_out = f"Give `{contrast.name}` a `margin` for one unit of `{contrast.slope}`."
        owner = entry if "margin" in entry else plan
        raise owner.refuse(f"{margin:g} spans the whole range of `{measure.name}`.", way_out, "margin")
    if plan.get("inference") in BETS:
        if not measure.has_range:
            cause = f"a bet needs the least and the greatest value of `{measure.name}`."
            way_out = f"Give it a `range` under `measures.{measure.name}`, or remove `inference`."
            raise plan.refuse(cause, way_out, "inference")
        if contrast.across and measure.unit != "world":
            raise entry.refuse("a bet needs separate worlds on the two sides.", "Use `by`.", "across")


def _check_null(reader: PlanReader, contrast: Contrast, entry: Block) -> None:
    """Checks the value that means no effect. Weights that do not sum to zero need one to be named."""
    measure, total = contrast.measure, contrast.total_weight
    if "against" in entry:
        weights = [w for part in contrast.signed_parts for w in part.weights.values() if w]
        weights += [-weight for weight in weights] if contrast.between else []
        least, most = (sum(end(w * measure.least, w * measure.most) for w in weights) for end in (min, max))
        if not round(least, 10) <= contrast.against <= round(most, 10):
            way_out = "Write 25% as 0.25." if measure.is_rate else "Give a value between those."
            raise entry.refuse(f"this contrast lies from {least:g} to {most:g}.", way_out, "against")
        if contrast.against and not total and contrast.is_judged:
            reader.warn(
                f"`{contrast.name}` is a comparison, which is zero where all cells are alike, yet it is "
                f"tested against {contrast.null}. If that is a chance level, remove it.",
                entry.where("against"),
            )
    elif total and contrast.is_judged:
        cause = (
            f"the weights of `{contrast.name}` sum to {total:g}, so it is not zero where all cells are alike."
        )
        balance = "Balance the two sides, as `mean: true` does for `plus` and `minus`"
        mend = "Add cells to subtract" if contrast.is_level else balance
        way_out = f"{mend}, or say with `against` which value means no effect."
        if "weights" in entry:
            raise entry.refuse(cause, way_out, "weights")
        # Released plans have such contrasts, so they still load.
        reader.warn(f"{cause} {way_out}", entry.where())
        if contrast.is_level:
            way_out += " For a mean without a verdict, use `tier: descriptive`."
        reader.faults.append(entry.refuse(cause, way_out))


def _check_kind_of_world(
    reader: PlanReader, measure: Measure, selection: Selection, column: str, where: Place
) -> None:
    if column in selection.worlds[0]:
        raise InputError(f"the contrast's cells name `{column}` already.", where, "Remove it there or here.")
    if column not in measure.drawn:
        reader.require_world_column(measure, column, where)


def _across(reader: PlanReader, entry: Block, measure: Measure, selection: Selection) -> Across | None:
    if not (given := entry.at("across")):
        return None
    column = given["column"]
    _check_kind_of_world(reader, measure, selection, column, given.where("column"))
    if level(given["plus"]) == level(given["minus"]):
        raise given.refuse("`plus` and `minus` are the same.", "Change one.")
    if column in entry.get("holds_in_each", ()):
        raise entry.refuse(f"`across` compares the levels of `{column}`.", "Remove one key.")
    if column in measure.uncrossed:
        for side in ("plus", "minus"):
            require_level(column, level(given[side]), measure.uncrossed[column], given.where(side))
    return Across(column, level(given["plus"]), level(given["minus"]))


def _between(reader: PlanReader, given: Block) -> dict[str, float] | None:
    if not given:
        return None
    weights = {}
    for side, sign in (("plus", 1), ("minus", -1)):
        for name in given[side]:
            given.known(name, reader.declared.get("endpoints", ()), "an endpoint", side)
            weights[name] = sign / len(given[side])
    if both := set(given["plus"]) & set(given["minus"]):
        raise given.refuse(f"`{min(both)}` is on both sides.", "Keep it on one.")
    return weights


def _related(contrast: Contrast, entry: Block, earlier: Mapping[str, Contrast]) -> Contrast:
    for kind in ("over", "slope_on"):
        if kind not in entry:
            continue
        if contrast.tier != "descriptive" or not contrast.is_plain or contrast.within:
            raise InputError(
                "needs `tier: descriptive`, and no `across`, `between`, dealt factor, `by` over a factor of "
                "its cells, or second relation.",
                entry.where(kind),
            )
        plain = [name for name, c in earlier.items() if c.measure is contrast.measure and c.is_plain]
        other = entry.choice(kind, plain, "an earlier, plain contrast of the same measure")
        contrast = replace(contrast, relation=Relation(kind, earlier[other].weights))
    return contrast
