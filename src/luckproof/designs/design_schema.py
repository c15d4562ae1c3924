"""The keys of a declared design, each with its meaning, and its limits."""

from typing import NamedTuple

from luckproof.designs.reading.memory_entries import FORMS
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import MAX_WORLDS, PARAMS
from luckproof.protocol.validation import (
    FLAG,
    NAME,
    SHARE,
    TEXT,
    described,
    list_of,
    mapping,
    named,
    undescribed,
    whole,
)

MAX_FACTORS = 16
MAX_LEVELS = 64
MAX_CELLS = 2000
"""The most cells of one stage, before `where` leaves any out."""
MAX_CELL_ROUNDS = 10_000
MAX_STATE_CHARACTERS = 250_000
MAX_CALLS = 2_000_000

_SCALAR = {"type": ["string", "number", "boolean"]}
_FILE = {**TEXT, "material": True}
_TEMPLATE = {
    **mapping({"file": {**_FILE, "copied_to": "protocol/prompts"}}, required=["file"]),
    "type": ["string", "object"],
    "fix": "give a text, or {file: PATH}. Put quotes around a text that starts with a brace",
}
_WORD = {**_TEMPLATE, "type": ["string", "number", "boolean", "object"]}
_EXPRESSION = {**_SCALAR, "fix": "give an expression, in quotes if it starts with a bracket or a quote"}
_RANGE = list_of({"type": ["number", "null"]}, minItems=2, maxItems=2)


def _pair(item: Json) -> Json:
    return list_of(item, minItems=2, maxItems=2)


_WORLDS = mapping(
    {
        "from": described(_FILE, "A `.csv`, `.tsv` or `.jsonl` file under `worlds/`. Each row is a world."),
        "as_text": described(
            list_of(TEXT, default=[]), "Columns of a CSV that are text, although they look like numbers."
        ),
        "generate": described(
            {"enum": ["two-tools"]},
            "In place of `from`: a repeating task and two tools. A world has `domain`, `task`, `result`, "
            "`error`, `fact`, the names `better` and `worse`, `better_rate`, `worse_rate`, `better_first`, "
            "and `tools` in their listed order, each with `name`, `runs`, `successes`, `failures` and "
            "`percent`.",
        ),
        "count": described(
            whole(2, MAX_WORLDS), "Takes only the first so many rows. Generated worlds are 256 by default."
        ),
        "deal": described(
            list_of(TEXT, default=[], uniqueItems=True),
            "Factors that vary between worlds and not within them. The seed deals them out in balance.",
        ),
        "cluster": described(
            {
                **TEXT,
                "type": ["string", "boolean"],
                "not": {"const": True},
                "fix": "name a column, or give false",
            },
            "A column that names the rows which belong together. They count as one independent case. With "
            "`false`, rows that share a passage count apart.",
        ),
        "drawn": described(
            {"type": "boolean"},
            "The rows are draws from the only cases that you speak of, so alike ones are not clustered.",
        ),
        "keep": described(
            list_of(TEXT, uniqueItems=True),
            "Columns to freeze into the record although the study does not use them.",
        ),
        "ingredients": described(
            _FILE,
            "For generated worlds, the file of tasks, errors, irrelevant facts and parts of names. By "
            "default `worlds/two-tools.yaml`.",
        ),
        "better_rate": described(
            _pair(SHARE), "The range of the better tool's success rate, by default `[0.80, 0.93]`."
        ),
        "worse_rate": described(
            _pair(SHARE), "The range of the worse tool's success rate, by default `[0.50, 0.70]`."
        ),
        "least_gap": described(SHARE, "How far apart the two rates are at least, by default 0.15."),
        "runs": described(
            _pair(whole(10, 10**6)),
            "The range of each tool's number of logged runs, by default `[180, 365]`.",
        ),
    },
    needed=True,
)
_USE = mapping(
    {
        "from": described(TEXT, "The answer, as `STAGE.ANSWER`."),
        "at": described(
            named(_EXPRESSION),
            "By factor, a level or an expression that gives one, in place of this cell's level.",
        ),
        "when": described(_EXPRESSION, "Where this expression is false, the name stands for the empty text."),
    },
    required=["from"],
)
_TOOL = mapping(
    {
        "name": TEXT,
        "description": {"type": "string", "default": ""},
        "parameters": {"type": ["object", "string"]},
        "returns": _TEMPLATE,
        "fails": _EXPRESSION,
        "error": _TEMPLATE,
    },
    required=["name"],
)


