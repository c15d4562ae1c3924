"""The shape of a plan file."""

from luckproof.analysis.plan.terms import FAMILIES, INFERENCES, LINEAR, ROUND, TESTS
from luckproof.analysis.results import VERDICTS
from luckproof.protocol.assumed import ASSUMED
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import FORMAT, MAX_WORLDS
from luckproof.protocol.validation import FLAG, NAME, SHARE, TEXT, described, list_of, mapping, named, whole

TIERS = ("confirmatory", "secondary", "descriptive", "check")
SAYINGS = (*VERDICTS, "alone", "beside_only")
PER_CELL = 25
"""How many calls of each cell are labelled, unless the plan says otherwise."""

_NUMBER = {"type": "number"}
_POSITIVE = {"type": "number", "exclusiveMinimum": 0}
_SPREAD = {"type": "number", "minimum": 0, "maximum": 3}
_VALUE = {"type": ["string", "number", "boolean"]}
_SELECTOR = {
    "type": "object",
    "additionalProperties": {
        "type": ["string", "number", "boolean", "array"],
        "items": _VALUE,
        "minItems": 1,
        "maxItems": 64,
        "uniqueItems": True,
    },
}
_ONLY_IF = list_of(TEXT)
_SOME = list_of(TEXT, minItems=1)
_NAMES = list_of(TEXT, uniqueItems=True)
_ENDPOINTS = {**_NAMES, "minItems": 1}
_LABEL = {
    "type": "string",
    "pattern": r"^[A-Za-z0-9][A-Za-z0-9._:{}-]{0,99}\Z",
    "fix": "use ASCII letters, digits, dots, colons, dashes and underscores",
}
_MEASURE = mapping(
    {
        "label": described(TEXT, "Its name in words."),
        "table": described(
            TEXT,
            "Where it is, for a study that does not declare it. The table needs `endpoint`, `world` and "
            "`status`.",
        ),
        "column": described(TEXT, "Its column in that table."),
        "endpoint": described({**TEXT, "default": "endpoint"}, "The column that says whose row it is."),
        "unit": described(
            {**TEXT, "default": "world"}, "A column such as `item`, where a world holds several sets."
        ),
        "only_if": described(
            _ONLY_IF, "It is left out, with its contrasts, if one of these lists of the study is empty."
        ),
        "range": described(
            list_of({"type": ["number", "null"]}, minItems=2, maxItems=2, type=["array", "null"]),
            "Its least and greatest possible value, where `null` leaves an end open. It is `[0, 1]` "
            "unless the design says otherwise. A value outside it widens it, and each contrast then "
            "says so. A range far wider than the answers makes intervals needlessly wide.",
        ),
        "assume": described(named(_VALUE), "A level for any cell that does not name that factor."),
        "cells": described(
            list_of(_SELECTOR, minItems=1, maxItems=200),
            "The cells that it has, for a study that does not declare them.",
        ),
    },
)
_WEIGHT = mapping({"where": _SELECTOR, "weight": _NUMBER}, ["where", "weight"])
_CONTRAST = mapping(
    {
        "name": described(_LABEL, "Its name in the tables."),
        "for_each": described(
            TEXT,
            "Repeats the entry for each item of one of the study's lists: `remedy` fills in `{remedy}`. As "
            "a value, `$remedy` is that whole list.",
        ),
        "only_if": described(_ONLY_IF, "It is left out if one of these lists of the study is empty."),
        "title": described(TEXT, "Its name in words."),
        "tier": described(
            {"enum": list(TIERS), "default": "secondary"},
            "How much weight it can bear. The first two get a verdict.",
        ),
        "hypothesis": described(TEXT, "What you expect, for the registration."),
        "measure": described(
            TEXT, "By default the plan's first. In a declared design, that is the first of the last stage."
        ),
        "plus": described(
            list_of(_SELECTOR, minItems=1, maxItems=64),
            "The cells to add. A cell may name factors, `round`, and `choice` draws.",
        ),
        "minus": described(list_of(_SELECTOR, default=[], maxItems=64), "The cells to subtract."),
        "mean": described(FLAG, "Takes the mean of each side's cells instead of their sum."),
        "weights": described(
            list_of(_WEIGHT, minItems=1, maxItems=128),
            "In place of `plus` and `minus`, a list such as `[{where: CELL, weight: 2}, ...]`.",
        ),
        "slope": described(
            TEXT,
            "A factor with numbers as levels, or `round`. The contrast is the least-squares change for one "
            "unit of it, within each world.",
        ),
        "against": described(
            _NUMBER, "The value that means no effect, such as chance. Tests and margins count from it."
        ),
        "test": described({"enum": list(TESTS)}, "What it sets out to show, by default `above`."),
        "between": described(
            mapping({"plus": _ENDPOINTS, "minus": _ENDPOINTS}, ["plus", "minus"]),
            "`{plus: IDS, minus: IDS}` gives the contrast on some endpoints less that on others, paired by "
            "world. Its only row is `pooled`.",
        ),
        "holds_in_each": described(
            _NAMES,
            "Like `by`, with a verdict at each level. The row `NAME:holds_in_each:FACTOR` passes if every "
            "level shows all that the whole shows.",
        ),
        "across": described(
            mapping({"column": TEXT, "plus": _VALUE, "minus": _VALUE}, ["column", "plus", "minus"]),
            "`{column, plus, minus}` gives the contrast in one kind of world, less that in another.",
        ),
        "over": described(
            TEXT,
            "An earlier contrast of the same measure. This gives their ratio, with Fieller's interval and "
            "no verdict.",
        ),
        "slope_on": described(
            TEXT,
            "An earlier contrast of the same measure. This gives the least-squares slope on it, with no "
            "verdict. A pooled slope also holds the differences between endpoints.",
        ),
        "by": described(
            list_of(TEXT, default=[], uniqueItems=True),
            "Factors, or columns of the worlds with at most 200 values. Each level gets a descriptive row "
            "`NAME:FACTOR=LEVEL`.",
        ),
        "beside": described(_NAMES, "Other contrasts whose tests must pass too for the claim."),
        "family": described(
            TEXT,
            "A name. Secondary contrasts that share it get Holm's adjustment together, pooled and on each "
            "endpoint.",
        ),
        "says": described(
            mapping(dict.fromkeys(SAYINGS, TEXT), default={}),
            "Your words for each verdict, for `alone` (one beside it fails), and for `beside_only`. They "
            "follow luckproof's own sentence, marked as yours.",
        ),
        "margin": described(
            _POSITIVE, "Its own, in place of the plan's. Only `equivalence` and a rule's `bounded` need one."
        ),
        "limit": described(_NUMBER, "For a check, the threshold for its upper limit."),
        "fails": described(TEXT, "For a check, what a failure means."),
    },
    required=["name"],
)
_RULE = mapping(
    {
        "name": described(_LABEL, "Its name in the tables."),
        "for_each": described(TEXT, "As for a contrast."),
        "title": described(TEXT, "Its name in words."),
        "bounded": described(_SOME, "Contrasts that must be under their margins."),
        "below_zero": described(_SOME, "Contrasts whose whole intervals must be below zero."),
        "above_zero": described(_SOME, "Contrasts whose whole intervals must be above zero."),
        "overall": described(
            {"enum": ["every-endpoint", "pooled"]},
            "By default it passes only if it does on every pooled endpoint. `pooled` judges the pooled "
            "contrasts.",
        ),
        "among": described(
            TEXT, "A contrast. The endpoints on which its claim holds are also counted apart."
        ),
        "without": described(
            TEXT,
            "For a remedy, the contrast that gives the harm without it, by default `harm`. It is shown "
            "beside the verdict, since a remedy that changes nothing passes wherever the harm was small "
            "anyway.",
        ),
        "removed": described(
            TEXT,
            "The contrast that gives the harm that the remedy removed, by default `harm_removed:REMEDY`.",
        ),
    },
    required=["name"],
)
_MODEL = mapping(
    {
        "name": described(_LABEL, "Its name in `coefficients.csv`."),
        "for_each": described(TEXT, "As for a contrast."),
        "only_if": described(_ONLY_IF, "As for a contrast."),
        "formula": described(
            {**TEXT, "maxLength": 500},
            "A measure and its factors, as in `worse ~ outcome * memory`. Its signs are `+`, `*` and `:`.",
        ),
        "where": described(
            {**_SELECTOR, "default": {}},
            "The levels to keep. A factor's first level, here or else in the design, is its reference.",
        ),
        "family": described(
            {"enum": list(FAMILIES), "default": LINEAR}, "`logistic` gives log odds, with Firth's correction."
        ),
    },
    required=["name", "formula"],
)
_SHOWN = list_of(
    mapping({"for_each": TEXT, "only_if": _ONLY_IF, "label": TEXT, "show": TEXT}, ["label", "show"]),
    minItems=1,
)
_LINES = mapping(
    {
        "x": list_of(_VALUE, minItems=1),
        "x_axis": TEXT,
        "for_each": TEXT,
        "panels": named(named({"type": ["array", "string"], "items": TEXT}), minProperties=1),
    },
    required=["x"],
)
_CURVES = mapping(
    {
        "of": list_of(TEXT, minItems=1, maxItems=12, uniqueItems=True),
        "over": {**TEXT, "default": ROUND},
        "panels": TEXT,
        "where": {**_SELECTOR, "default": {}},
    },
    required=["of"],
)
_FIGURE = mapping(
    {
        "name": described(NAME, "Names its files."),
        "only_if": described(_ONLY_IF, "It is left out if one of these lists of the study is empty."),
        "title": described(TEXT, "Stands above it."),
        "caption": described({"type": "string", "default": ""}, "Stands below it."),
        "axis": described({"type": "string", "default": ""}, "Labels the axis of values."),
        "lines": described(
            _LINES,
            "`x` labels, and `panels` of named lines with one cell or contrast for each `x`. A line may be "
            "one name that holds `{x}`. `for_each` repeats the lines, and `x_axis` labels the axis.",
        ),
        "curves": described(
            _CURVES,
            "The measures listed under `of`, drawn `over` the rounds or another factor. `panels` names a "
            "factor that gets a panel for each level, and `where` keeps to some levels.",
        ),
        "endpoints": described(list_of(TEXT, minItems=1, maxItems=3), "Contrasts, each as a forest plot."),
        "rows": described(
            _SHOWN,
            "Pooled results, each with a `label` and what to `show`. The figure is dropped if a `for_each` "
            "row has no level.",
        ),
        "columns": described(
            {"type": "object", "additionalProperties": TEXT, "minProperties": 1, "maxProperties": 3},
            "`{TITLE: TEXT}` repeats the rows in panels, filling in `{column}`.",
        ),
        "matrix": described(
            _SHOWN,
            "Entries like those of `rows`, as the columns of a shaded table with a row for each endpoint.",
        ),
    },
    required=["name", "title"],
)
_BROWSER = mapping(
    {
        "title": {**TEXT, "default": "Calls"},
        "only_if": _ONLY_IF,
        "measure": TEXT,
        "entry": TEXT,
        "answer": TEXT,
        "values": named(TEXT),
        "control": named(_VALUE),
        "opens_on": named(_VALUE),
        "context": list_of(TEXT, default=[]),
    },
)
_POWER = mapping(
    {
        "contrast": described(TEXT, "The one to plan for, by default the first confirmatory one."),
        "raises": described(_SELECTOR, "The cell to which the effect is added."),
        "rate": described(
            SHARE,
            "The rate in every other cell. A pilot replaces it, with half an event added, since none in a "
            "small pilot does not show a rate of zero.",
        ),
        "effect": described(SHARE, "The expected effect."),
        "effects": described(
            list_of(SHARE, maxItems=12, type=["array", "null"]),
            "Others to try. A pilot's estimate joins them.",
        ),
        "worlds": described(
            list_of(whole(2, MAX_WORLDS), default=[16, 32, 64, 128, 256], maxItems=12),
            "Sizes to try besides the protocol's.",
        ),
        "world_spread": described(_SPREAD, "As under `assumed`."),
        "endpoint_spread": described(_SPREAD, "The coefficient of variation of the endpoints' effects."),
        "missing": described(SHARE, "As under `assumed`. A pilot replaces it."),
        "target": described({**SHARE, "default": 0.8}, "The power wanted."),
        "studies": described(
            whole(100, 100_000, default=2000), "The number of simulated studies for each setting."
        ),
    },
)
DEFAULT_POWER: Json = {
    key: part["default"] for key, part in _POWER["properties"].items() if "default" in part
}
_ROBUSTNESS = mapping(
    {
        "bootstrap": described(
            whole(0, 20_000, default=0),
            "The number of resamples of worlds for a percentile interval. It is too narrow with "
            "few worlds or events, and is withheld at zero width.",
        ),
        "gee": described(FLAG, "Only for runs that were registered before `models` took its place."),
        "leave_one_out": described(FLAG, "Each result without each endpoint in turn."),
    },
    default={},
)
_VALIDATE = mapping(
    {
        "measure": described(TEXT, "The judge's measure."),
        "per_cell": described(
            whole(2, 10_000, default=PER_CELL),
            "How many calls are labelled in each cell, for each endpoint.",
        ),
        "labellers": described(
            _SOME,
            "Who will label. The result waits for all of them. Without it, only the first sheet counts.",
        ),
    },
    ["measure"],
)
_PHRASES = mapping(
    {
        "world": described(TEXT, 'Completes "A world is ...".'),
        "measures": described(named(TEXT), "By measure, a phrase that holds `{value}`."),
        "levels": described(
            named(named({"type": "string"})),
            "By factor and level, a phrase. Levels that both sides share open the sentence. An empty phrase "
            "leaves its level unsaid.",
        ),
    }
)
_PUBLISHED = mapping(
    {
        "source": TEXT,
        "values": named(mapping(dict.fromkeys(("estimate", "low", "high"), _NUMBER), ["estimate"])),
    },
    required=["source"],
)

