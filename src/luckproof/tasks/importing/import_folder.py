"""The folder that an import leaves: its rows, its plan, and what says where they came from."""

from dataclasses import dataclass, field
from pathlib import Path

from luckproof.protocol.calls import Json
from luckproof.records.stored import read_stored

FORMAT = 2
"""The folder's format. 2 added `EACH_LABEL`, and the fields of `Design` and `About` that have a default."""
ABOUT, ROWS, PLAN = "import.json", "rows.parquet", "plan.yaml"
TEXTS = "texts.json"
"""For the page: the texts of the rows on which two arms disagree. No result depends on it."""
Texts = dict[str, dict[str, str]]
"""What `TEXTS` holds: each text, by the number of a stored row and then by column."""
NOTICE = "These results were imported. Nothing was registered, and none is confirmatory."
MAX_ROWS = 5_000_000

WORLD_ID, ENDPOINT, CLUSTER, STATUS = "id", "endpoint", "cluster", "status"
SOURCE, SOURCE_ROW = "source", "source_row"
LABEL, IS_CHOSEN, EACH_LABEL = "label", "chosen_for_a_label", "label_by_labeller"
_OWN_COLUMNS = (WORLD_ID, ENDPOINT, CLUSTER, STATUS, SOURCE, SOURCE_ROW, LABEL, IS_CHOSEN, EACH_LABEL)


@dataclass(frozen=True)
class Design:
    """What the stored columns stand for."""

    world: list[str]
    factors: list[str]
    of_worlds: list[str]
    endpoint: str | None
    cluster: str | None
    measures: dict[str, Json]
    labellers: list[str] | None
    dealt: list[str] = field(default_factory=list)
    """The factors of which an item has only one level."""
    stratum: str | None = None
    """The column of the tasks, where each task weighs the same."""
    shortened: dict[str, str] = field(default_factory=dict)
    """The stored names of levels that are long texts."""


@dataclass(frozen=True)
class About:
    """What `import.json` holds."""

    format: int
    notice: str
    software: str
    methods: dict[str, int]
    kind: str
    files: list[Json]
    """The name, size and hash of each source, and last those of any labels."""
    design: Design
    model_labels: bool
    choices: list[str]
    doubts: list[str]
    rows: str
    """The hash of `ROWS`."""
    account: list[str] = field(default_factory=list)
    """Sentences on what became of the files, and on how rows are compared."""
    unstored: dict[str, int] = field(default_factory=dict)
    """How many rows are not in `ROWS`, by what became of them."""
    errors: dict[str, int] = field(default_factory=dict)
    """How many rows failed, for the commonest causes."""


def stored_name(column: str) -> str:
    """The name of a user's column in `ROWS`. One that we or the estimator use gets an underscore."""
    return f"{column}_" if column in (*_OWN_COLUMNS, "world", "sample", "call") else column


def is_import(folder: Path) -> bool:
    """Whether a folder holds imported results. A run's folder never does, whatever lies in it."""
    return (folder / ABOUT).is_file() and not (folder / "registration").exists()


def read_about(folder: Path) -> About:
    return read_stored(folder / ABOUT, About, ABOUT, FORMAT, "Import the results again.")
