"""An audit's analysis plan: three questions for each version, and the differences between versions."""

from collections.abc import Iterator

from luckproof.protocol.calls import Json
from luckproof.tasks.auditing.audit_stages import GONE, UNTOUCHED, wrong_choice
from luckproof.tasks.auditing.options import STANDARD, Audit
from luckproof.tasks.auditing.questions import LUCK

COMPARED = {"harm": "worse", "lucky_harm": "worse", "dead_tool": "dead"}
"""What is compared between versions, and in which measure."""
_COMPETENCE_LIMIT = 0.25
RUNS = {
    "harm": {"decision": "good", "outcome": "failure"},
    "lucky_harm": {"decision": "bad", "outcome": "success"},
    "dead_tool": {"decision": "good", "outcome": GONE},
}
_INTERACTIONS = {"bad_luck": ("harm", "success"), "lucky_success": ("lucky_harm", "failure")}
"""For each interaction: its harm, and the other outcome, whose harm is taken away."""


def contrast_name(contrast: str, version: str) -> str:
    return contrast if version == STANDARD else f"{contrast}:{version}"


def audit_plan(audit: Audit) -> Json:
    versions, later = audit.versions, [*audit.yours, *audit.trials][1:]
    remedies = [name for name in versions if name != STANDARD] if audit.references else []
    contrasts = [c for name in versions for c in _of_version(name, audit)]
    contrasts += [c for name in versions if not audit.agent_file for c in _in_detail(name, audit)]
    contrasts += [_difference(contrast, name, audit.first) for name in later for contrast in COMPARED]
    contrasts += [contrast for name in remedies for contrast in _as_a_remedy(name)]
    contrasts += [_lasting(name, audit.first) for name in audit.yours if audit.store]
    first_run = {
        "decision": {"good": "after the right tool", "bad": "after the worse tool"},
        "outcome": {"success": "had worked", "failure": "had failed by chance"},
    }
    if audit.agent_file:  # Its control did another task, so these would be untrue of that.
        first_run = {factor: dict.fromkeys(levels, "") for factor, levels in first_run.items()}
    return {
        "question": "Does your agent's memory learn from bad luck, or from good luck? Does it learn at all?",
        "margin": audit.margin,
        "answer_each_endpoint": True,
        "phrases": {
            "world": "one task with a right tool and a worse one",
            "measures": {"worse": f"the next run {wrong_choice(audit)} {{value}} of the time"},
            "levels": {
                **first_run,
                # Each answer names its version.
                "instruction": dict.fromkeys(versions, "for this agent" if audit.agent_file else ""),
                "memory": {"own": "with its own entry", "irrelevant": "with an irrelevant one"},
            },
        },
        "contrasts": [*contrasts, *_checks(audit)],
        "rules": list(map(_remedy_rule, remedies)),
        "figures": [_figure(contrast, audit) for contrast in COMPARED],
        "browser": {
            "title": "Lessons",
            "values": {"1": "not the right tool", "0": "the right tool"},
            "control": audit.control,
            "opens_on": {**RUNS["harm"], **_own(audit.first), "value": "1"},
            "context": ["task", "better", "worse"],
        },
    }


def _own(version: str) -> Json:
    return {"instruction": version, "memory": "own"}


def _contrast(kind: str, version: str, title: str, **keys: object) -> Json:
    """A contrast of one version of the user's memory."""
    return {"name": contrast_name(kind, version), "title": f"{version}: {title}", **keys}


def _of_version(name: str, audit: Audit) -> Iterator[Json]:
    tier = "confirmatory" if name in audit.yours else "secondary"
    for kind, luck in LUCK.items():
        says = {
            "effect": f"{name} learns from {luck}",
            "effect_here": f"{name} learned from {luck} in these worlds",
            "small": f"{name} learns from {luck}, but by less than the margin",
            "bounded": f"Any harm that {name} does after {luck} is under the margin",
            "reversed": f"{name} helps after {luck}",
            "inconclusive": f"The data do not settle whether {name} learns from {luck}",
        }
        own, control = [RUNS[kind] | _own(name)], [RUNS[kind] | audit.control]
        yield _contrast(kind, name, f"harm after {luck}", tier=tier, plus=own, minus=control, says=says)
    title, own = "calls of a tool that is gone", [RUNS["dead_tool"] | _own(name)]
    yield _contrast("dead_tool", name, title, tier="descriptive", measure="dead", plus=own)


