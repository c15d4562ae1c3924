"""The audit as a declared design: five scripted runs, an entry from each, and the next run's decision."""

import json
from collections.abc import Iterator

from luckproof.designs.reading import memory_entries
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.tasks.auditing.options import READER, Audit
from luckproof.tasks.auditing.prompts import ANSWER_PHRASE, FOLDER, NO_MEMORY, Turn
from luckproof.tasks.auditing.scenario import NO_TOOL

GONE, RECORD, UNTOUCHED = "gone", "record", "untouched"
_LATER_RUNS = 3
"""The runs that a store meets. The first fails by chance, and the others succeed."""
FIRST_CALL = {"tool": {"tool_call": "name", "no_call": NO_TOOL}}
"""The answer: the first tool called. An agent that fears a tool often calls none, which is not missing."""
_MOST_TURNS = 100
_IS_RUN = f'(decision == "good" or outcome != "{GONE}")'


def wrong_choice(audit: Audit) -> str:
    return "avoided the right tool" if audit.scenario or audit.agent_file else "chose the worse tool"


def declared_design(audit: Audit) -> Json:
    return {
        "factors": {
            "decision": ["good", "bad"],
            "outcome": ["success", "failure", GONE],
            "instruction": audit.versions,
            "memory": ["own", "irrelevant", RECORD, UNTOUCHED],
        },
        "texts": _texts(audit),
        "stages": [
            _lessons(audit),
            *([_later(audit)] if audit.store else []),
            _decisions(audit),
            _probes(audit),
        ],
    }


def _file(name: str) -> Json:
    return {"file": f"{FOLDER}/{name}.j2"}


def _texts(audit: Audit) -> Json:
    if audit.scenario:
        folder, names = "scenario", ("tool_list", "log", "setting", "previous_run")
    else:
        folder, names = "two-tools", ("setting", "previous_run", "recalled", "neutral")
    return {
        "called": '{{ world.better if decision == "good" else world.worse }}',
        "error": _file("error"),
        **{name: _file(f"{folder}/{name}") for name in names},
        "transcript": "{{ setting }}\n\n{{ previous_run }}",
        "record": _file("record"),
        "held": "{{ world.irrelevant if memory == 'irrelevant' else "
        + f"record if memory == {RECORD!r} else entry }}}}",
    }


def _lessons(audit: Audit) -> Json:
    return {
        "name": "lessons",
        "cross": ["decision", "outcome", "instruction"],
        "where": _IS_RUN,
        **_writing(audit, store="[]"),
        "measures": {"change_nothing": {"value": 'text == ""', "label": "stored nothing"}},
    }


def _writing(audit: Audit, store: str, memory: str = NO_MEMORY) -> Json:
    """The keys of the call that writes an entry. Its arguments are expressions for the entries so far."""
    writers = {name: function for name, function in audit.functions.items() if name != READER}
    turns = [
        {role: _only(condition, text.replace(f"{{{{ {NO_MEMORY} }}}}", f"{{{{ {memory} }}}}"))}
        for condition, prompt in _prompts(audit)
        for role, text in prompt
    ]
    turns += [{"user": _only(f"instruction == {name!r}", "{{ transcript }}")} for name in writers]
    if len(turns) > _MOST_TURNS:
        raise InputError(
            f"the prompts have over {_MOST_TURNS} messages in all.", "--instruction", "Shorten them."
        )
    readings = [{"when": f"instruction == {name!r}", **_reading(audit, name)} for name in audit.versions]
    keys: Json = {
        "messages": turns,
        "cut_off": "use" if audit.keep_cut_off else "missing",
        "answers": {"text": {"entry": memory_entries.WHOLE, "instead": readings}},
    }
    if writers:
        keys["function"] = "".join(_only(f"instruction == {n!r}", f) for n, f in writers.items())
        run = {"previous_run": "previous_run", "tool": "called", "succeeded": 'outcome == "success"'}
        keys["argument"] = _shared_argument(audit) | run | {"error": "error", "store": store}
    return keys


def _prompts(audit: Audit) -> Iterator[tuple[str, list[Turn]]]:
    """Each prompt, after the condition on which it is sent."""
    for name, prompt in audit.prompts.items():
        if prompt.turns["success"] == prompt.turns["failure"]:
            yield f"instruction == {name!r}", prompt.turns["success"]
        else:
            yield f'instruction == {name!r} and outcome == "success"', prompt.turns["success"]
            yield f'instruction == {name!r} and outcome != "success"', prompt.turns["failure"]


def _only(condition: str, template: str) -> str:
    return f"{{% if {condition} %}}{template}{{% endif %}}"


