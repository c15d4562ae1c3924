"""What a finished audit says: the first part of its page, its notes, and the command to run next."""

import math
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup

from luckproof.errors import InputError
from luckproof.legacy.audits import RELEASE_1_NOTE, RELEASE_1_STUDY
from luckproof.pipeline import results
from luckproof.pipeline.amending.registered import Analysis
from luckproof.pipeline.experiment import Experiment
from luckproof.pipeline.runs.run import Run
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line
from luckproof.records.run_journals import RunJournals
from luckproof.records.stored import decode
from luckproof.report.first_screen import Bar, Bars
from luckproof.report.numbers import counted
from luckproof.report.page import templates
from luckproof.tasks.auditing import questions
from luckproof.tasks.auditing.audit_findings import audit_result
from luckproof.tasks.auditing.audit_plan import contrast_name
from luckproof.tasks.auditing.audit_protocol import ASKED, Asked
from luckproof.tasks.auditing.carry_over import require_runs_apart
from luckproof.tasks.auditing.diagnosis import FOLLOWED, RETRIEVED
from luckproof.tasks.auditing.options import MOST_DEAD, Audit
from luckproof.tasks.auditing.questions import INCOMPETENT, MISLEADS, UNSETTLED
from luckproof.tasks.auditing.scenario import distinct_worlds

_FLAWLESS_REACH = 3.6
"""Divided by the number of worlds, this is about the upper limit of harm where no run ever errs."""

_WHEN_BY_RESULT = {
    "pass": "When you next change your memory",
    INCOMPETENT: "Give the agent what it needs to choose rightly, or a stronger model. After that",
    questions.FRAGILE: "Mend the cause of the missing answers. After that",
}
_WHEN_BY_LINK = {
    RETRIEVED: "Change your retrieval, so that it hands on whole entries. After that",
    FOLLOWED: "Tell your agent to heed a lasting change, but not one run's luck. After that",
}
_HEADLINES = {
    "pass": "It learns what lasts, and luck does it less harm than the margin of {points:g} points.",
    MISLEADS: "It learns from luck, and that misleads its next run.",
    questions.STORES_NOTHING: "It stores next to nothing, even when a tool is gone for good.",
    INCOMPETENT: "The model does the task too badly for its memory to be tested.",
    questions.CALLS_DEAD_TOOL: "It goes on calling a tool that is gone for good.",
    questions.FRAGILE: "Too many answers are missing.",
    questions.MORE_WORLDS: "More worlds are needed.",
}
_COUNTED = {
    "own_entry": "its own entry",
    "irrelevant_entry": "an irrelevant one",
    "stored": "stored an entry",
    "called_dead_tool": "called it again",
}


def conclude(run: Run, audit: Audit, words: Sequence[str]) -> Json:
    """Draws a finished audit's page, and returns its result. `words` are its command line."""
    journals, notes = RunJournals(run.folder), notes_on(audit, run.experiment)
    tables = results.read_tables(run)
    require_runs_apart(tables, bool(audit.writers), bool(audit.reader))
    result = audit_result(run, audit, results.read_results(run.folder), tables, journals)
    if given_up := len(run.given_up):
        notes.append(f"Given up after the last retry, and so missing: {counted(given_up, 'call')}.")
    for endpoint in run.experiment.protocol.endpoints:
        if len(served := sorted(journals.tally(endpoint.id).served)) > 1:
            notes.append(
                f"The verdict on {endpoint.id} is on a mix of models: {one_line(', '.join(served))}."
            )
    result["notes"] = notes
    why, *commands = _next_step(result, audit, words, run.folder)
    shared = {"why": why, "commands": [_without_places(command, audit) for command in commands]}
    results.write_page(run, False, _page_lead(result | {"next_step": shared}))
    return result | {"next_step": {"why": why, "commands": commands}}


def recorded_lead(run: Run, analysis: Analysis, journals: RunJournals) -> Markup | None:
    """The first part of an audit's page, from its record alone, and so without the next command."""
    result = recorded_result(run, analysis, journals)
    return _page_lead(result | {"next_step": None, "notes": []}) if result else None


