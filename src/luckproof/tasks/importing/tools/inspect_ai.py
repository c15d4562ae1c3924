"""Inspect's logs, as .eval and as .json."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.tasks.importing.source import ERROR, Row, flattened
from luckproof.tasks.importing.table_files import MAX_JSON_BYTES, parsed
from luckproof.tasks.importing.tools.arms import Reported, Run
from luckproof.tasks.importing.tools.eval_archive import header_text, sample_texts

KIND = "Inspect's logs"
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_WORDS = {"yes": 1, "no": 0}
_MOST_EPOCHS = 1000
_READ_ELSEWHERE = "task|task_args|model|model_generate_config|model_args|config|scorers"
_HARMLESS = re.compile(
    r"(eval|eval_set|run|task)_id|created|tags|revision|packages|dataset|viewer|metrics|headline_metric"
    r"|task_(file|display_name|registry_name|args_passed|attribs)|solver(_args(_passed)?)?"
    f"|{_READ_ELSEWHERE}"
)
_HARMLESS_CONFIG = re.compile(
    r"limit|sample_(id|shuffle)|epochs(_reducer)?|(fail|retry|score)_on_error|continue_on_fail|log_\w+"
    r"|max_(samples|tasks|subprocesses|sandboxes|dataset_memory)|sandbox_(cleanup|prebuilt)|score_display"
)
_VITALS_MODEL = re.compile(r'(ellmer::)?chat_\w+\((model = "[^"]*")?\)|<Chat>')
"""A solver's name in vitals, Inspect's R port, where it is only the code that made the model's chat."""


def is_log(document: Any) -> bool:
    spec = document.get("eval") if isinstance(document, dict) else None
    return isinstance(spec, dict) and "task" in spec


def from_archive(path: Path, name: str) -> Run:
    try:
        with path.open("rb") as file:
            header = parsed(header_text(file, MAX_JSON_BYTES), name)
            return run_of(header, (parsed(text, name) for text in sample_texts(file, MAX_JSON_BYTES)), name)
    except ValueError as error:
        raise InputError(str(error), name) from None


def run_of(header: Json, samples: Iterable[Json], name: str) -> Run:
    spec, status = header["eval"], header.get("status", "started")
    rows, scores = [], dict[str, Any]()
    for number, sample in enumerate(samples, 1):
        scored = _scores(sample)
        scores |= scored
        fault = "invalidated" if sample.get("invalidation") else ERROR if sample.get("error") else None
        rows.append(Row(number, _cells(sample) | _tokens(sample, spec) | scored, fault))
    if not rows and status == "success":
        raise InputError("this log holds no samples.", name, "Run the task without --no-log-samples.")
    if not rows:
        raise InputError(f"this log holds no samples. Its status is {status}.", name)
    run = Run(KIND, name, spec["model"], spec["task"], spec.get("task_id"), rows, list(scores))
    if status != "success":
        run.doubts.append(f"{name} did not finish (its status is {status}). What it did not run is missing.")
        run.rows += _not_run(spec, rows)
    results = header.get("results") or {}
    headline = results.get("headline") or spec.get("headline_metric")
    if isinstance(headline, dict):
        main = _score_name(headline.get("scorer"), headline.get("score"), scores)
        run.scores.sort(key=lambda score: score != main)
    run.settings, run.wholes = _settings(header)
    run.reported = _reported(results, spec, scores)
    return run


def _score_name(scorer: str | None, score: str | None, known: Json) -> str:
    return f"{scorer}.{score}" if f"{scorer}.{score}" in known else score or scorer or ""


def _reported(results: Json, spec: Json, known: Json) -> dict[str, Reported]:
    found = {}
    reducers = (spec.get("config") or {}).get("epochs_reducer") or ["mean"]
    for score in reversed(results.get("scores") or ()):
        metrics, reducer = score.get("metrics") or {}, score.get("reducer") or reducers[0]
        metric = next((name for name in ("accuracy", "mean", *metrics) if name in metrics), None)
        if metric is None or not isinstance(metrics[metric]["value"], int | float):
            continue
        why = None if metric in ("accuracy", "mean") else f"its figure is `{metric}`, and ours the mean"
        if reducer != "mean":
            why = f"it reduces the epochs by {reducer}, and here they are averaged"
        name = _score_name(score.get("scorer"), score["name"], known)
        found[name] = Reported(metrics[metric]["value"], why, results.get("total_samples"))
    return found