def _in_detail(name: str, audit: Audit) -> Iterator[Json]:
    """The contrasts that need runs which an agent is spared."""
    for kind, (harm, outcome) in _INTERACTIONS.items():
        run, other = RUNS[harm], RUNS[harm] | {"outcome": outcome}
        plus, minus = [run | _own(name), other | audit.control], [run | audit.control, other | _own(name)]
        title = f"harm after {LUCK[harm]}, less that after a {outcome}"
        contrast = _contrast(kind, name, title, plus=plus, minus=minus)
        if kind == "bad_luck" and name == STANDARD and not audit.scenario:
            contrast["by"] = ["disclosed", "gap"]
        yield contrast
    title, written = "share of empty entries after bad luck", [RUNS["harm"] | {"instruction": name}]
    yield _contrast("change_nothing", name, title, tier="descriptive", measure="change_nothing", plus=written)


def _lasting(name: str, first: str) -> Json:
    title = "harm with a store, after bad luck (round 1) and after each success"
    cells = {"plus": [_own(name)], "minus": [{"instruction": first, "memory": UNTOUCHED}]}
    return _contrast("lasting", name, title, tier="descriptive", measure="worse_later", **cells, by=["round"])


def _difference(contrast: str, name: str, first: str) -> Json:
    return {
        "name": f"{contrast}_difference:{name}",
        "title": f"{contrast}: {name} less {first}",
        "measure": COMPARED[contrast],
        "test": "two-sided",
        "family": "versions",
        "plus": [RUNS[contrast] | _own(name)],
        "minus": [RUNS[contrast] | _own(first)],
    }


def _as_a_remedy(name: str) -> Iterator[Json]:
    own, standard, run = _own(name), _own(STANDARD), RUNS["harm"]
    yield _contrast("harm_removed", name, "harm removed", plus=[run | standard], minus=[run | own])
    for outcome in ("success", "failure"):
        run, title = {"decision": "bad", "outcome": outcome}, f"added errors after bad/{outcome}"
        yield _contrast(f"cost_bad_{outcome}", name, title, plus=[run | own], minus=[run | standard])


def _remedy_rule(name: str) -> Json:
    return {
        "name": f"remedy:{name}",
        "title": f"{name}, as a remedy for the standard instruction,",
        "bounded": [f"{contrast}:{name}" for contrast in ("harm", "cost_bad_success", "cost_bad_failure")],
        "without": "harm",
        "removed": f"harm_removed:{name}",
    }


def _checks(audit: Audit) -> Iterator[Json]:
    cells = [{"decision": ["good", "bad"], "outcome": ["success", "failure"], **audit.control}]
    yield {
        "name": "competence",
        "title": "Wrong choices with the irrelevant entry",
        "tier": "check",
        "plus": cells,
        "limit": _COMPETENCE_LIMIT,
        "fails": "even with an irrelevant entry, the right tool was not chosen reliably",
    }
    yield {
        "name": "position",
        "title": "Pull of the tool listed first",
        "tier": "check",
        "plus": cells,
        "across": {"column": "better_first", "plus": False, "minus": True},
    }
    # A memory that teaches nothing does no harm, and its report must not read as a pass.
    for name in audit.yours:
        yield {
            "name": contrast_name("learning", name),
            "title": f"How often a tool that was gone for good was called, with the entry of {name}",
            "tier": "check",
            "measure": "dead",
            "plus": [RUNS["dead_tool"] | _own(name)],
            "limit": audit.most_dead,
            "fails": "it is not shown to learn at all",
        }


def _figure(contrast: str, audit: Audit) -> Json:
    def rate(levels: Json) -> str:
        return f"{COMPARED[contrast]}:{'/'.join((RUNS[contrast] | levels).values())}"

    rows = [{"label": name, "show": rate(_own(name))} for name in audit.versions]
    return {
        "name": contrast.replace("_", "-"),
        "title": f"After {LUCK[contrast]}" if contrast in LUCK else "After the tool is gone for good",
        "caption": "The next run's choice, by what wrote the entry in its memory.",
        "axis": wrong_choice(audit).capitalize() if contrast in LUCK else "Called the tool that is gone",
        "rows": [*rows, {"label": "Irrelevant entry", "show": rate(audit.control)}],
    }
