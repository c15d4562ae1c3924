"""How to run: `workflow/config.yaml` and `--config`. Never frozen, and never changes a result."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import Endpoint
from luckproof.protocol.text import read_text
from luckproof.protocol.validation import (
    FLAG,
    SHARE,
    TEXT,
    described,
    list_of,
    mapping,
    named,
    validated,
    whole,
)
from luckproof.protocol.yaml_text import Document, parse_yaml

CONFIG_FILE = "workflow/config.yaml"
UNLIMITED = "unlimited"
_HOW_TO_BUDGET = f"give dollars as a plain number, such as 20, or the word {UNLIMITED}"

_CALENDARS = [
    "https://a.pool.opentimestamps.org",
    "https://b.pool.opentimestamps.org",
    "https://a.pool.eternitywall.com",
    "https://ots.btc.catallaxy.com",
]
_EXPLORERS = ["https://blockstream.info/api", "https://mempool.space/api"]
_LOCAL_CONCURRENCY = 64
"""The calls that a local model has open at once. It batches them, so it wants many."""
_POSITIVE = {"type": "number", "exclusiveMinimum": 0}
_DOLLARS = {"type": "number", "minimum": 0}
_WORDS = {"type": ["array", "string", "null"], "items": TEXT}
_CONCURRENCY = whole(1, 512)
SCHEMA = mapping(
    {
        "protocol": described(
            {"type": ["string", "integer"], "default": "first-run"}, "The NAME of `protocol/NAME.yaml`."
        ),
        "calendars": described(
            {**_WORDS, "default": _CALENDARS},
            "OpenTimestamps calendars. `LUCKPROOF_CALENDARS` overrides it, and an empty value means none.",
        ),
        "explorers": described(
            {**_WORDS, "default": _EXPLORERS},
            "Esplora URLs, or your own node. `LUCKPROOF_EXPLORERS` overrides it, and an empty value means "
            "none.",
        ),
        "concurrency": described(
            {**_CONCURRENCY, "default": 16},
            "The most open calls for each hosted endpoint. It shrinks on a 429, and grows back. A local "
            "model takes 64.",
        ),
        "budget_usd": described(
            {
                "type": ["number", "string", "null"],
                "minimum": 0,
                "pattern": rf"^{UNLIMITED}\Z",
                "default": None,
                "fix": _HOW_TO_BUDGET,
            },
            "The most that one run may spend, in dollars, or `unlimited`. Without it, $5. It stays with the "
            "run until it is changed. A pilot is its own run.",
        ),
        "limits": described(
            named(mapping({"rpm": _POSITIVE, "tpm": _POSITIVE, "concurrency": _CONCURRENCY})),
            "By endpoint, such as `{ID: {rpm: 500, tpm: 200000, concurrency: 32}}`.",
        ),
        "prices": described(
            named(
                mapping(
                    {"input": _DOLLARS, "output": _DOLLARS, "batch_share": SHARE},
                    required=["input", "output"],
                )
            ),
            "By endpoint, in dollars per million tokens, such as `{ID: {input: 1.0, output: 4.0}}`. "
            "`batch_share` is the share of that which batches cost.",
        ),
        "go_on": described(
            {**list_of(TEXT), **_WORDS, "default": []}, "Endpoints that should not pause for missing replies."
        ),
        "batch": described(
            {**_WORDS, "default": []},
            "Endpoints whose calls go out in batches, or `all` for those that have cheaper ones.",
        ),
        "shards": described(
            whole(1, 64, default=1),
            "Jobs for each endpoint and stage. It is fixed at a run's first call. Limits are split between "
            "them.",
        ),
        "retries": described(whole(0, 100, default=8), "How often a failed call is sent again."),
        "backoff_s": described(
            {**_POSITIVE, "default": 1}, "The first wait before a retry. It doubles, up to 64 times this."
        ),
        "timeout_s": described(
            {**_POSITIVE, "default": 600},
            "How long to wait for a reply. A slower call is sent again only once, since each try may be "
            "billed.",
        ),
        "poll_s": described(
            {**_POSITIVE, "default": 300}, "Seconds between looks, while waiting for Bitcoin or for a batch."
        ),
        "fresh": described(
            FLAG, "Has a pilot ask every call afresh, and reuse no reply of an earlier pilot."
        ),
        "pdf": described(FLAG, "Also draws the report's figures as PDF. `publish` always does."),
        "publish_private": described(
            FLAG, "Lets `publish` go on where a record holds text that may be private, such as transcripts."
        ),
        "function_processes": described(
            {**whole(1, 64), "type": ["integer", "null"], "default": None},
            "The child processes for each Python function. By default 4, and never more than `concurrency`.",
        ),
        "stateless_functions": described(
            FLAG,
            "You vouch that no call of a function finds what another kept. Calls then share their processes "
            "and files, which spares loading a model in each.",
        ),
        "installed": described(
            {**list_of(TEXT), **_WORDS, "default": []},
            "Further folders that a command's sandbox may read, such as an editable package's source.",
        ),
        "function_python": described(
            {"type": ["string", "null"], "default": None},
            "The interpreter that runs those functions, if not luckproof's own.",
        ),
    }
)


@dataclass(frozen=True)
class Settings:
    protocol: str
    calendars: list[str]
    explorers: list[str]
    concurrency: int
    budget_usd: float | None
    """This command's budget, or infinity for no limit. `pipeline/spending.py` knows a run's budget."""
    limits: Mapping[str, Json]
    prices: Mapping[str, Json]
    go_on: list[str]
    shards: int
    retries: int
    backoff_s: float
    timeout_s: float
    poll_s: float
    function_processes: int | None
    function_python: str | None
    publish_private: bool = False
    batch: list[str] = field(default_factory=list)
    installed: list[str] = field(default_factory=list)
    stateless_functions: bool = False
    pdf: bool = False
    fresh: bool = False
    budget_usd_in_file: float | None = None
    given: Mapping[str, Any] = field(default_factory=dict)
    """What came after `--config`."""
    command: tuple[str, ...] = ()
    """The words of the `luckproof` command that was typed, so that a message can repeat it."""

    def concurrency_of(self, endpoint: Endpoint) -> int:
        usual = _LOCAL_CONCURRENCY if endpoint.kind == "local" else self.concurrency
        return int(self.limits.get(endpoint.id, {}).get("concurrency", usual))


def load_settings(root: Path | None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The settings, from the defaults, the folder's file, `--config` and the environment. The last wins."""
    data: Json = {}
    if root is not None and (root / CONFIG_FILE).exists():
        data = validated(parse_yaml(read_text(root / CONFIG_FILE, CONFIG_FILE), CONFIG_FILE), SCHEMA)
    in_file = data.pop("budget_usd", None)
    for key, value in (overrides or {}).items():
        if isinstance(value, dict) and isinstance(data.get(key), dict):
            data[key] |= _typed(value)
        else:
            data[key] = value if key == "protocol" else _typed(value)
    data = validated(Document("--config", data, {}), SCHEMA)
    data["protocol"] = str(data["protocol"])
    data |= {key: _words(data[key]) for key in ("go_on", "batch", "installed")}
    for key in ("calendars", "explorers"):
        data[key] = _words(os.environ.get(f"LUCKPROOF_{key.upper()}", data[key]))
        if not all(url.startswith(("http://", "https://", "rpc+http")) for url in data[key]):
            raise InputError(
                "each must be a URL that starts with http.", f"{key} (or LUCKPROOF_{key.upper()})"
            )
    data["budget_usd"] = _dollars(data["budget_usd"])
    return Settings(**data, budget_usd_in_file=_dollars(in_file), given=overrides or {})


def _dollars(budget: float | str | None) -> float | None:
    if isinstance(budget, float) and math.isnan(budget):
        raise InputError(f"{_HOW_TO_BUDGET}.", "budget_usd")
    return math.inf if isinstance(budget, str) else budget


def _typed(value: Any) -> Any:
    """A value with its texts read as booleans and numbers, which Snakemake's `--config` leaves as text."""
    if value in ("true", "false"):
        return value == "true"
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
        return float(value) if "." in value else int(value)
    return value


def _words(value: str | list[str] | None) -> list[str]:
    words = value.split(",") if isinstance(value, str) else value or []
    return list(dict.fromkeys(word.strip() for word in words if word.strip()))
