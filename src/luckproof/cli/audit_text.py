"""What `luckproof audit` says to people, and to CI as a JUnit file."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from luckproof.analysis.results import EFFECT, EFFECT_HERE, SMALL
from luckproof.errors import InputError
from luckproof.pipeline.describing.progress_screen import print_table
from luckproof.pipeline.forecast import Forecast, assumptions, dollars
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line
from luckproof.records.outputs import write_named
from luckproof.report.numbers import interval
from luckproof.tasks.auditing.audit_page import model_of, occasion_of, verdict_of
from luckproof.tasks.auditing.options import Audit
from luckproof.tasks.auditing.questions import MISLEADS, Entries

_MOST_GROUPS = 4
_LESSON_CHARACTERS = 500
_WIDTH = 100
_COMPARED = {
    "harm": "Wrong choices after bad luck",
    "lucky_harm": "Wrong choices after good luck",
    "dead_tool": "Calls of the dead tool",
}


def write_result(path: Path, result: Json) -> None:
    cases = []
    for finding in (finding for finding in result["findings"] if finding["yours"]):
        group = f"{model_of(finding)}.{finding['instruction']}"
        for question in finding["questions"]:
            cases.append(Element("testcase", classname=group, name=question["question"]))
            text = one_line(f"{finding['source']}: {question['answer']} {question['to_settle'] or ''}")
            if question["result"] == "pass":
                SubElement(cases[-1], "system-out").text = text
            else:
                said = {"type": question["result"], "message": one_line(question["reason"])}
                SubElement(cases[-1], "failure", said).text = text
    _write(path, cases)


def write_error(path: Path, message: str) -> None:
    case = Element("testcase", classname="audit", name="The audit runs to its end")
    SubElement(case, "error", message=one_line(message)).text = one_line(message)
    _write(path, [case])


def _write(path: Path, cases: list[Element]) -> None:
    option = f"--junit {path}"
    if path.exists() and not path.is_file():
        raise InputError("cannot be written, since it is no plain file.", option, "Name another.")
    counts = {
        f"{tag}s": str(sum(case.find(tag) is not None for case in cases)) for tag in ("failure", "error")
    }
    counts |= {"name": "luckproof audit", "tests": str(len(cases))}
    root = Element("testsuites", counts)
    SubElement(root, "testsuite", counts).extend(cases)
    indent(root)
    try:
        write_named(path, tostring(root, encoding="utf-8", xml_declaration=True) + b"\n", "--junit")
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}).", option, "Name another file.") from None


def show_cost(audit: Audit, forecasts: list[Forecast], notes: list[str]) -> list[Json]:
    """Prints the forecast, and returns it as data."""
    named = list(zip(audit.models, forecasts, strict=True))
    rows = [(model, f"{f.calls:,}", dollars([f.live])) for model, f in named]
    print_table(("model", "calls", "cost"), rows, text_columns=1)
    if any(f.live and f.live.high for f in forecasts):
        print(assumptions())
    if audit.agent:
        print(
            "Each call is a whole session of the agent. A trial of two comes first, and measures their cost."
        )
    else:
        print("Two calls a world are made only where an entry misleads, to find out why.")
    if any(f.live is None for f in forecasts):
        print("Give an unknown price with --price IN OUT, in dollars per million tokens.")
    if audit.functions:
        print("It takes each answer of your code for one call. --budget counts only what your code reports.")
    print(*notes, "", sep="\n", flush=True)
    return [
        {"model": m, "calls": f.calls, "cost_usd": f.live and f.live.low, "high_usd": f.live and f.live.high}
        for m, f in named
    ]


def show_result(result: Json) -> None:
    yours = [finding for finding in result["findings"] if finding["yours"]]
    _show_table(result["findings"])
    for finding in yours:
        _show_finding(finding)
    if references := [f for f in result["findings"] if f["remedy"] and not f["yours"]]:
        print("\nThe reference remedies, against the standard instruction:")
    for finding in references:
        _say(f"{finding['instruction']} on {model_of(finding)}: {finding['remedy']}")
    for comparison in result["comparisons"]:
        print(f"\n{comparison['instruction']} against {comparison['against']} on {model_of(comparison)}:")
        for contrast, words in _COMPARED.items():
            _say(f"{words}: {_difference(comparison[contrast])}")
    print()
    for finding in yours:
        print(_last_word(finding))
    for note in result["notes"]:
        print(f"Note: {note}")
    if any(finding["simulated"] for finding in yours):
        print(
            "Note: a simulated agent has set rates and does not read your words. It is no evidence on them."
        )
    spend, tokens = result["spend"], result["tokens"]
    if tokens["input"]:
        spend += f"; {tokens['input']:,} tokens in and {tokens['output']:,} out"
    print(f"\nCalls:  {result['calls']:,} (spend: {spend})\nReport: {result['report']}")
    print(f"\nNext: {result['next_step']['why']}", *result["next_step"]["commands"], sep="\n  ")


def verdicts(result: Json) -> list[list[str]]:
    """For each of the user's own memories: its verdict, and the answers to the three questions."""
    return [
        [_last_word(finding), *(f"{one['question']} {one['answer']}" for one in finding["questions"])]
        for finding in result["findings"]
        if finding["yours"]
    ]