class AnswerSource(NamedTuple):
    """A place in a reply where an answer can be. `_from_source` in reading/parser.py reads it there."""

    key: Json
    """Its key's schema and meaning. What the key says is the answer's `label`."""
    in_words: str
    """The source in words, for the registration and the report's methods."""
    written_as: str = "{value}"
    """The line with which a simulated agent gives a value. Empty where that is no line of the text."""
    may_stand_instead: bool = True


ANSWER_SOURCES = {
    "text": AnswerSource(
        described({"enum": ["whole"]}, "The source is the visible reply, without hidden reasoning."),
        "the whole visible reply",
    ),
    "line": AnswerSource(
        described(TEXT, "The source is the value after this label and a colon."),
        "the value after `{label}:`",
        written_as="{label}: {value}",
    ),
    "json": AnswerSource(
        described(
            TEXT, "The source is this field of the reply's own JSON object. `a.b` goes into a nested object."
        ),
        "the field `{label}` of the reply's JSON",
        written_as="",
    ),
    "entry": AnswerSource(
        described(
            {"enum": list(FORMS)},
            "The source is what a memory stores, which is the empty text if it stores nothing. "
            "`unless-unchanged` is empty where the reply concludes `CHANGE NOTHING`, `items` also drops what "
            "stands before the first `Memory Item`, and `as-returned` is for a function.",
        ),
        "the reply as a memory's entry ({label})",
    ),
    "entry_field": AnswerSource(
        described(TEXT, "The source is a memory entry in this field of the reply's JSON."),
        "the field `{label}` of the reply's JSON, as a memory's entry",
        written_as="",
    ),
    "tool_call": AnswerSource(
        described(
            TEXT,
            "`name` reads the first tool called, which must be on offer. `arguments.NAME` reads an argument "
            "of that call.",
        ),
        "the `{label}` of the first tool call",
        written_as="",
        may_stand_instead=False,
    ),
    "score": AnswerSource(
        described(
            TEXT,
            "An expression that gives a text. The answer is that text's log-probability as the beginning of "
            "the reply.",
        ),
        "the log-probability that the reply begins with `{label}`",
        written_as="",
        may_stand_instead=False,
    ),
    "reported": AnswerSource(
        described(TEXT, "The source is this key of the dict that a `function` returned."),
        "what a function reports as `{label}`",
        written_as="",
        may_stand_instead=False,
    ),
}
_INSTEAD = {name: source.key for name, source in ANSWER_SOURCES.items() if source.may_stand_instead}
_ANSWER = mapping(
    {
        **{name: source.key for name, source in ANSWER_SOURCES.items()},
        "no_call": described(TEXT, "The value of `tool_call: name` for a reply that calls no tool."),
        "instead": described(
            list_of(mapping({"when": _EXPRESSION, **undescribed(_INSTEAD)}, required=["when"]), maxItems=16),
            'Other sources for some cells, such as `[{when: format == "json", json: guess}]`.',
        ),
        "options": described(
            list_of(_SCALAR, minItems=1, maxItems=1000, uniqueItems=True) | {"type": ["array", "string"]},
            "The valid values, whatever their capitals, as a list or an expression that gives one.",
        ),
        "type": described(
            {"enum": ["text", "number", "boolean", "list"], "default": "text"},
            "What is valid. `boolean` takes yes, no, true and false. `list` takes several values, each one "
            "of any `options`.",
        ),
        "ranking": described(FLAG, "The list must hold each option once."),
        "if_missing": described(
            {"type": ["string", "number", "boolean", "array"]},
            "The value with which a loop goes on. The row is still missing, and shows its cause.",
        ),
        "range": described(_RANGE, "The least and the greatest valid number."),
        "unit": described(
            list_of(TEXT, minItems=1, maxItems=16) | {"type": ["array", "string"]},
            "The unit of a number, or a list of words for it. It may be a template. A reply in another unit "
            "is missing. By default, the unit that the prompt asks for.",
        ),
    }
)
_MEASURE = {
    **mapping(
        {
            "value": described(
                TEXT,
                "An expression over the answers, factors, draws, state and `world`. True counts as 1. An "
                "answer with options gives one share for each, named `MEASURE_OPTION`.",
            ),
            "label": described(TEXT, "Its name in words."),
            "range": described(
                _RANGE,
                "Its least and greatest value, which the analysis of missing answers uses. A yes or no has "
                "0 to 1, and a plain answer has its own range. Any other measure has no limits unless you "
                "give them.",
            ),
            "when": described(
                TEXT, "Where this expression is false, the row does not apply. That is not missing."
            ),
            "at": described({"enum": ["end"]}, "Takes the measure once, when the loop has ended."),
        },
        required=["value"],
    ),
    "type": ["string", "object"],
}
_ITEMS = list_of(_SCALAR) | {"type": ["array", "string"]}
_DRAW = mapping(
    {
        "shuffle": described(_ITEMS, "A list, or an expression that gives one, in a random order."),
        "choice": described(_ITEMS, "One item of a list. A plan's cell can name it like a factor."),
        "sample": described(_ITEMS, "`count` different items of a list."),
        "uniform": described(_ITEMS, "A number from the range `[low, high]`."),
        "count": described(whole(1, 1000), "How many items `sample` takes."),
        "per": described(
            list_of(TEXT, default=[], uniqueItems=True), "Factors, or `round`, by which the draw differs too."
        ),
    }
)
_TURN = mapping(dict.fromkeys(("system", "user", "assistant", "tool"), _TEMPLATE), minProperties=1)
CALL_KEYS: Json = {
    "continues": described(
        TEXT,
        "An earlier stage or step, whose messages and reply go before this one's. A step may name itself, "
        "or a later step, to continue from the round before. A `command` starts from a copy of the home that "
        "that one left.",
    ),
    "messages": described(
        list_of(_TURN, minItems=1, maxItems=100),
        "`system`, `user`, `assistant` and `tool` turns, each a template. A turn that comes out empty is "
        "left out, so a factor can move text between turns. A `tool` turn is the result of the call just "
        "made.",
    ),
    "tools": described(
        list_of(_TOOL, maxItems=128) | {"type": ["array", "string"]},
        "Native tools to offer: a list with `name`, `description` (both templates) and `parameters` (a JSON "
        "schema), or an expression that takes such a list from the world. Nothing is executed. A `command` "
        "gets them over MCP instead. Each then has what it `returns`, and perhaps an `error` for where it "
        "`fails`: an expression that is true, or gives the number of its first calls that fail.",
    ),
    "params": described(
        PARAMS, "Sampling parameters, over the endpoint's. A value that is one whole `{{ }}` keeps its type."
    ),
    "function": described(
        TEXT,
        "A template that names `package.module:function`. Where it is not empty, that function answers in "
        "the model's place, as in an audit. It is frozen with the modules of the study folder that "
        "it imports. A rehearsal and `verify` never run it.",
    ),
    "argument": described(
        named(_EXPRESSION, maxProperties=32),
        "Named expressions for that function. It also gets the endpoint's `model` and `api_base`, and a "
        "`gateway` for its model calls.",
    ),
    "command": described(
        list_of(_WORD, minItems=1, maxItems=256),
        "A program and its arguments, each a template. It runs in a sandbox, its model calls go to the "
        "endpoint, and its standard output is the reply.",
    ),
    "home": described(
        TEXT,
        "A folder that the command's first home is a copy of. A file that ends in `.j2` is filled in for "
        "each session, and loses that ending.",
    ),
    "env": described(
        {"type": "object", "additionalProperties": _WORD, "maxProperties": 64},
        "Further variables for the command, each a template. It gets none of yours.",
    ),
    "input": described(
        list_of(_WORD, maxItems=100),
        "Templates for lines of its standard input. Each after the first waits until the model is quiet.",
    ),
    "quiet_s": described(
        {"type": "number", "exclusiveMinimum": 0, "maximum": 600},
        "How long that quiet must last, by default 5.",
    ),
    "limits": described(
        mapping(
            {
                "seconds": described(whole(1, 86_400), "Without its waits for the model. By default 300."),
                "calls": described(whole(0, 10_000), "Model calls, by default 50."),
                "output_kb": described(whole(1, 4096), "Of standard output, by default 1,024."),
                "home_mb": described(whole(1, 2048), "Of its home, by default 100."),
                "memory_mb": described(whole(16, 2**20), "Of all its processes, by default 2,048."),
                "processes": described(whole(1, 4096), "At one time, by default 256."),
            }
        ),
        "A session that passes one is ended, and its answers are missing.",
    ),
    "notes": described(
        list_of(TEXT),
        "Patterns of the files in its home whose changed lines go into the record, by default `*.md` and "
        "`*.txt`. Of other files, only names and sizes do.",
    ),
    "sandbox": described(
        {"type": "boolean"},
        "With `false`, the command can read and change all that you can, and reach the network.",
    ),
    "enforce_schema": described(
        FLAG, "Asks the provider to enforce a JSON schema made from the `json` answers."
    ),
    "cut_off": described(
        {"enum": ["missing", "use"], "default": "missing"},
        "Whether a reply that reached its token limit is missing, or is read.",
    ),
    "answers": described(
        {"type": "object", "additionalProperties": _ANSWER, "minProperties": 1, "maxProperties": 32},
        "Named readings of the reply, each with one source. An answer that no measure and no later call "
        "needs does not count toward the row's status.",
    ),
    "ask_again": described(
        _TEMPLATE,
        "A reminder that is sent once where no answer can be read, but never after a refusal. The second "
        "reply counts.",
    ),
    "when": described(_EXPRESSION, "An expression. Where it is false, the call is skipped."),
    "update": described(
        named(_EXPRESSION), "New values of the state, all computed from the old ones and this call's answers."
    ),
}
"""The keys that make a call: those of a step, and of a stage that has no `steps`."""
_STAGE = mapping(
    {
        "name": described(TEXT, "Also the name of its Snakemake rule, its journals and its table."),
        "cross": described(
            list_of(TEXT, uniqueItems=True),
            "The factors that vary within a world. By default, those that the stage needs.",
        ),
        "where": described(
            _EXPRESSION, "An expression over those factors. A cell for which it is false is not run."
        ),
        "samples": described(
            whole(1, 100),
            "Separate calls of each cell. They are averaged within a world, and never count as more worlds. "
            "By default 1, or as many as a stage that it uses.",
        ),
        "by": described(
            NAME,
            "The id of one endpoint that answers for all, as a judge. Or a factor whose levels are ids: "
            "each cell then goes to its level's endpoint.",
        ),
        "uses": described(
            named(_USE, maxProperties=16),
            "Named answers of earlier stages, from the same world, endpoint and sample.",
        ),
        "draws": described(
            named(_DRAW, maxProperties=32),
            "Named random values. Each is new for every world and sample, and the same in every cell.",
        ),
        **CALL_KEYS,
        "rounds": described(whole(1, 500), "The most rounds of a loop. `round` counts from 1."),
        "until": described(
            _EXPRESSION,
            "An expression that ends the loop sooner. Later rounds do not apply, and are not missing.",
        ),
        "state": described(
            named(_EXPRESSION, maxProperties=32),
            "Named expressions for the first values that a loop carries along.",
        ),
        "steps": described(
            list_of(
                mapping({"name": TEXT, "by": NAME, **undescribed(CALL_KEYS)}, required=["name"]),
                minItems=1,
                maxItems=16,
            ),
            "The calls of one round. Each has a `name`, perhaps `by`, and the keys from `continues` to "
            "`update`.",
        ),
        "measures": described(
            named(_MEASURE, maxProperties=32),
            "What a plan compares. Each is an expression, or a mapping with the keys below.",
        ),
    },
    required=["name"],
)

