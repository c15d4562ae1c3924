"""promptfoo's results, as .json and as .jsonl."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.importing.source import ERROR, Row, flattened, text_of
from luckproof.tasks.importing.tools.arms import Reported, Run

KIND = "promptfoo's results"
_FAILED_WITH_AN_ERROR = 2
"""The `failureReason` of a failed call. An assertion that fails fills in `error` too, and is a result."""
_NAMES = (
    ("variables",),
    ("description",),
    ("variables", "description"),
    ("variables", "description", "checks"),
)
"""The sets of cells that may name a test. Its number is the last resort: --repeat and filters change it."""
_GRADING_OPTIONS = ("provider", "rubricPrompt", "transform")
_IDENTITY = (*_NAMES[-1], "number")


def is_result(row: Any) -> bool:
    return isinstance(row, dict) and {"prompt", "provider", "success", "vars"} <= row.keys()


def results_in(document: Any) -> list[Json]:
    while isinstance(document, dict):
        document = document.get("results")
    return document if isinstance(document, list) and document and is_result(document[0]) else []


def runs_of(results: list[Json], name: str, document: Json, skipped: set[str]) -> list[Run]:
    """A run for each column of promptfoo's own table. A .jsonl file has no `document` around its results."""
    columns: dict[tuple[int, str, str], list[tuple[int, Json]]] = {}
    for number, result in enumerate(results, 1):
        provider, prompt = result["provider"], result["prompt"]
        labels = provider.get("label") or provider["id"], prompt.get("label") or prompt["display"]
        columns.setdefault((result.get("promptIdx", 0), *labels), []).append((number, result))
    summary, config = document.get("results"), document.get("config") or {}
    templates = summary.get("prompts") or [] if isinstance(summary, dict) else []
    listed = config.get("providers")
    providers = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    repeats = (document.get("runtimeOptions") or config.get("evaluateOptions") or {}).get("repeat") or 1
    has_one_model = len({result["provider"].get("id") for result in results}) == 1
    runs, seen = [], Counter[tuple[str, str]]()
    for (position, provider, prompt), of_arm in sorted(columns.items(), key=lambda column: column[0][0]):
        # One provider may be listed twice without a label, with other settings.
        entries = [one for one in providers if (one.get("label") or one.get("id")) == provider]
        entry = next(iter(entries[seen[provider, prompt] :]), {})
        seen[provider, prompt] += 1
        model = provider if seen[provider, prompt] == 1 else f"{provider} ({seen[provider, prompt]})"
        template = templates[position] if position < len(templates) else {}
        key = min((result["id"] for _, result in of_arm if "id" in result), default=None)
        run = Run(KIND, name, model, "tests", key, has_settings=bool(document), skipped=skipped)
        for number, result in of_arm:
            run.rows.append(Row(number, _cells(result, repeats), ERROR if _is_error(result) else None))
        run.scores = list(dict.fromkeys(score for _, result in of_arm for score in _scores(result)))
        run.reported = _reported(template, run.rows)
        first, parameters = of_arm[0][1], flattened(entry.get("config") or {})
        if "transform" in entry:
            parameters["transform"] = entry["transform"]
        run.settings = {"prompt": prompt} | ({"template": template["raw"]} if template else {})
        run.settings["provider"] = first["provider"].get("id")
        run.settings |= parameters | flattened(first["prompt"].get("config") or {})
        run.wholes = {"prompt": ["file"], "template": ["prompt", "file"], "provider": ["model"]}
        run.wholes |= {name: ["model"] for name in parameters if has_one_model or name == "model"}
        runs.append(run)
    return runs


def _reported(template: Json, rows: Sequence[Row]) -> dict[str, Reported]:
    metrics = template.get("metrics") or {}
    if not (total := sum(metrics.get(f"test{end}Count", 0) for end in ("Pass", "Fail", "Error"))):
        return {}
    is_unscored = any("success" not in row.cells for row in rows)
    why = "it passes a test without assertions, which is unscored here" if is_unscored else None
    sums = {"success": metrics.get("testPassCount"), "score": metrics.get("score")}
    return {score: Reported(value / total, why) for score, value in sums.items() if value is not None}