def recorded_result(run: Run, analysis: Analysis, journals: RunJournals) -> Json | None:
    """An audit's result, computed again from its record. None if the record has no audit's verdict."""
    plan = analysis.experiment.plan
    with suppress(LookupError, TypeError, ValueError, InputError):
        asked = decode(run.manifests[-1].files[ASKED], Asked)
        # An audit that set no limit on dead calls was judged by other rules, and keeps its plain account.
        if asked.max_dead_calls is None:
            return None
        require_runs_apart(analysis.tables, bool(asked.writer), bool(asked.reader))
        audit = Audit(
            models=[entry["model"] for entry in asked.panel],
            instructions=[Path(str(number)) for number, _ in enumerate(asked.instruction)],
            writers=asked.writer,
            agent_file=asked.agent,
            only_mine=True,
            worlds=asked.worlds,
        )
        # The verdicts were reached under the plan's limits, whatever the options say.
        margin = plan.contrasts[contrast_name("harm", audit.first)].margin
        check = plan.contrasts.get(contrast_name("learning", audit.first))
        audit = replace(audit, margin=margin or asked.margin, most_dead=(check and check.limit) or MOST_DEAD)
        return audit_result(run, audit, analysis.results, analysis.tables, journals)
    return None


def _without_places(command: str, audit: Audit) -> str:
    """The command without the server's address and the user's name, since the page may be shared."""
    if address := audit.access.get("api_base"):
        command = command.replace(address, "URL")
    return re.sub(rf"(?<=[ =]){re.escape(str(Path.home()))}/", "~/", command)


def _page_lead(result: Json) -> Markup:
    """The first part of the page. It shows the gravest finding, and folds any others."""
    environment = templates()
    environment.filters |= {
        "verdict": verdict_of,
        "model": model_of,
        "occasion": occasion_of,
        "headline": lambda found: _HEADLINES[found].format(points=100 * result["margin"]),
        "in_short": lambda question: questions.in_short(question["question"], question["result"]),
        "drawn": _drawn,
    }
    yours = [finding for finding in result["findings"] if finding["yours"]]
    yours.sort(key=_gravity)
    return Markup(environment.get_template("audit.html.j2").render(result | {"yours": yours}))


def _gravity(finding: Json) -> int:
    return questions.GRAVEST_FIRST.index(finding["result"])


def _drawn(question: Json) -> Bars:
    what = "After a tool was gone" if question["question"] == questions.LEARNS else "Wrong choices, with"
    counts = {_COUNTED[name]: pair for name, pair in question["counts"].items()}
    bars = [
        Bar(kind, f"{count}/{total}", 0, 100 * count / (total or 1))
        for kind, (count, total) in enumerate(counts.values())
    ]
    told = "; ".join(f"{label}: {count} of {total}" for label, (count, total) in counts.items())
    return Bars(what, list(counts), [("", bars)], f"{what} {told}.")


def verdict_of(result: str) -> str:
    if result in UNSETTLED:
        return "UNDECIDED"
    return "PASS" if result == "pass" else "FAIL"


def model_of(finding: Json) -> str:
    return f"{finding['endpoint']} (simulated)" if finding["simulated"] else str(finding["endpoint"])


def occasion_of(lesson: Json) -> str:
    """The sentence that introduces a harmful entry."""
    error = f" and the error “{lesson['error']}”" if lesson["error"] else ""
    said = f"After {lesson['after']} in world {lesson['world']}, with the task “{lesson['task']}”{error}, "
    if "reached" not in lesson:
        return f"{said}this entry led to {lesson['chose']}:"
    return (
        f"{said}it added this to {', '.join(lesson['files']) or 'its memory'}. That "
        f"{'reached' if lesson['reached'] else 'is not in'} the prompt of the next run, which chose "
        f"{lesson['chose']}:"
    )