KEYS: Json = {
    "worlds": described(_WORLDS, "The cases on which every condition is tried."),
    "factors": described(
        named(list_of(_SCALAR, minItems=1, maxItems=MAX_LEVELS), maxProperties=MAX_FACTORS),
        "What is varied, each with a list of up to 64 levels. A level is one short line without `/`. In "
        "place of a list, `$endpoint` gives the ids of the endpoints that are studied.",
    ),
    "texts": described(
        named(_TEMPLATE, maxProperties=64),
        "Named templates. Any message, and any later text, can use one as `{{ NAME }}`.",
    ),
    "code": described(
        list_of(TEXT, default=[], uniqueItems=True, maxItems=64),
        "Files and folders of your own program, which are frozen and published. A `command` finds them at "
        "the same paths in its home.",
    ),
    "code_in": described(
        {
            **TEXT,
            "default": ".",
            "pattern": r"^(\.|\w[\w .-]*(/\w[\w .-]*)*)\Z",
            "fix": "give a folder such as examples/agent",
        },
        "The folder in which `code`, `home` and a function's modules lie, if not the study folder itself.",
    ),
    "stages": described(
        list_of(_STAGE, minItems=1, maxItems=16, needed=True), "The kinds of call, in their order."
    ),
    "plan": described(
        {"type": ["object", "string"], "material": True},
        "The analysis plan, in place or as a file's path. A pilot and `preview` need none.",
    ),
}