def name_the_tests(runs: Sequence[Run]) -> None:
    """Names the tests by what tells them all apart in each file, and pairs the most across files."""

    def name(row: Row, keys: Sequence[str]) -> str:
        return "; ".join(filter(None, (row.cells[key] for key in keys))) or "the test without variables"

    def count(rows: Sequence[Row], keys: Sequence[str]) -> int:
        return len({name(row, keys) for row in rows})

    fitting = [keys for keys in _NAMES if all(count(r.rows, keys) == count(r.rows, _IDENTITY) for r in runs)]
    every = [row for run in runs for row in run.rows]
    best = min(fitting, key=lambda keys: count(every, keys), default=_IDENTITY)
    for row in every:
        row.cells["id"] = name(row, best)
    # Assertions are the grader. Those of a test must be the same in every run.
    checks = [{row.cells["id"]: row.cells["checks"] for row in run.rows} for run in runs]
    shared = sorted(set(checks[0]).intersection(*checks))
    firsts: dict[tuple[str, ...], str] = {}
    for run, of_run in zip(runs, checks, strict=True):
        first = firsts.setdefault(tuple(of_run[id_] for id_ in shared), run.file)
        run.settings["assertions"] = f"as in {first}"
    if count(every, best) < count(every, (*best, "variables")):
        for run in runs:
            run.doubts = [
                "Tests are paired by their descriptions, since their variables differ between files."
            ]


def _is_error(result: Json) -> bool:
    grading = result.get("gradingResult")
    if result.get("failureReason") == _FAILED_WITH_AN_ERROR or (result.get("error") and not grading):
        return True
    checks = [grading, *(grading.get("componentResults") or ())] if grading else []
    return any(check and (check.get("metadata") or {}).get("graderError") for check in checks)


def _scores(result: Json) -> Json:
    """A result's scores. A test without assertions has none here, though promptfoo passes it."""
    grading = result.get("gradingResult")
    if not grading or grading.get("reason") == "No assertions":
        return {}
    main = {"success": result["success"], "score": result["score"]}
    return main | (result.get("namedScores") or {}) | main


def _cells(result: Json, repeats: int) -> Json:
    test = result.get("testCase") or {}
    given = test.get("vars") or result["vars"]
    variables = {k: v for k, v in sorted(given.items()) if not k.startswith("_") and k != "sessionId"}
    described = "; ".join(f"{name}: {text_of(value)}" for name, value in variables.items())
    parts = (result.get("gradingResult") or {}).get("componentResults") or ()
    graded = [(part or {}).get("assertion") for part in parts]
    options = {key: value for key, value in (test.get("options") or {}).items() if key in _GRADING_OPTIONS}
    checks = [test.get("assert") if test else graded, test.get("threshold"), options]
    number = result.get("repeatGroupId") or f"test {result.get('testIdx', 0) // repeats}"
    is_error = _is_error(result)
    return {
        "variables": described,
        "description": test.get("description") or "",
        "checks": f"assertions {hashlib.sha256(text_of(checks).encode(errors='replace')).hexdigest()[:8]}",
        # Tests that are the same in all else are repeats, unless promptfoo has hidden what differs.
        "number": number if "[REDACTED]" in described else "",
        "prompt_sent": result["prompt"].get("raw"),
        "reply": (result.get("response") or {}).get("output"),
        ERROR: result.get("error") if is_error else None,
        "cost": result.get("cost"),
        "latency_ms": result.get("latencyMs"),
        **flattened(variables, "vars."),
        **flattened(test.get("metadata") or {}, "metadata."),
        **({"success": result["success"], "score": result.get("score")} if is_error else {}),
        **_scores(result),
    }
