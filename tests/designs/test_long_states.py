"""A transcript in a loop's state takes the memory of its distinct text, and is stored whole."""

import json
import random

import pyarrow.parquet as pq
import pytest
from designs import declare, play

from luckproof.protocol.calls import Reply
from luckproof.records.tables import parquet_bytes, read_parquet, require_same


@pytest.mark.parametrize("update", ["log ~ said", "said ~ log"])
def test_rows_share_the_text_of_a_growing_state(study, tmp_path, update):
    rng = random.Random(0)

    def sentence():
        return " ".join(str(rng.random())[2 : rng.randint(4, 11)] for _ in range(rng.randint(5, 15))) + ". "

    loop = {
        "rounds": 60,
        "state": {"last": "''", "log": "''"},
        "answers": {"said": {"text": "whole"}},
        "update": {"last": "said", "log": update},
        "measures": {"size": "said|length"},
    }
    experiment = declare(study, loop, worlds={"from": "worlds/rivers.csv", "count": 2})
    rows = play(experiment, lambda key, request: Reply("".join(sentence() for _ in range(15))))[0]["guesses"]
    whole = [str(row["state"]) for row in rows]
    assert len(json.loads(whole[59])["log"]) == sum(row["size"] for row in rows[:60])

    path = tmp_path / "guesses.parquet"
    path.write_bytes(parquet_bytes(experiment.tables["guesses"], rows))
    assert pq.read_table(path)["state"].to_pylist() == whole
    stored = read_parquet(path)
    require_same("guesses", stored, rows)
    states = [row["state"] for row in rows + stored if row["round"] > 3]
    pieces = {id(piece): len(piece) for state in states for piece in state._pieces}
    assert sum(pieces.values()) < 5 * sum(row["size"] for row in rows) < sum(map(len, whole)) / 5