PLAN: Json = mapping(
    {
        "format": described(FORMAT, "The version of this file format."),
        "question": described(TEXT, "What the study asks, in one sentence."),
        "alpha": described(
            {"type": "number", "minimum": 0.0001, "maximum": 0.5, "default": 0.05},
            "0.05 gives 95% intervals.",
        ),
        "margin": described(
            _POSITIVE, "The size, in the measure's units, under which a contrast is too small to matter."
        ),
        "inference": described(
            {"enum": list(INFERENCES)},
            "The rule for verdicts: `t-and-gaffke` (the default), `clustered-t` or `t-and-betting`. Only "
            "records of release 3 have `betting`.",
        ),
        "weigh_endpoints": described(
            {"enum": ["equally", "by-worlds"]},
            "How the pooled result weighs endpoints with unequal numbers of worlds. By default, equally.",
        ),
        "holm_across_endpoints": described(
            FLAG,
            "Also tests the confirmatory contrasts on each endpoint, as secondary results, with Holm's "
            "adjustment across the pooled endpoints.",
        ),
        "holm_within_endpoints": described(
            FLAG, "The same, with the adjustment over each endpoint's own contrasts."
        ),
        "subgroups": described(
            TEXT,
            "The table from which `by` and `across` take the worlds' columns. A declared design sets it.",
        ),
        "measures": described(
            named(_MEASURE, maxProperties=32), "Named measures. A declared design supplies its own."
        ),
        "contrasts": described(list_of(_CONTRAST, minItems=1, maxItems=200), "The comparisons."),
        "rules": described(
            list_of(_RULE, default=[], maxItems=50),
            "Each asks several contrasts to show something together, such as a remedy's harm and its costs.",
        ),
        "models": described(
            list_of(_MODEL, default=[], maxItems=20),
            "Regressions, with errors clustered by world. A coefficient gets no verdict.",
        ),
        "robustness": described(
            _ROBUSTNESS, "Further analyses of the pooled confirmatory contrasts, and of those beside them."
        ),
        "validate": described(_VALIDATE, "Registers that a judge will be checked against labels."),
        "phrases": described(_PHRASES, "Your words for the report's plain sentences."),
        "answer_each_endpoint": described(
            FLAG, "Leads with each endpoint's answers. A registered run always leads with the pooled ones."
        ),
        "published": described(
            _PUBLISHED,
            "A `source`, and `values` by contrast, cell or subgroup, each with `estimate` and perhaps `low` "
            "and `high`. They are shown as your quotation, unchecked.",
        ),
        "figures": described(
            list_of(_FIGURE, default=[], maxItems=30),
            "Without any, the report draws cell means and a forest plot for each confirmatory contrast.",
        ),
        "browser": described(
            _BROWSER,
            "The case browser: its `title`, a `measure`, its `entry` and `answer` columns, words for its "
            "`values`, the factors that make a `control`, the filters that it `opens_on`, and `context` "
            "columns of the world.",
        ),
        "power": described(
            _POWER,
            "How `power` simulates. With `raises`, it states a simple scenario for rates in place of "
            "`assumed`.",
        ),
        "no_power": described(TEXT, "The reason that `power` gives for refusing."),
        "assumed": described(
            ASSUMED, "By measure, what you expect. `power` simulates it, and a rehearsal plants it."
        ),
    },
    required=["question", "contrasts"],
)