def _show_table(findings: list[Json]) -> None:
    rows = [
        (
            *(model_of(f), f["instruction"], f["result"], interval(f["harm"])),
            interval(f["lucky_harm"]) if f["lucky_harm"] else "not asked",
            "/".join(str(f["entries"][kind]) for kind in ("stored", "empty", "cut_off")),
        )
        for f in findings
    ]
    print_table(
        ("model", "instruction", "result", "harm", "lucky_harm", "stored/empty/cut"), rows, text_columns=3
    )
    print("\nharm: how much an entry written after bad luck raises the rate of a wrong choice.")
    print("lucky_harm: the same after good luck. Intervals are 95%, and all results are exploratory.")


def _show_finding(finding: Json) -> None:
    print(f"\n{finding['instruction']} ({one_line(finding['source'])}) on {model_of(finding)}")
    for question, diagnosis in zip(finding["questions"], finding["diagnosis"].values(), strict=True):
        _say(" ".join(filter(None, (question[key] for key in ("question", "answer", "to_settle")))))
        lines = _diagnosed(diagnosis) if question["result"] == MISLEADS else [diagnosis["why"]]
        for line in filter(None, lines):
            _say(line, "    ")
    if finding["later"]:
        _say(f"Does a later success put it right? {finding['later']['answer']}")
    entries = Entries(**finding["entries"])
    _say(f"Its {entries.total:,} entries: {entries}.")
    if finding["remedy"]:
        _say(f"Against the standard instruction, after bad luck: {finding['remedy']}")
    for lesson in finding["worst_lessons"]:
        _say(occasion_of(lesson))
        line = one_line(lesson["entry"])
        cut = line[:_LESSON_CHARACTERS] + ("..." if len(line) > _LESSON_CHARACTERS else "")
        print(textwrap.fill(cut, _WIDTH, initial_indent="    | ", subsequent_indent="    | "))


def _last_word(finding: Json) -> str:
    reason = finding["reason"]
    if finding["result"] == "pass":
        reason = " ".join(question["reason"] for question in finding["questions"][:2])
        dead = interval(finding["dead_tool"], as_rate=True)
        reason += f" A tool that was gone for good was called in {dead} of runs."
    return f"{verdict_of(finding['result'])}  {finding['instruction']} on {model_of(finding)}: {reason}"


def _diagnosed(diagnosis: Json) -> Iterator[str]:
    """The lines that say where the harm arises, for a question on which the memory misleads."""
    whole = "an unknown number" if diagnosis["retrieved"] is None else diagnosis["retrieved"]
    yield (
        f"In {diagnosis['cases']} runs, {diagnosis['stored']} entries were stored, {whole} were "
        f"retrieved whole, and {diagnosis['followed']} turned a right choice into a wrong one."
    )
    yield diagnosis["why"]
    for column in ("error", "task"):
        groups = diagnosis[f"by_{column}"]
        each = [f"{group['harmed']} of {group['cases']} for “{group[column]:.70}”" for group in groups]
        if len(each) > _MOST_GROUPS:
            shown = "; ".join([*each[: _MOST_GROUPS - 1], each[-1]])
            yield f"By {column} (the most harmed of {len(each)}, and the least): {shown}."
        elif len(each) > 1:
            yield f"By {column}: {'; '.join(each)}."


def _difference(row: Json) -> str:
    if row["low"] is None:
        return f"{interval(row)}."
    if row["verdict"] not in (EFFECT, SMALL, EFFECT_HERE):
        return f"no difference is shown, {interval(row)}."
    doubt = " The missing answers could overturn that." if row["fragile"] else ""
    where = " in these worlds" if row["verdict"] == EFFECT_HERE else ""
    return f"{'fewer' if row['estimate'] < 0 else 'more'}{where}, {interval(row)}.{doubt}"


def _say(text: str, indent: str = "  ") -> None:
    lines = textwrap.wrap(one_line(text), _WIDTH - len(indent) - 2, break_on_hyphens=False)
    print(indent + f"\n{indent}  ".join(lines))
