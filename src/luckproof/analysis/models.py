"""A plan's regressions, and the test of whether endpoints differ. Neither gives a verdict."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from luckproof.analysis.intervals import by_world, errors_of
from luckproof.analysis.judging import Judge
from luckproof.analysis.notes import Reason, because, joined
from luckproof.analysis.plan.terms import LOGISTIC, Cell, Contrast, Measure, Model, Plan, Term, term_name
from luckproof.analysis.precision import NEGLIGIBLE, tidy, tidy_p
from luckproof.analysis.results import MODEL_TABLES, Labels, Member, Results, in_columns, labels_note, pool_of
from luckproof.analysis.sets import Floats, Groups, Integers
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED

_MOST_STEPS = 1000
_SETTLED = 1e-11

Point = tuple[Cell, tuple[tuple[str, str], ...]]
"""A cell, at one level of each dealt factor and draw that a model names."""


def with_models(results: Results, judge: Judge, panel: Sequence[Member], labels: Labels | None) -> Results:
    plan, pool = judge.plan, pool_of(panel)
    tables: dict[str, list[Json]] = {name: [] for name in MODEL_TABLES}

    def add(table: str, row: Json, measure: str, members: Sequence[Member]) -> None:
        row = row | {"simulated": any(member.simulated for member in members)}
        if plan.validate and plan.validate.measure == measure:
            row |= {
                "note": joined(row.get("note"), labels_note(labels)),
                "p": row.get("p") if labels else None,
            }
        tables[table].append(in_columns(row, MODEL_TABLES[table]))

    for model in plan.models:
        answers = _answers(judge, model)
        for endpoint, members in {POOLED: pool, **{member.id: [member] for member in panel}}.items():
            is_theirs = np.isin(answers["endpoint"], [panel.index(member) for member in members])
            for row in _fit(judge, model, answers[is_theirs]):
                add("coefficients", row | {"model": model.name, "endpoint": endpoint}, model.measure, members)
    for contrast in plan.contrasts.values():
        if contrast.is_judged and not contrast.between and len(pool) > 1:
            groups = [judge.groups(contrast, [member.id]) for member in pool]
            row = between_endpoints(groups, plan.alpha, plan.weighs_worlds_equally)
            add("heterogeneity", row | {"contrast": contrast.name}, contrast.measure.name, pool)
    return replace(results, **tables)


# Regressions.

_ANSWER = np.dtype([("endpoint", np.int64), ("world", np.int64), ("point", np.int64), ("value", float)])
Answers = np.ndarray[tuple[int, ...], np.dtype[np.void]]


def _points(measure: Measure, model: Model) -> list[Point]:
    named = [[(f, at) for at in model.levels[f]] for f in measure.uncrossed if f in model.levels]
    return list(itertools.product(model.cells, itertools.product(*named)))


def _levels(measure: Measure, model: Model) -> list[dict[str, str]]:
    return [measure.by_factor(cell) | dict(kind) for cell, kind in _points(measure, model)]


def _design(measure: Measure, model: Model) -> Floats:
    """A row for each point, and a column for each term."""
    return np.array(
        [[at.items() >= set(term) for term in model.terms] for at in _levels(measure, model)], float
    )


def _answers(judge: Judge, model: Model) -> Answers:
    """The values to fit: one for each answered point of each set, with its samples averaged."""
    whole, found = judge.grids[model.measure], []
    measure = whole.measure
    for number, (cell, kind) in enumerate(_points(measure, model)):
        draws = {factor: at for factor, at in kind if factor in measure.drawn}
        values = whole.given(draws).values[:, :, measure.cells.index(cell)]
        is_kept = ~np.isnan(values)
        for factor, at in kind:
            if factor not in draws:
                is_kept &= np.isin(whole.units, list(judge.units_by(measure.unit, factor).get(at, ())))
        endpoint, unit = np.nonzero(is_kept)
        columns = [endpoint, whole.worlds[unit], np.full(len(unit), number), values[is_kept]]
        found.append(np.rec.fromarrays(columns, dtype=_ANSWER))
    return np.concatenate(found)


def _fit(judge: Judge, model: Model, answers: Answers) -> list[Json]:
    measure = judge.plan.measure(model.measure)
    counts = {"n": len(answers), "worlds": len(np.unique(answers["world"]))}
    rows: list[Json] = [{"term": term_name(term), **counts} for term in model.terms]
    is_logistic = model.family == LOGISTIC
    if is_logistic and (note := judge.range_note(measure)):
        return [row | {"note": note} for row in rows]
    if not len(answers):
        return [row | {"note": because(Reason.NO_ANSWERS)} for row in rows]
    seen, point = np.unique(answers["point"], return_inverse=True)
    design = _design(measure, model)[seen]
    # Where a cell has no answer, some terms are unknown. The rest do not depend on which columns go.
    is_known, rank = _is_known(design), np.linalg.matrix_rank(design)
    kept = np.sort(linalg.qr(design, mode="r", pivoting=True)[1][:rank])
    regress = firth if is_logistic else least_squares
    fitted = regress(design[:, kept], point, answers["value"], answers["world"])
    freedom = _fewest_worlds(measure, model, answers) - 1
    rows = [row | {"note": because(Reason.TERM_UNKNOWN)} for row in rows]
    for column, estimate, variance in zip(kept, fitted.estimates, fitted.variances, strict=True):
        if is_known[column]:
            rows[column] |= _t_row(estimate, variance, freedom, judge.plan.alpha)
    return rows


def _is_known(design: Floats) -> list[bool]:
    return list(np.abs(np.diag(np.linalg.pinv(design, rcond=1e-10) @ design) - 1) < 1e-6)


def _fewest_worlds(measure: Measure, model: Model, answers: Answers) -> int:
    """The fewest worlds at any level that a term compares. A small group decides how little is known."""
    levels, fewest = _levels(measure, model), []
    for factors in {tuple(factor for factor, _ in term) for term in model.terms}:
        numbers: dict[tuple[str, ...], int] = {}
        group = np.array([numbers.setdefault(tuple(at[f] for f in factors), len(numbers)) for at in levels])
        pairs = np.unique(answers["world"] * len(numbers) + group[answers["point"]])
        fewest.append(int(np.unique(pairs % len(numbers), return_counts=True)[1].min()))
    return min(fewest)


def _t_row(estimate: float, variance: float, freedom: int, alpha: float) -> Json:
    se = math.sqrt(variance)
    if freedom < 1 or se <= NEGLIGIBLE * max(abs(estimate), 1):
        return {
            "estimate": tidy(estimate),
            "note": because(Reason.NO_SPREAD if freedom else Reason.ONE_WORLD),
        }
    reach, p = special.stdtrit(freedom, 1 - alpha / 2) * se, 2 * special.stdtr(freedom, -abs(estimate) / se)
    numbers = {"estimate": estimate, "se": se, "low": estimate - reach, "high": estimate + reach}
    return {name: tidy(n) for name, n in numbers.items()} | {"p": tidy_p(p), "df": freedom, "note": None}


class Fitted(NamedTuple):
    estimates: Floats
    variances: Floats


def _between_worlds(pulls: Floats, worlds: Integers) -> Floats:
    """The sandwich variance of each coefficient, from how far each value pulls it."""
    distinct, world = np.unique(worlds, return_inverse=True)
    sums = np.array([np.bincount(world, column) for column in pulls.T])
    return np.asarray((sums**2).sum(axis=1) * len(distinct) / max(len(distinct) - 1, 1))


def least_squares(design: Floats, point: Integers, values: Floats, worlds: Integers) -> Fitted:
    """Ordinary least squares. `point` is each value's row of the design."""
    solution = np.linalg.pinv(design[point])
    estimates = solution @ values
    residuals = values - design[point] @ estimates
    return Fitted(estimates, _between_worlds(solution.T * residuals[:, None], worlds))


