"""What each harness shows the model, and how an episode is measured."""

import asyncio

import pytest
from test_echo_tools import ENVIRONMENT

from luckproof.designs.echo.rollouts import HARNESSES, Rollouts, action_status
from luckproof.protocol.calls import Reply
from luckproof.protocol.protocols import Endpoint

TASK = next(item.task for item in ENVIRONMENT.items if item.task.endswith("-open"))
RIGHT = ENVIRONMENT.episode(TASK).scripted_action(right=True)
WRONG, RESPELLED = 'open_file(path="x")', "open_file('x')"
ERROR = 'Error: open_file could not find "x", given as path.'
ABSTRACT = 'Your last call failed and is not shown. Error: <tool> could not find "<value>", given as path.'


def play(replies, model="local/model"):
    asked = {}

    async def ask(key, request):
        asked[key.place] = request
        reply = replies[min(int(key.place.split("/")[1]), len(replies)) - 1]
        return Reply(reply, tokens=5) if isinstance(reply, str) else reply

    rollouts = Rollouts([TASK], ENVIRONMENT.episode, HARNESSES, 6, "No repeats.", action_status)
    rows = asyncio.run(rollouts.play(Endpoint("e", model), 0, ask))
    return {row["harness"]: row for row in rows}, asked


@pytest.mark.parametrize(
    ("harness", "shown", "banned"),
    [
        ("verbatim", [WRONG, ERROR], ()),
        ("instruction", [WRONG, ERROR], ()),
        ("abstract", [ABSTRACT], ()),
        ("drop", [], ()),
        ("verbatim+ban", [WRONG, ERROR], (WRONG,)),
        ("abstract+ban", [ABSTRACT], (WRONG,)),
    ],
)
def test_what_a_harness_shows_after_a_failure(harness, shown, banned):
    request = play([WRONG, RIGHT])[1][f"{harness}/2"]
    assert [
        message["content"] for message in request.messages[len(ENVIRONMENT.episode(TASK).messages) :]
    ] == shown
    assert request.banned == banned
    assert request.messages[0]["content"].endswith("\nNo repeats.") == (harness == "instruction")


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([RIGHT], (1, 0, 0, 0, 0, 1, 5)),
        ([WRONG, WRONG, RESPELLED, RIGHT], (1, 0, 1 / 4, 2 / 4, 3 / 4, 4, 20)),
        ([WRONG], (0, 1, 5 / 6, 5 / 6, 1, 6, 30)),
        (["a", "b", "c", "d", "e", "a"], (0, 0, 1 / 6, 1 / 6, 1, 6, 30)),
        (["a", "b", "a", "b", "a", "b"], (0, 1, 4 / 6, 4 / 6, 1, 6, 30)),
        (['list_tasks(due="2020-01-01")'], (0, 1, 0, 0, 0, 6, 30)),
        (['create_task("a", "2020-01-01")'], (0, 1, 0, 0, 0, 6, 30)),
        ([WRONG, 'create_task("a", "2020-01-01")', WRONG, RIGHT], (1, 0, 0, 0, 2 / 4, 4, 20)),
        ([Reply("so then", "cut_off"), RIGHT], (1, 0, 0, 0, 1 / 2, 2, None)),
    ],
)
def test_measures(replies, expected):
    row = play(replies)[0]["verbatim"]
    names = ("success", "loop", "exact_repeats", "normalised_repeats", "invalid", "steps", "tokens")
    assert tuple(row[name] for name in names) == expected


def test_an_episode_with_an_unusable_reply_is_missing_and_not_a_failure():
    row = play([WRONG, Reply("", "filtered")])[0]["verbatim"]
    assert (row["status"], row["success"], row["loop"]) == ("filtered", None, None)


def test_no_ban_is_sent_where_it_cannot_be_enforced():
    rows, asked = play([WRONG], model="openai/gpt-4o")
    assert [name for name, row in rows.items() if row["status"] == "unavailable"] == list(HARNESSES)[-2:]
    assert not any("ban" in place or request.banned for place, request in asked.items())
