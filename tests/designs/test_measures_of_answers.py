"""Units, empty cells, shares, votes and a reply that calls no tool, each through a declared design."""

import pytest
from designs import CONTRAST, declare, plan, play

from luckproof.designs.script import LANGUAGE
from luckproof.errors import InputError
from luckproof.pipeline.results import fit
from luckproof.protocol.calls import Reply
from luckproof.protocol.templates import Expression

FEW = {"from": "worlds/rivers.csv", "count": 4}


def lengths(study, unit_in_reply, **answer):
    stage = {"answers": {"guess": {"line": "LENGTH", "type": "number", **answer}}}
    rows = play(declare(study, stage, worlds=FEW), lambda key, _: Reply(f"LENGTH: 5 {unit_in_reply(key)}"))[0]
    return {(row["anchor"], row["guess"], row["status"]) for row in rows["guesses"]}


def test_a_reply_in_another_unit_than_the_prompts_or_the_declared_one_is_missing(study):
    def unit(key):
        return "kilometres" if key.place.startswith("low") else "miles"

    assert lengths(study, unit) == {("low", 5, "ok"), ("high", None, "other_unit")}
    assert lengths(study, unit, unit="mi") == {("low", None, "other_unit"), ("high", 5, "ok")}
    by_cell = "{{ 'km' if anchor == 'low' else 'mi' }}"
    assert lengths(study, unit, unit=by_cell) == {("low", 5, "ok"), ("high", 5, "ok")}
    with pytest.raises(InputError, match="goes with `type: number`"):
        lengths(study, unit, unit="km", type="text")


def keyed(study, measure, key="A", answer=None, **stage):
    (study.root / "worlds/keys.csv").write_text(f"item,key\none,{key}\ntwo,\nthree,{key}\n")
    stage |= {
        "messages": [{"user": "{{ world.item }} {{ anchor }}"}],
        "answers": {"pick": {"line": "PICK", **(answer or {})}},
        "measures": {"right": measure},
    }
    return declare(study, stage, worlds={"from": "worlds/keys.csv"})


@pytest.mark.parametrize(
    ("measure", "key", "answer"),
    [
        ("pick == world.key", "A", None),
        ("pick == world.key", "A", {"options": ["A", "B"]}),
        ("pick|lower == world.key|lower", "A", None),
        ("world.key in pick", "A", None),
        ("pick == world['k' ~ 'ey'] and pick == world.key", "A", None),
        ("pick == world.key", "7", {"type": "number"}),
        ("pick / world.key", "7", {"type": "number"}),
        ("pick == world.key|int", "7", {"type": "number"}),
        ({"value": "pick == 'A'", "when": "world.key == 'A'"}, "A", None),
    ],
)
def test_what_is_computed_from_an_empty_cell_is_missing_and_the_row_is_named(study, measure, key, answer):
    experiment = keyed(study, measure, key, answer)
    rows = play(experiment, lambda *_: Reply(f"PICK: {key}"))[0]["guesses"]
    assert {(row["world"], row["right"], row["status"]) for row in rows} == {
        (0, 1, "ok"),
        (1, None, "not_computable"),
        (2, 1, "ok"),
    }
    (warning,) = experiment.design.warnings()
    assert "worlds/keys.csv: `key` is empty in row 2" in warning


@pytest.mark.parametrize(
    "measure",
    ["pick == (world.key or 'A')", "world.key == '' or pick == world.key", "pick == world.key|d('A', true)"],
)
def test_an_expression_may_provide_for_an_empty_cell(study, measure):
    experiment = keyed(study, measure)
    assert {row["right"] for row in play(experiment, lambda *_: Reply("PICK: A"))[0]["guesses"]} == {1}
    assert experiment.design.warnings() == []


def test_a_score_that_a_loop_would_keep_against_an_empty_cell_is_refused(study):
    loop = {"rounds": 2, "state": {"score": 0}, "update": {"score": "score + (pick == world.key)"}}
    with pytest.raises(InputError, match=r"`key` is empty.*row 2"):
        keyed(study, "score", **loop).design.try_every_row()


def test_under_language_2_an_empty_cell_is_the_empty_text(study, monkeypatch):
    monkeypatch.delitem(LANGUAGE.implementations, 3)
    rows = play(keyed(study, "pick == world.key"), lambda *_: Reply("PICK: A"))[0]["guesses"]
    assert {row["right"] for row in rows if row["world"] == 1} == {0}


def shares(study, answer, first):
    stage = {"answers": {"pick": {"line": "PICK", **answer}}, "measures": {"pick": "pick"}}
    return declare(study, stage, worlds=FEW, plan=plan(CONTRAST | {"measure": first}))


def test_an_answer_with_options_gives_a_share_for_each(study):
    experiment = shares(study, {"options": ["red", "dark green", "blue"]}, "pick_dark_green")

    def reply(key, _):
        return Reply("PICK: red" if key.place.startswith("low") or key.world == 0 else "PICK: dark green")

    results = fit(experiment, play(experiment, reply)[0], [])
    high = [results.row(f"pick_{name}:high", "pooled")["estimate"] for name in ("red", "dark_green", "blue")]
    assert (high, results.row("shift", "pooled")["estimate"]) == ([0.25, 0.75, 0], 0.75)


def test_options_that_cannot_be_names_are_numbered_and_a_list_counts_each_that_it_holds(study):
    experiment = shares(study, {"options": ["是", "it's", "x"], "type": "list"}, "pick_1")
    row = play(experiment, lambda *_: Reply("PICK: 是, it's"))[0]["guesses"][0]
    assert [row[f"pick_{number}"] for number in (1, 2, 3)] == [1, 1, 0]


def test_mode_gives_the_winner_of_a_vote_and_no_winner_of_a_tie():
    def mode(votes, text="votes|mode"):
        return Expression(text, "test", ["votes"])({"votes": votes})

    assert (mode(["a", "b", "b"]), mode([3]), mode(["a", "b"], "votes|mode('tie')")) == ("b", 3, "tie")
    for votes in (["a", "b"], []):
        with pytest.raises(InputError, match="no item is the most frequent") as raised:
            mode(votes)
        assert isinstance(raised.value.__cause__, ArithmeticError)  # So a measure is missing.


def test_if_missing_carries_a_conversation_past_a_reply_that_calls_no_tool(study):
    turns = [{"tool": "{{ 'Result of ' ~ last if round > 1 }}"}, {"user": "{{ anchor }} {{ round }}"}]
    stage = {
        "rounds": 3,
        "state": {"last": "''"},
        "update": {"last": "tool"},
        "continues": "guesses",
        "tools": [{"name": "go"}],
        "messages": turns,
        "answers": {"tool": {"tool_call": "name", "if_missing": "nothing"}},
        "measures": {"went": "tool == 'go'"},
    }

    def reply(key, _):
        return (
            Reply("No.")
            if key.place.endswith("/1")
            else Reply(tool_calls=[{"name": "go", "arguments": "{}"}])
        )

    tables, asked = play(declare(study, stage, worlds=FEW), reply)
    assert [(row["went"], row["status"]) for row in tables["guesses"][:3]] == [
        (None, "no_tool_call"),
        (1, "ok"),
        (1, "ok"),
    ]
    last = next(request for key, request in asked.items() if key.place == "low/1/3")
    assert [(turn["role"], turn["content"]) for turn in last.messages[1:5]] == [
        ("assistant", "No."),
        ("user", "Result of nothing\n\nlow 2"),
        ("assistant", ""),
        ("tool", "Result of go"),
    ]