def firth(design: Floats, point: Integers, values: Floats, worlds: Integers) -> Fitted:
    """Logistic regression in which each point gains half its leverage as events, and half as non-events."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    events, totals = np.bincount(point, values), np.bincount(point)
    leverage = np.full(len(design), design.shape[1] / len(design))
    for _ in range(_MOST_STEPS):
        counts = np.column_stack([events, totals - events]) + leverage[:, None] / 2
        with warnings.catch_warnings(action="ignore"):  # It takes a saturated model's exact fit for a fault.
            result = GLM(counts, design, family=Binomial()).fit(tol=_SETTLED, tol_criterion="params")
        rates = special.expit(design @ result.params)
        weighted = design * np.sqrt(totals * rates * (1 - rates))[:, None]
        before, leverage = leverage, (np.linalg.qr(weighted)[0] ** 2).sum(axis=1)
        if np.abs(leverage - before).max() < _SETTLED:
            break
    bread = np.linalg.inv(design.T * ((totals + leverage) * rates * (1 - rates)) @ design)
    pulls = design @ bread
    clustered = _between_worlds(pulls[point] * (values - rates[point])[:, None], worlds)
    # The added answers count as independent ones. Without them, a cell with no event would seem certain.
    added = (leverage * (rates**2 + (1 - rates) ** 2) / 2) @ pulls**2
    return Fitted(result.params, clustered + added)


def equal_contrasts(plan: Plan, model: Model) -> dict[Term, tuple[str, str, int]]:
    """For each term that equals a contrast: that contrast's name and title, and -1 for opposite signs."""
    measure = plan.measure(model.measure)
    points, design, found = _points(measure, model), _design(measure, model), {}
    terms = zip(model.terms, np.linalg.pinv(design, rcond=1e-10), _is_known(design), strict=True)
    known = {term: weights for term, weights, is_known in terms if is_known}
    for title, contrast in _candidates(plan, measure):
        if (wanted := _weights_at(contrast, points)) is not None:
            for (term, weights), sign in itertools.product(known.items(), (1, -1)):
                if term not in found and np.allclose(sign * weights, wanted):
                    found[term] = contrast.name, title, sign
    return found