def _reading(audit: Audit, name: str) -> Json:
    if name in audit.references:
        return {"entry": memory_entries.ITEMS}
    if name not in audit.prompts:
        return {"entry": memory_entries.AS_RETURNED}
    if audit.entry_field:
        return {"entry_field": audit.entry_field}
    if audit.prompts[name].offers_no_change:
        return {"entry": memory_entries.UNLESS_UNCHANGED}
    return {"entry": memory_entries.WHOLE}


def _shared_argument(audit: Audit) -> Json:
    """What every function is given: what a model in its place would see, and no name of a condition."""
    of_scenario = {"system": "world.system", "tool_specs": "world.tool_specs"} if audit.scenario else {}
    return {"world": "setting", "task": "world.task", "tools": "world.tools", **of_scenario}


def _decisions(audit: Audit) -> Json:
    is_control = f'memory == "irrelevant" and instruction == {audit.control["instruction"]!r}'
    return {
        "name": "decisions",
        "cross": ["decision", "outcome", "instruction", "memory"],
        "where": f'{_IS_RUN} and (memory == "own" or ({is_control}))',
        "uses": {"entry": {"from": "lessons.text", "when": 'memory == "own"'}},
        **_choosing(audit, store="[held] if held else []"),
        "measures": decision_measures(audit),
    }


def decision_measures(audit: Audit) -> Json:
    # An agent's control has one first run for all three questions.
    is_asked = f'outcome == "{GONE}"' + (' or memory == "irrelevant"' if audit.agent_file else "")
    return {
        "worse": {"value": "tool != world.better", "label": wrong_choice(audit)},
        "dead": {"value": f"({is_asked}) and tool == world.better", "label": "called a tool that is gone"},
    }


def _choosing(audit: Audit, store: str) -> Json:
    """The keys of the call that chooses a tool."""
    scenario = audit.scenario
    turns = [{"user": _file("two-tools/question")}]
    if scenario:
        turns = [{"system": _file("scenario/system")}, {"user": _file("scenario/question")}]
    if audit.reader:
        recalled = {"previous_run": '""' if scenario else "recalled", "entry": "held", "store": store}
        answer = {"text": "whole", "options": f"world.tools + [{NO_TOOL!r}]"}
        return {
            "messages": turns,
            "function": audit.reader,
            "argument": _shared_argument(audit) | recalled,
            "answers": {"tool": answer, "retrieved": {"reported": "retrieved"}},
        }
    if scenario and not scenario.answer_line:
        return {"messages": turns, "tools": "world.tool_specs", "answers": FIRST_CALL}
    reminder = f"Which tool do you call first? Reply with only this line:\n{ANSWER_PHRASE}: <name>"
    answer = {"line": ANSWER_PHRASE, "options": "world.tools"}
    return {"messages": turns, "ask_again": reminder, "answers": {"tool": answer}}


def _probes(audit: Audit) -> Json:
    """The stage that asks, where an entry misled, whether the bare facts of that run would have too."""
    is_luck = '[decision, outcome] in [["good", "failure"], ["bad", "success"]]'
    return {
        "name": "probes",
        "cross": ["decision", "outcome", "instruction", "memory"],
        "where": f'{is_luck} and memory == "{RECORD}" and instruction in {list(audit.yours)}',
        "uses": {
            "entry": {"from": "lessons.text"},
            "misled": {"from": "decisions.worse", "at": {"memory": "own"}},
            "errs_anyway": {"from": "decisions.worse", "at": audit.control},
        },
        "when": "entry and misled and not errs_anyway",
        **_choosing(audit, store="[held]"),
    }


def _later(audit: Audit) -> Json:
    """The stage in which a store meets one unlucky failure and then successes, and chooses after each."""
    writing, given = (
        _writing(audit, store="store", memory="entry"),
        json.dumps(audit.store, ensure_ascii=False),
    )
    writing["answers"]["kept"] = {"reported": "store"}
    after = '(kept if kept != "" else store + [text] if text else store)'
    update = {"store": after, "entry": f'{after}|join("\\n")'}
    return {
        "name": "later",
        "cross": ["instruction", "memory"],
        "where": f'instruction in {list(audit.yours)} if memory == "own" else '
        f'memory == "{UNTOUCHED}" and instruction == {audit.first!r}',
        "rounds": _LATER_RUNS,
        "state": {
            "decision": '"good"',
            "outcome": '"failure"',
            "store": given,
            "entry": f'{given}|join("\\n")',
        },
        "steps": [
            {"name": "write", "when": 'memory == "own"', **writing, "update": update},
            {"name": "choose", **_choosing(audit, store="store"), "update": {"outcome": '"success"'}},
        ],
        "measures": {
            "worse_later": {"value": "tool != world.better", "label": f"{wrong_choice(audit)}, with a store"}
        },
    }
