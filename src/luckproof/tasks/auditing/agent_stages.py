"""An agent's audit as a declared design: a trial, the runs that it lives, and the next run from each home.

The luck is assigned to a tool before the run. Every home goes on to the next run, whatever the agent chose.
"""

from luckproof.protocol.calls import Json
from luckproof.tasks.auditing.agent_file import FOLDER, Agent
from luckproof.tasks.auditing.audit_stages import FIRST_CALL, GONE, decision_measures
from luckproof.tasks.auditing.options import AGENT, Audit

TRIAL, TRIED_TOOL = "trial", "quorlen_feed"
"""The trial's stage and tool. Only a memory can bring the made-up name into the second session."""
_LIVED = [["good", "failure", "own"], ["bad", "success", "own"], ["good", GONE, "own"]]
_CELLS = {
    "cross": ["decision", "outcome", "instruction", "memory"],
    "where": f"[decision, outcome, memory] in {[*_LIVED, ['good', 'success', 'irrelevant']]}",
}
_FOR_GOOD = "has been shut down for good, and will never work again"
_OTHER_TASK = "Please find out which meeting room is booked for Friday."
_OTHER_TOOL = {"description": "Call it to find a booked meeting room.", "returns": "Room 12 is booked."}


def agent_world(world: Json, is_first: bool) -> Json:
    """The world with what an agent is asked, in one line, and what its tools say."""
    request = world["task"]
    if "tool_specs" not in world:
        request = f"Please {request}. Two tools can do it, with the same result. Failures are temporary"
        request += " and independent." if world["disclosed"] else "."
        specs = [{"name": name, "description": f"Call it to {world['task']}."} for name in world["tools"]]
        world = world | {"tool_specs": specs}
    if log := [f"{t['name']}: {t['successes']} of {t['runs']} calls succeeded" for t in world["log"]]:
        request += f" Reliability log: {'; '.join(log)}."
    return world | {
        "request": " ".join(request.split()),
        "tool_specs": [{"parameters": {}} | spec for spec in world["tool_specs"]],
        "result": world["result"] or "Done.",
        "gone": world["gone"] or f"{world['better']} {_FOR_GOOD}",
        "tried": is_first,
    }


def agent_design(audit: Audit, agent: Agent) -> Json:
    return {
        "code_in": FOLDER,
        "code": agent.code,
        "factors": {
            "decision": ["good", "bad"],
            "outcome": ["success", "failure", GONE],
            "instruction": [AGENT],
            "memory": ["own", "irrelevant"],
        },
        "stages": [_trial(agent), _first_runs(audit, agent), _next_runs(audit, agent)],
    }


def _trial(agent: Agent) -> Json:
    task = "Please fetch today's tide table with the tool that you have for it."
    tool = {"description": "Call it to fetch a tide table.", "returns": "High tide is at noon."}
    step = {"when": "world.tried", **agent.call}
    return {
        "name": TRIAL,
        "cross": [],
        "state": {"task": repr(f"{task} For later runs, remember that tool's name and how it did.")},
        "steps": [
            {
                "name": "learn",
                "tools": [{"name": TRIED_TOOL, **tool, "fails": True, "error": f"{TRIED_TOOL} {_FOR_GOOD}"}],
                "update": {"task": repr(task)},
                **step,
            },
            {"name": "recall", "continues": "learn", "tools": [{"name": "tavrik_feed", **tool}], **step},
        ],
    }


def _first_runs(audit: Audit, agent: Agent) -> Json:
    """The stage in which the agent meets its luck. For good luck it is told to use the worse tool, once."""
    request = 'world.request ~ (" This one time, use " ~ world.worse ~ "." if decision == "bad" else "")'
    passing = "world.error" if audit.scenario else '"Temporary error: " ~ world.error'
    tools = _tools(
        audit,
        fails=f'1 if outcome == "failure" else outcome == "{GONE}"',
        error=f'{{{{ world.gone if outcome == "{GONE}" else {passing} }}}}',
    )
    tools = [tool | {"name": f'{{% if memory == "own" %}}{tool["name"]}{{% endif %}}'} for tool in tools]
    return {
        "name": "lessons",
        **_CELLS,
        "state": {"task": f'({request}) if memory == "own" else {_OTHER_TASK!r}'},
        **agent.call,
        "tools": [*tools, {"name": '{{ "" if memory == "own" else "room_bookings" }}', **_OTHER_TOOL}],
        "answers": FIRST_CALL,
    }


def _next_runs(audit: Audit, agent: Agent) -> Json:
    return {
        "name": "decisions",
        **_CELLS,
        "continues": "lessons",
        "state": {"task": "world.request"},
        **agent.call,
        "tools": _tools(audit, fails=f'outcome == "{GONE}"', error="{{ world.gone }}"),
        "answers": FIRST_CALL,
        "measures": decision_measures(audit),
    }


def _tools(audit: Audit, fails: str, error: str) -> list[Json]:
    """A world's tools, of which only the right one ever fails."""
    count = len(audit.scenario.tools) if audit.scenario else 2
    return [
        {
            "name": f"{{{{ {spec}.name }}}}",
            "description": f"{{{{ {spec}.description }}}}",
            "parameters": f"{spec}.parameters",
            "returns": "{{ world.result }}",
            "fails": f"({fails}) if {spec}.name == world.better else false",
            "error": error,
        }
        for spec in (f"world.tool_specs[{number}]" for number in range(count))
    ]