def _candidates(plan: Plan, measure: Measure) -> Iterator[tuple[str, Contrast]]:
    for contrast in (*plan.headline, *plan.contrasts.values()):
        if contrast.measure.name == measure.name and not (contrast.between or contrast.relation):
            yield contrast.title, contrast
            for factor in contrast.splits:
                for at in contrast.within.get(factor) or measure.uncrossed.get(factor, ()):
                    yield f"{contrast.title}, {factor} = {at}", contrast.at(factor, at)


def _weights_at(contrast: Contrast, points: Sequence[Point]) -> Floats | None:
    """The contrast's weight on each point. None unless these points hold all that it weighs."""
    levels, total = contrast.measure.uncrossed, np.zeros(len(points))
    for part in contrast.signed_parts:
        share = 1 / math.prod(len(levels[factor]) for factor, _ in points[0][1] if factor not in part.worlds)
        weights = share * np.array(
            [part.weights.get(cell, 0) * set(kind).issuperset(part.worlds.items()) for cell, kind in points]
        )
        if not math.isclose(np.abs(weights).sum(), sum(map(abs, part.weights.values()))):
            return None
        total += weights
    return total


# Whether endpoints differ.


def between_endpoints(panel: Sequence[Groups], alpha: float, evenly: bool = False) -> Json:
    """A repeated-measures F test on each endpoint's groups, with Greenhouse and Geisser's degrees of freedom.

    It needs no inverse, so it allows endpoints that never vary, and more endpoints than worlds.
    """
    every = iter(by_world([group for groups in panel for group in groups]))
    by_endpoint = [[next(every) for _ in groups] for groups in panel]
    if evenly:
        by_endpoint = [[total.evened() for total in totals] for totals in by_endpoint]
    found = [totals for totals in by_endpoint if all(total.worlds > 1 for total in totals)]
    if len(found) < 2:
        return {"endpoints": len(found), "note": because(Reason.NO_ANSWERS)}
    fits = [errors_of(totals, [total.worlds for total in totals]) for totals in found]
    estimates, errors, _ = (np.array(column) for column in zip(*fits, strict=True))
    errors = errors - errors.mean(axis=0)  # What a world does to all endpoints alike is no noise here.
    covariance, gaps = errors @ errors.T, len(found) - 1
    spread, noise = np.var(estimates, ddof=1), np.trace(covariance) / gaps
    true_spread = math.sqrt(max(spread - noise, 0))
    row = {"endpoints": len(found), "worlds": errors.shape[1], "estimate": tidy(true_spread)}
    if math.sqrt(noise) <= NEGLIGIBLE * max(np.abs(estimates).max(), 1):
        return row | {"note": because(Reason.NO_SPREAD)}
    df1 = np.trace(covariance) ** 2 / (covariance**2).sum()
    df2 = df1 * (min(int(total.worlds) for totals in found for total in totals) - 1)
    # The estimates lie within this distance of the true values, so their spreads differ by no more.
    reach = math.sqrt(noise * special.fdtri(df1, df2, 1 - alpha))
    low, high = max(math.sqrt(spread) - reach, 0), math.sqrt(spread) + reach
    numbers = {"low": low, "high": high, "f": spread / noise, "df1": df1, "df2": df2}
    p = tidy_p(special.fdtrc(df1, df2, spread / noise))
    return row | {name: tidy(number) for name, number in numbers.items()} | {"p": p}
