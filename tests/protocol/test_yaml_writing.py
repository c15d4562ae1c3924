import random

import pytest

from luckproof.protocol.yaml_text import as_yaml, parse_yaml

PIECES = [
    "1e3",
    "010",
    "tRue",
    "NULL",
    "~",
    "no",
    "-",
    ".5",
    "“a”",
    " ",
    "\n",
    "\r",
    "\t",
    "\xa0",
    "\x85",
    "\u2028",
]
PIECES += [": ", "#", "{{ x }}", "é", "'", '"', "word"]


@pytest.mark.parametrize("compact", [False, True])
def test_what_is_written_is_read_back(compact):
    rng = random.Random(1)
    texts = ["".join(rng.choices(PIECES, k=rng.randrange(4))) for _ in range(400)]
    shared = [1, 2.5, 1e-7, None, True]
    data = {"texts": texts, "once": shared, "twice": shared}
    text = as_yaml(data, compact)
    assert parse_yaml(text, "a.yaml").data == data
    assert "&id" not in text
