"""A pre-registered experiment pipeline for what agents learn from failure.

Each function imports what it needs when it is called, so that `import luckproof` stays instant.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["analyse", "audit", "describe_failure", "load", "run", "verify"]


def analyse(
    frame: "pd.DataFrame",
    *,
    world: str | Sequence[str] = (),
    measure: str | Sequence[str],
    factors: str | Sequence[str] = (),
    endpoint: str | None = None,
    cluster: str | None = None,
    where: str | Sequence[str] = (),
    accept: str | Sequence[str] = (),
    wide: bool = False,
    count_errors: bool = False,
    baseline: object = None,
    plan: str | os.PathLike[str] | None = None,
    labels: str | os.PathLike[str] | None = None,
    model_labels: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> "dict[str, pd.DataFrame]":
    """Do what `luckproof analyse` does, on a DataFrame. Prints the answer, and returns what `load` would.

    `world` names each item, `factors` are what is compared, and `measure` is a column or an expression.
    `baseline` is a level, or a dict with one for each factor. With `out`, the folder and its report are kept.
    The other arguments are the command's options of the same names.
    """
    from luckproof.tasks.importing.analysing import Options, analyse_frame
    from luckproof.tasks.importing.source import Roles

    worlds, compared, measures, conditions, accepted = (
        [given] if isinstance(given, str) else list(given)
        for given in (world, factors, measure, where, accept)
    )
    plan_path, labels_path, folder = (
        Path(given).expanduser() if given else None for given in (plan, labels, out)
    )
    baselines = [] if baseline is None else [str(baseline)]
    if isinstance(baseline, Mapping):
        baselines = [f"{factor}={level}" for factor, level in baseline.items()]
    roles = Roles(
        worlds,
        compared,
        measures,
        endpoint,
        cluster,
        where=conditions,
        accepted=accepted,
        is_wide=wide,
        counts_errors=count_errors,
    )
    return analyse_frame(frame, roles, Options(baselines, plan_path, labels_path, model_labels), folder)


def audit(
    model: str | Sequence[str],
    out: str | os.PathLike[str],
    *,
    instruction: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    writer: str | Sequence[str] | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run `luckproof audit`, and return what its `--json` prints. See `passed` and `findings`.

    `instruction` is a file, and `writer` is "package.module:function". A list of either compares the
    versions. `options` are the command's other options: `api_base=URL, worlds=64, budget=5, price=(1, 4),
    dry_run=True`, ... Bad input and an unfinished run raise a `luckproof.errors.LuckproofError`.
    """
    from luckproof.cli.python_calls import audit_in_child

    named = {"model": model, "out": out, "instruction": instruction, "writer": writer}
    return audit_in_child(params or {}, named | options)


def describe_failure(
    tool: str,
    arguments: Mapping[str, Any] | str | None,
    error: str | BaseException,
    *,
    parameters: Collection[str] | None = None,
) -> str:
    """A failure without the call's text: a user turn to put in place of the failed call and its error.

    `arguments` is a mapping, or the text that the model wrote, even if that is broken JSON. In the error, the
    tool's name becomes <tool> and each value <value>. Give the tool's real `parameters`, and the name of any
    other argument becomes <argument>.
    """
    from luckproof.tasks.repeats.describing import describe

    return describe(tool, arguments, error, parameters)


def load(path: str | os.PathLike[str]) -> "dict[str, pd.DataFrame]":
    """A finished run's tables by name: the study's own, `replies`, `estimates` and `robustness`.

    `path` is a run's folder, such as records/NAME/confirmatory, a bundle or its zip. Nothing is verified.
    """
    from luckproof.tasks.publishing.load import load_tables

    return load_tables(Path(path).expanduser())


def run(
    protocol: str | os.PathLike[str] | Mapping[str, Any],
    target: str = "confirmatory",
    *,
    folder: str | os.PathLike[str] = ".",
    name: str | None = None,
    **settings: Any,
) -> "dict[str, pd.DataFrame]":
    """Do what `luckproof run` does, and return what `load` would: no tables for `freeze` and `power`.

    `protocol` is a name in the study folder `folder`, a YAML file's path, or a dict. A dict, or a file that
    is in no study folder, is saved as protocol/NAME.yaml, and frozen like any other. `name` is by default
    made from the dict's title, or is the file's. A `folder` that is no study folder is laid out as one.
    `settings` are keys of workflow/config.yaml: `budget_usd=20, concurrency=4`, ... Bad input and an
    unfinished run raise a `luckproof.errors.LuckproofError`, and the same call resumes.
    """
    from luckproof.cli.python_calls import run_in_child

    tables = run_in_child(protocol, target, Path(folder).expanduser(), name, settings)
    return load(tables) if tables else {}


def verify(
    path: str | os.PathLike[str], *, require: str | Sequence[str] = (), online: bool = False
) -> dict[str, Any]:
    """Run `luckproof verify`, and return what its `--json` prints. See `verified` and `failure`.

    The result is false unless the record verifies and meets each of `require`, such as "registered".
    """
    from luckproof.cli.python_calls import Verdict, in_child

    flags = [f"--require={one}" for one in ([require] if isinstance(require, str) else require)]
    flags += ["--online"] if online else []
    return Verdict(in_child(["verify", "--json", *flags, "--", str(Path(path).expanduser())]))