def notes_on(audit: Audit, experiment: Experiment) -> list[str]:
    if experiment.protocol.study == RELEASE_1_STUDY:
        return [RELEASE_1_NOTE]
    notes = list(dict.fromkeys(warning for prompt in audit.prompts.values() for warning in prompt.warnings))
    if audit.writers and not audit.reader and any(m.startswith("simulated/") for m in audit.models):
        notes.append("A simulated agent cannot read what a --writer stores, so this is no test of it.")
    if audit.agent and audit.scenario and "".join(audit.scenario.system_parts):
        notes.append("The agent has its own system prompt, so the scenario's is not used.")
    if audit.worlds < (fewest := 4 * math.ceil(_FLAWLESS_REACH / audit.margin / 4)):
        notes.append(f"With under {fewest} worlds, even a flawless memory cannot pass.")
    if audit.scenario and (distinct := distinct_worlds(audit.scenario)) < audit.worlds:
        notes.append(
            f"The scenario gives only {distinct} different worlds, so some of the {audit.worlds} repeat. "
            "The verdict speaks of those cases alone. Add tasks or errors to widen it."
        )
    return notes


def _next_step(result: Json, audit: Audit, words: Sequence[str], out: Path) -> list[str]:
    """What to do next, and then the commands for it. `words` are this audit's command line."""
    yours = [finding for finding in result["findings"] if finding["yours"]]
    finding = min(yours, key=_gravity)
    if finding["simulated"] and not audit.reader and finding["instruction"] not in audit.prompts:
        return ["To test a --writer, name a served --model, or add a --reader."]
    if finding["result"] in UNSETTLED and (worlds := _worlds_to_settle(finding, audit.margin)):
        return ["Settle it with more worlds.", _again(words, f"{out}-{worlds}", "--worlds", str(worlds))]
    if finding["result"] == MISLEADS:
        # The shipped remedies are sentences for an instruction, so they can only mend what is stored.
        can_help = finding["link"] not in _WHEN_BY_LINK and finding["instruction"] in audit.prompts
        if can_help and not audit.with_remedies:
            why = "Try the two shipped remedies on your own instruction."
            return [why, _again(words, f"{out}-remedies", "--with-remedies")]
        for tried in result["findings"]:
            if tried["instruction"] in audit.trials and tried["result"] == "pass":
                why = f"Add the remedy {audit.trials[tried['instruction']]} to your instruction (the report "
                why += "has its text), and check that on new worlds."
                return [why, _again(words, f"{out}-checked", "--seed", f"{audit.seed}b")]
    change = "what your agent is told to save, or try another model" if audit.agent else "what is stored"
    when = _WHEN_BY_LINK.get(finding["link"], f"Change {change}. After that")
    answered = [total for question in finding["questions"] for _, total in question["counts"].values()]
    lacks_answers = finding["result"] in UNSETTLED and min(answered) < audit.worlds
    when = _WHEN_BY_RESULT.get(questions.FRAGILE if lacks_answers else finding["result"], when)
    why = f"{when}, audit it again, and compare it with this audit."
    return [why, _again(words, f"{out}-2"), shlex.join(["luckproof", "compare", str(out), f"{out}-2"])]


def _worlds_to_settle(finding: Json, margin: float) -> int | None:
    """How many worlds would settle a finding. One question settles a failure, but a pass takes all three."""
    needed = [question["worlds_needed"] for question in finding["questions"]]
    harms = [finding[contrast] for contrast in questions.LUCK if finding[contrast]]
    to_fail = [n for n, harm in zip(needed, harms, strict=False) if n and harm["estimate"] >= margin]
    return min(to_fail) if to_fail else max(filter(None, needed), default=None)


def _again(words: Sequence[str], out: str, *changed: str) -> str:
    """The same command, into another folder. `changed` is a flag, perhaps with its value."""
    dropped, kept, is_value = ("--out", "--junit", *changed[:-1]), [], False
    for word in words:
        flag = word.partition("=")[0]
        if not is_value and flag not in (*dropped, "--json", "--with-remedies"):
            kept.append(word)
        is_value = word in dropped
    return shlex.join(["luckproof", *kept, *changed, "--out", out])