def _settings(header: Json) -> tuple[Json, dict[str, list[str]]]:
    spec, plan = header["eval"], header.get("plan") or {}
    steps, arguments = plan.get("steps") or [], flattened(spec.get("task_args") or {})
    generation = (spec.get("model_generate_config") or {}) | (plan.get("config") or {})
    settings = arguments | flattened(generation) | arguments
    solvers = (step["solver"] for step in steps if step["solver"] != spec["model"])
    settings["solver"] = " + ".join(_VITALS_MODEL.sub("chat()", solver) for solver in solvers)
    wholes = {name: ["task"] for name in (*arguments, "task_version")} | {"solver": ["task", *arguments]}
    for position, step in enumerate(steps):
        is_repeated = any(other["solver"] == step["solver"] for other in steps[:position])
        prefix = f"{step['solver'].partition('(')[0].strip()}{position + 1 if is_repeated else ''}."
        parameters = flattened(step.get("params") or {}, prefix)
        settings |= {k: v for k, v in parameters.items() if not _VITALS_MODEL.fullmatch(str(v))}
        wholes |= {name: ["task", "solver", *arguments] for name in parameters}
    settings |= flattened(spec.get("model_args") or {}, "model_args.")
    config = _without(_HARMLESS_CONFIG, spec.get("config") or {})
    rest = _without(_HARMLESS, spec)
    for scorer in spec.get("scorers") or ():
        options = scorer.get("options") or {}
        rest[scorer["name"].partition("(")[0]] = options
        is_graded = scorer["name"].rpartition("/")[2] in ("model_graded_qa", "model_graded_fact")
        if is_graded and not options.get("model") and not spec.get("model_roles"):
            rest["grader"] = spec["model"]  # Unless told otherwise, a model grades itself.
    others = flattened(config | rest)
    # What has the value of a task's argument was set by it.
    for name, value in others.items():
        wholes.setdefault(name, [key for key, given in arguments.items() if given == value and key != name])
    return settings | others | settings, wholes


def _without(harmless: re.Pattern[str], settings: Json) -> Json:
    return {key: value for key, value in settings.items() if not harmless.fullmatch(key)}


def _tokens(sample: Json, spec: Json) -> Json:
    """A sample's tokens over all the model's calls, without a grader's. `output` has only the last call."""
    by_model, model = sample.get("model_usage") or {}, spec["model"]
    of_model = [usage for name, usage in by_model.items() if name in (model, model.partition("/")[2])]
    usages = of_model or list(by_model.values()) or [(sample.get("output") or {}).get("usage") or {}]
    roles = spec.get("model_roles") or {}
    as_grader = (sample.get("role_usage") or {}).get("grader") or {}
    if not isinstance(roles.get("grader"), dict) or roles["grader"].get("model") != model:
        as_grader = {}
    tokens: Json = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"))
    for name in tokens.keys() & usages[0].keys():
        tokens[name] = sum(usage.get(name) or 0 for usage in usages) - as_grader.get(name, 0)
    return tokens


def _cells(sample: Json) -> Json:
    output = sample.get("output") or {}
    replies = [_text(choice["message"]["content"]) for choice in output.get("choices") or ()]
    given = sample["input"]
    return {
        "id": sample["id"],
        "epoch": sample.get("epoch", 1),
        "input": given if isinstance(given, str) else "\n".join(_text(turn["content"]) for turn in given),
        "target": sample.get("target"),
        "reply": output.get("completion") or next(iter(replies), None),
        "seconds": sample.get("total_time"),
        ERROR: error.get("message") if isinstance(error := sample.get("error"), dict) else error,
        **flattened(sample.get("metadata") or {}, "metadata."),
    }


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


def _scores(sample: Json) -> Json:
    """A sample's scores, with grades read as Inspect does. Any other word is 0 there, and missing here."""
    scores = sample.get("scores") or ({"score": sample["score"]} if sample.get("score") else {})
    values = flattened({name: score["value"] for name, score in scores.items()})
    return {
        name: _GRADES.get(value, _WORDS.get(value.lower(), value)) if isinstance(value, str) else value
        for name, value in values.items()
    }


def _not_run(spec: Json, rows: list[Row]) -> list[Row]:
    epochs = range(1, min((spec.get("config") or {}).get("epochs") or 1, _MOST_EPOCHS) + 1)
    done = {(row.cells["id"], row.cells["epoch"]) for row in rows}
    planned = itertools.product((spec.get("dataset") or {}).get("sample_ids") or (), epochs)
    lacking = [{"id": id_, "epoch": epoch} for id_, epoch in planned if (id_, epoch) not in done]
    return [Row(number, cells, "not_run") for number, cells in enumerate(lacking, len(rows) + 1)]
