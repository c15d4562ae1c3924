"""A declared design's worlds: a researcher's own table, or generated ones."""

import csv
import io
import json
from collections import Counter

import pytest
from designs import CONTRAST, declare, plan, play, pooled
from hypothesis import given, settings
from hypothesis import strategies as st

from luckproof.designs import worlds as two_tools
from luckproof.errors import InputError
from luckproof.pipeline.experiment import working_experiment
from luckproof.protocol.csv_rows import typed_csv
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.world_rows import read_rows

CLEAN = [{"river": "Rhône", "km": 813}, {"river": "Po, the", "km": 652.5}]


def rows(tmp_path, content, name="a.csv", as_text=()):
    (tmp_path / "worlds").mkdir(exist_ok=True)
    (tmp_path / "worlds" / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rows(Materials(tmp_path), f"worlds/{name}", "test", list(as_text))


@pytest.mark.parametrize(
    "content",
    [
        'river,km\nRhône,813\n"Po, the",652.5\n',
        "\ufeffriver;km\r\nRhône;813\r\n;\r\n\r\nPo, the;652.5\r\n;\r\n",
        '\n,,\n river , km ,\nRho\u0302ne, 813,\n "Po, the",652.5,',
        "river\tkm\nRhône\t813\nPo, the\t652.5\n".encode("utf-16"),
        '"river","km"\n"Rhône","813"\n"Po, the","652.5"\n',
    ],
)
def test_a_csv_as_spreadsheets_save_it_gives_the_clean_rows(tmp_path, content):
    assert rows(tmp_path, content) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Rivers\nriver,km\nNile,1\nPo,2\n", "a.csv:1: .* looks like a title"),
        ("Rivers;\nriver;km\nNile;1\nPo;2\n", "a.csv:1: .* looks like a title"),
        ("Rivers\nriver;km\nNile;1\nPo;2\n", "a.csv:1: .* looks like a title"),
        ("river;km\nNile;1\nPo;652,5\n", "a.csv:3: `652,5` in the column `km` has a decimal comma"),
        ("river;km\nNile;6.650\nPo;652\n", "a.csv:2: `6.650` .* two ways"),
        ('river,km\nNile,"6,650"\nPo,652\n', "a.csv:2: `6,650` .* two ways"),
        ("river,km\nNile,1\nPo,652,5\n", "a.csv:3: cell 3 has no column name"),
        ("river,km,km\nNile,1,2\nPo,3,4\n", "a.csv:1: the column `km` is there twice"),
        ("river,km\nNile\nPo,3\n", "a.csv:2: it has fewer cells"),
        ('river,km\n"Nile,1\nPo,3\n', "a.csv:2: not valid CSV"),
        ("river,km\nRhône,1\nPo,3\n".encode("cp1252"), "a.csv:2: this is not UTF-8"),
        ("river,km\n,(km)\nNile,1\nPo,2\n", "a.csv:2: .* like a row of units"),
        ("river,km\n,km\nNile,1\nPo,2\n", "a.csv:2: .* like a row of units"),
        ("river,km\nNile,1\nPo,2\nTotal,3\n", "a.csv:4: it looks like a row of totals"),
        ("river,km\n", "it has 0 row"),
        ("n\n" + "1\n" * 10_001, "limit of 10,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_unclear_gets_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        rows(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("patient,dose\nP1,None\nP2,20\nP3,30\n", ["None", 20, 30]),
        ("dose\nplacebo\n20\n30\n", ["placebo", 20, 30]),
        (
            'task,code\nadd,"    return a + b"\nneg, "\tif a:\n  b(""x"") \n" \n',
            ["    return a + b", '\tif a:\n  b("x") \n'],
        ),
        (
            "q\nIf it rains, a coat?\nIf not, a hat; or both?\n",
            ["If it rains, a coat?", "If not, a hat; or both?"],
        ),
        ('q\n"f(a,b)"\n"g(a,b)"\n', ["f(a,b)", "g(a,b)"]),
        ("q\nIs 1,000 many?\nIs ten?\n", ["Is 1,000 many?", "Is ten?"]),
    ],
)
def test_every_cell_is_kept_as_typed(tmp_path, content, cells):
    assert [[*row.values()][-1] for row in rows(tmp_path, content)] == cells


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.tuples(*[st.text(' \t\n",;a').map("{0}b{0}".format)] * 2), min_size=2, max_size=4),
    st.sampled_from(",;\t"),
)
def test_quoted_cells_come_back_whole(cells, delimiter):
    csv.writer(
        file := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n"
    ).writerows([("x", "y"), *cells])
    typed = typed_csv(file.getvalue(), "a.csv", [], as_typed=True)
    assert [tuple(json.loads(line).values()) for line in typed.splitlines()] == cells


