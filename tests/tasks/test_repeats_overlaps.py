"""A log of requests counts as its conversations do, or is refused."""

import hashlib
import json
import random

import pytest
from test_repeats import ERROR, FINE, anthropic, chat, f, repeats, responses

from luckproof.cli import main
from luckproof.tasks.repeats import overlaps

__all__ = ["repeats"]

DONE = {"role": "assistant", "content": "Done."}
LOOP = [[f(ERROR)]] * 4


def random_id(name):
    return "call_" + hashlib.sha256(name.encode()).hexdigest()[:24]


def requests(task, turns, form=chat, id_of=random_id):
    """What is sent before each of the model's turns."""
    sent = [[{"role": "user", "content": f"Task {task}."}]]
    for number, turn in enumerate(turns):
        ids = [id_of(f"{task}-{number}-{at}") for at in range(len(turn))]
        sent.append(sent[-1] + form(turn, ids, range(len(turn))))
    return sent


def figures(result):
    return [result[key] for key in ("conversations", "total", "tools")]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("id_of", "options"), [(random_id, ()), (str, ("--overlap", "same"))])
def test_a_log_in_any_order_counts_as_its_last_lines(repeats, seed, id_of, options):
    draw, logs = random.Random(seed), []
    for task in range(3):
        sizes = draw.choices([1, 1, 2], k=draw.randint(1, 6))
        turns = [
            [f(draw.choice([ERROR, ERROR, FINE]), a=draw.randint(0, 1)) for _ in range(n)] for n in sizes
        ]
        logs.append(requests(task, turns, draw.choice([chat, anthropic, responses]), id_of))
    lines = [line for log in logs for line in log for _ in range(draw.randint(1, 2))]
    draw.shuffle(lines)
    assert figures(repeats(lines, *options)) == figures(repeats([log[-1] for log in logs]))


@pytest.mark.parametrize(
    "saved",
    [
        lambda sent: [{"role": "system", "content": f"Time: {len(sent)}"}, *sent],
        lambda sent: sent[:1] + sent[1:][-4:],
        lambda sent: (
            [m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in sent[:-3]] + sent[-3:]
        ),
        lambda sent: sent[:-1] if 1 < len(sent) < 9 else sent,
    ],
    ids=["a clock", "a window", "cleared results", "with the response"],
)
def test_requests_that_change_their_past_are_joined_by_their_ids(repeats, saved):
    log = requests(0, LOOP)
    assert figures(repeats(list(map(saved, log)))) == figures(repeats(log[-1:]))


def test_a_file_for_each_request(tmp_path, capsys):
    for number, line in enumerate(requests(0, LOOP * 3)):
        (tmp_path / f"{number}.json").write_text(json.dumps({"messages": line}))
    assert main(["repeats", str(tmp_path), "--json", "--items", str(tmp_path / "items")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["total"]["calls"], result["conversations"]["all"], result["items"]["written"]) == (
        12,
        1,
        1,
    )


def test_branches_repeat_their_shared_failure_and_not_each_other(repeats):
    start = requests(0, LOOP[:1])[-1]
    total = repeats([start + chat(LOOP[0], [random_id(name)], [0]) for name in "abc"])["total"]
    assert (total["calls"], total["repeats_blind"], total["loops"]) == (4, 3, 0)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("id_of", [str, lambda name: "", lambda name: f"functions.getWeatherNow:{name}"])
def test_without_random_ids_the_user_must_say(repeats, id_of, order):
    lines = requests(0, [[("getWeatherNow", {}, ERROR)]] * 3, id_of=id_of)[::order]
    error = repeats(lines, expect=2)["error"]
    assert error.startswith("t.jsonl:") and "--overlap same" in error and "--overlap separate" in error
    assert [repeats(lines, "--overlap", word)["total"]["calls"] for word in ("same", "separate")] == [3, 6]


def test_finished_runs_that_are_alike_are_still_several(repeats):
    log = requests(0, LOOP, id_of=str)
    assert repeats([[*line, DONE] for line in (log[2], log[2], log[4])])["total"]["calls"] == 8


def test_a_log_that_is_too_mixed_to_join_is_refused(repeats, monkeypatch):
    monkeypatch.setattr(overlaps, "MOST_HELD", 0)
    one, other = requests(0, LOOP)[1:], requests(1, LOOP)[1:]
    assert repeats(one + other + one)["total"]["calls"] == 8
    assert "Sort the log" in repeats([one[0], other[0], one[1]], expect=2)["error"]


@pytest.mark.parametrize("key", ["request", "request_body", "body"])
@pytest.mark.parametrize(("form", "listed"), [(chat, "messages"), (responses, "input")])
def test_a_request_may_lie_beside_its_response(repeats, key, form, listed):
    log = requests(1, LOOP, form)
    lines = [{"time": 1, key: {"model": "m", listed: sent}, "response": {"id": "r"}} for sent in log]
    assert figures(repeats(lines)) == figures(repeats([log[-1]]))
