"""lm-evaluation-harness's samples_TASK_TIME.jsonl, with the results_TIME.json beside it."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from luckproof.protocol.calls import Json
from luckproof.tasks.importing.source import Row, flattened
from luckproof.tasks.importing.table_files import ending_of, json_document, json_lines
from luckproof.tasks.importing.tools.arms import Group, Reported, Run

KIND = "lm-evaluation-harness's samples"
NEEDS_SAMPLES = "lm-evaluation-harness keeps each item's result only with --log_samples."
_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")
_PROMPT_KEYS = ("num_fewshot", "description", "doc_to_text")
_RUN_KEYS = ("system_instruction", "chat_template_sha", "fewshot_as_multiturn")
_HARMLESS_IN_TASK = {"task", "task_alias", "tag", "group", "metadata", "unsafe_code", "should_decontaminate"}
_HARMLESS_IN_RUN = {"limit", "bootstrap_iters", "model_num_parameters", "model_sha", "peft_sha", "delta_sha"}
_OF_THE_MODEL = ("pretrained", "model", "peft", "delta", "tokenizer", "revision")


def is_sample(row: Json) -> bool:
    return {"doc_id", "doc", "filtered_resps"} <= row.keys()


def is_summary(document: Any) -> bool:
    keys = document if isinstance(document, dict) else ()
    return "config" in keys and ("configs" in keys or "versions" in keys)


def summary_beside(samples: Path) -> Path | None:
    """The summary file beside these samples. It is named after --output_path, if that was a file."""
    if not (named := _FILE_NAME.fullmatch(samples.name)):
        return None
    beside = samples.parent.glob(f"*_{named['time']}.json*")
    return min((path for path in beside if ending_of(path) == ".json"), default=None)


def from_samples(path: Path, name: str) -> Run:
    named, beside = _FILE_NAME.fullmatch(path.name), summary_beside(path)
    task = named["task"] if named else path.stem
    summary = json_document(beside, beside.name) if beside else {}
    config = summary.get("configs", {}).get(task, {})
    run = Run(KIND, name, summary.get("model_name") or path.parent.name, task, key=path.name)
    # A perplexity or a BLEU score is no mean over items.
    metrics = config.get("metric_list") or ()
    no_means = {"perplexity", *(m["metric"] for m in metrics if m.get("aggregation", "mean") != "mean")}
    filters = [one["name"] for one in config.get("filter_list") or ()] or ["none"]
    rows: dict[object, Row] = {}
    scores, seen = dict[str, Any](), Counter[object]()
    for number, sample in json_lines(path, name, run.skipped):
        # An item has one line for each filter. Before 0.4.7, only their order tells which.
        place = sample["doc_id"], sample.get("filter")
        repeat, filter_ = seen[place], sample.get("filter")
        seen[place] += 1
        if filter_ is None:
            repeat, filter_ = 0, filters[repeat] if repeat < len(filters) else f"filter_{repeat + 1}"
        scored = _scores(sample, no_means, filter_)
        rows.setdefault((sample["doc_id"], repeat), Row(number, _cells(sample))).cells.update(scored)
        scores |= scored
    run.rows, run.scores = list(rows.values()), list(scores)
    run.settings, run.wholes = _settings(summary, config, run.model)
    if not (beside and summary):
        run.doubts.append(
            "Without the results_*.json beside it, a file's model is its folder's name, and its settings are "
            "unknown."
        )
        return run
    count = summary.get("n-samples", {}).get(task, {}).get("effective")
    for score, value in _figures(summary.get("results", {}).get(task, {})).items():
        run.reported[score] = Reported(value, "its last line is cut" if run.skipped else None, count)
    run.group = _widest_group(summary, str(Path(name).with_name(beside.name)))
    return run


def _score_name(metric: str, filter_: str) -> str:
    return metric if filter_ in ("none", "") else f"{metric}.{filter_}"


def _figures(results: Json) -> dict[str, float]:
    """The tool's own figures, whose keys are `METRIC,FILTER`."""
    numbers = {key.partition(","): value for key, value in results.items() if isinstance(value, int | float)}
    return {_score_name(metric, filter_): value for (metric, _, filter_), value in numbers.items()}


def _widest_group(summary: Json, file: str) -> Group | None:
    subtasks = summary.get("group_subtasks") or {}

    def tasks_of(name: str) -> frozenset[str]:
        return frozenset().union(*map(tasks_of, subtasks[name])) if subtasks.get(name) else frozenset([name])

    scores = summary.get("groups", {})
    groups = [Group(file, name, tasks_of(name), _figures(results)) for name, results in scores.items()]
    return max(groups, key=lambda group: len(group.tasks), default=None)


def _settings(summary: Json, config: Json, model: str) -> tuple[Json, dict[str, list[str]]]:
    of_run = {key: value for key, value in summary.get("config", {}).items() if key not in _HARMLESS_IN_RUN}
    arguments = of_run.pop("model_args", None) or {}
    if isinstance(arguments, str):
        arguments = dict(pair.strip().split("=", 1) for pair in arguments.split(",") if "=" in pair)
    of_task = {key: value for key, value in config.items() if key not in _HARMLESS_IN_TASK}
    generation = flattened(of_task.pop("generation_kwargs", None) or {})
    of_task = flattened(of_task) | {"task_version": (config.get("metadata") or {}).get("version")}
    of_run.pop("gen_kwargs", None)  # They are among the task's.
    settings = {
        **{key: config.get(key) for key in _PROMPT_KEYS},
        "chat_template": bool(summary.get("chat_template") or summary.get("chat_template_sha")),
        **{key: summary.get(key) for key in _RUN_KEYS},
        **generation,
        **flattened({key: value for key, value in arguments.items() if value != model}, "model_args."),
        "backend": of_run.pop("model", None),
        "fewshot_draw": of_run.get("fewshot_seed") if config.get("num_fewshot") else None,
        **of_task,
        **flattened(of_run),
    }
    wholes = {key: ["task"] for key in (*_PROMPT_KEYS, *of_task, "until")}
    for key in of_task:
        if "fewshot_config." in key:
            wholes[key].append(key.removeprefix("fewshot_config."))
    wholes |= {f"model_args.{key}": ["model"] for key in _OF_THE_MODEL}
    wholes["chat_template_sha"] = ["model", "chat_template"]
    wholes["fewshot_draw"] = ["num_fewshot"]
    wholes["model_dtype"] = ["model", "model_args.dtype"]
    wholes["model_revision"] = ["model", "model_args.revision"]
    return settings, wholes


def _cells(sample: Json) -> Json:
    reply = sample.get("resps")
    while isinstance(reply, list) and len(reply) == 1:
        reply = reply[0]
    return {
        "id": sample["doc_id"],
        "input": json.dumps(sample["doc"], sort_keys=True, ensure_ascii=False),
        "target": sample.get("target"),
        "reply": reply if isinstance(reply, str) else None,
        **flattened(sample["doc"], "doc."),
    }


def _scores(sample: Json, no_means: set[str], filter_: str) -> Json:
    """A sample's scores. Where an older release lists no metrics, they are its numbers besides the item."""
    names = sample.get("metrics") or [key for key in sample if key not in ("doc_id", "target")]

    def is_score(name: str) -> bool:
        if isinstance(value := sample.get(name), list):
            return bool(value) and all(isinstance(entry, bool) for entry in value)
        return isinstance(value, int | float) and name not in no_means

    return {_score_name(name, filter_): sample[name] for name in filter(is_score, names)}