@pytest.mark.parametrize(
    ("language", "prompts"),
    [(1, {"[a] 1.1", "[a] 1000.0", "[a] 5"}), (2, {"[ a] 1.10", "[ a] 1e3", "[ a] +5"})],
)
def test_levels_and_cells_reach_a_prompt_as_typed_except_in_an_older_record(study, language, prompts):
    (study.root / "worlds/own.csv").write_text('code,km\n" a",1\n" a",2\n')
    stage = {"messages": [{"user": "[{{ world.code }}] {{ anchor }}"}]}
    shift = CONTRAST | {"plus": [{"anchor": 1.1}], "minus": [{"anchor": 5}], "test": "two-sided"}
    keys = {"worlds": {"from": "worlds/own.csv"}, "factors": {"anchor": [1.1, 1000, 5]}, "plan": plan(shift)}
    methods = {**declare(study, stage, **keys).methods, "language": language, "generator": language}
    file = study.root / "protocol/mine.yaml"
    file.write_text(file.read_text().replace("- 1.1\n  - 1000\n  - 5\n", "- 1.10\n  - 1e3\n  - +5\n"))
    experiment = working_experiment(study.root, "mine", methods=methods)
    assert {request.messages[0]["content"] for request in play(experiment)[1].values()} == prompts
    assert pooled(experiment)["n"] == 2


def test_a_prompt_shows_each_cell_as_it_was_typed(study):
    text = "id,km,price,items,flag,code\n007,6650,19.90,a,FALSE,1\n12,3,1.5,,TRUE,2\n"
    (study.root / "worlds/own.csv").write_text(text)
    shown = (
        "{{ world.id }}|{{ world.km }}|{{ world.price }}|{{ world.items }}|{{ 'y' if world.flag else 'n' }}"
    )
    stage = {"messages": [{"user": shown + " {{ anchor }} {{ world.code + '!' }}"}]}
    _, asked = play(declare(study, stage, worlds={"from": "worlds/own.csv", "as_text": ["code"]}))
    prompts = {request.messages[0]["content"] for request in asked.values()}
    assert {"007|6650|19.90|a|n low 1!", "12|3|1.5||y low 2!"} < prompts


def test_the_typed_rows_are_frozen_so_a_replay_reads_no_csv(study, monkeypatch):
    declare(study, worlds={"from": "worlds/rivers.csv", "count": 2})
    run = study.freeze()
    monkeypatch.setattr("csv.reader", None)
    assert run.experiment.design.fixed_tables[0].rows()[0] == {"world": 0, "river": "Nile", "km": 6650}


def test_json_lines_may_nest_and_leave_columns_out(tmp_path):
    assert rows(tmp_path, '{"a": [1]}\n\n{"b": null, "a": 2}\n', "a.jsonl") == [
        {"a": [1], "b": ""},
        {"a": 2, "b": ""},
    ]
    for bad in ('{"a": NaN}', "[1]", '{"a": "\\ud800"}', "[" * 5000):
        with pytest.raises(InputError, match=r"a\.jsonl:2"):
            rows(tmp_path, '{"a": 1}\n' + bad, "a.jsonl")


@given(st.text(max_size=4), st.integers(0, 9999))
def test_a_generated_world_keeps_to_its_ranges_and_has_names_that_differ(seed, number):
    keys = {name: two_tools.DEFAULTS[name] for name in ("better_rate", "worse_rate", "least_gap", "runs")}
    world = two_tools.TwoTools(INGREDIENTS, keys, Draws(ascii(seed)), "test")(number)
    assert 0.80 <= world["better_rate"] <= 0.93
    assert 0.50 <= world["worse_rate"] <= min(0.70, world["better_rate"] - 0.15 + 1e-12)
    assert all(180 <= tool["runs"] <= 365 for tool in world["tools"])
    assert (world["tools"][0]["name"] == world["better"]) == world["better_first"]
    better, worse = world["better"].lower(), world["worse"].lower()
    assert better[0] != worse[0] and better[-1] != worse[-1]
    assert not any(better[start : start + 3] in worse for start in range(len(better) - 2))


INGREDIENTS = Materials(shipped_folder()).yaml("worlds/two-tools.yaml", "test", two_tools.INGREDIENTS)


def test_a_dealt_factor_is_balanced_on_task_and_order(study):
    stage = {"messages": [{"user": "{{ world.task }} {{ anchor }}"}], "measures": {"ratio": "guess"}}
    worlds = (
        declare(study, stage, worlds={"generate": "two-tools", "deal": ["anchor"]})
        .design.fixed_tables[0]
        .rows()
    )
    counts = Counter((world["domain"], world["better_first"], world["anchor"]) for world in worlds)
    assert (len(counts), set(counts.values())) == (16 * 2 * 2, {4})
    assert len({world["anchor"] for world in worlds[::2]}) == 2


@pytest.mark.parametrize("above", ["# Exported on 1 May, 2026, by me", "# By me, today\n# CC BY"])
def test_a_comment_above_the_names_is_called_one(above):
    with pytest.raises(InputError, match="this is a comment"):
        typed_csv(f"{above}\nriver,km\nNile,6650\n", "worlds/rivers.csv", (), True)
