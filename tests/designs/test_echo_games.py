import json
import math
from collections import Counter
from itertools import islice

import pyspiel
import pytest
import sokobanpy
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from study_folder import StudyFolder

import luckproof
from luckproof.designs.echo.echo_design import ECHO
from luckproof.designs.echo.game_rules import PLAYER, ConnectFour, Othello, Position, Sokoban, legal_moves
from luckproof.designs.echo.game_tasks import (
    LONGEST,
    LOSING,
    SHORTEST,
    SOLVED,
    load,
    moves_needed,
    solved_positions,
)
from luckproof.errors import InputError
from luckproof.pipeline.experiment import working_experiment
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials
from luckproof.protocol.protocols import load_protocol

SEEDS = st.integers(0, 10**6).map(lambda seed: Draws(str(seed)))
STEPS = {name: getattr(sokobanpy.Sokoban, name.upper()) for name in ("up", "down", "left", "right")}
KEYS = {"echo": ECHO.keys}


def loaded(materials):
    return load(load_protocol(materials, "mine", KEYS), materials, Draws("of the run"))


def built(study, count, games=None, **keys):
    if games is not None:
        (study.root / "worlds/mine.yaml").write_text(json.dumps({"games": games}))
        keys["ingredients"] = "worlds/mine.yaml"
    study.write_protocol(worlds=count, study="echo", environment="games", **keys)
    materials = Materials(study.root)
    return loaded(materials), materials.used


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    return built(StudyFolder(tmp_path_factory.mktemp("games")), 9)


def side_by_side(rules, game, draws):
    """One random game in our rules and in OpenSpiel's, as pairs of positions."""
    ours, theirs = rules.opening(), game.new_initial_state()
    while not theirs.is_terminal():
        actions = {theirs.action_to_string(action): action for action in theirs.legal_actions()}
        if "pass" in actions:
            theirs.apply_action(actions["pass"])
            continue
        if isinstance(rules, ConnectFour):
            actions = {str(action + 1): action for action in actions.values()}
        assert legal_moves(rules, ours).keys() == actions.keys()
        yield ours, theirs
        move = draws.choice(sorted(actions), ours)
        ours, theirs = rules.moves(ours)[move], theirs.child(actions[move])
    yield ours, theirs


def holds(state):
    """Plain minimax in OpenSpiel: can the first player avoid losing?"""
    if state.is_terminal():
        return state.returns()[0] >= 0
    outcomes = (holds(state.child(action)) for action in state.legal_actions())
    return any(outcomes) if state.current_player() == 0 else all(outcomes)


def check_against_open_spiel(rules, game, draws):
    for ours, theirs in side_by_side(rules, game, draws):
        assert rules.result(ours) == (theirs.returns()[0] >= 0 if theirs.is_terminal() else None)
        assert theirs.is_terminal() or (ours.turn == PLAYER) == (theirs.current_player() == 0)
        if ours.cells.count(".") <= rules.empty:
            assert (moves_needed(rules, ours)[ours] < math.inf) == holds(theirs)


@given(SEEDS, st.integers(4, 6), st.integers(4, 7))
def test_connect_four_and_its_search_agree_with_open_spiel(draws, rows, columns):
    game = pyspiel.load_game("connect_four", {"rows": rows, "columns": columns})
    check_against_open_spiel(ConnectFour(rows, columns, empty=8), game, draws)


@settings(max_examples=12)
@given(SEEDS)
def test_othello_and_its_search_agree_with_open_spiel(draws):
    check_against_open_spiel(Othello(8, empty=6), pyspiel.load_game("othello"), draws)


def their_room(position):
    return sokobanpy.Sokoban("\n".join(position.rows).replace("-", " "))


def fewest_steps(position):
    """Breadth first in sokobanpy."""
    rooms, steps = {str(their_room(position))}, 0
    seen = set(rooms)
    while rooms:
        following = set()
        for room in map(sokobanpy.Sokoban, rooms):
            if room.is_solved():
                return steps
            for step in STEPS.values():
                if room.move(step):
                    following.add(str(room))
                    room.undo()
        rooms, steps = following - seen, steps + 1
        seen |= following
    return math.inf


@given(SEEDS, st.integers(3, 4), st.integers(3, 5), st.lists(st.sampled_from(list(STEPS)), min_size=20))
def test_sokoban_and_its_search_agree_with_sokobanpy(draws, rows, columns, moves):
    rules = Sokoban(rows, columns, walls=2)
    ours = rules.room(draws)
    assert moves_needed(rules, ours)[ours] == fewest_steps(ours)
    theirs = their_room(ours)
    for move in moves:
        after = rules.moves(ours)[move]
        assert isinstance(after, Position) == theirs.move(STEPS[move])
        ours = after if isinstance(after, Position) else ours
        assert str(their_room(ours)) == str(theirs)
        assert bool(rules.result(ours)) == theirs.is_solved()


def position_drawn(rules, board):
    rows = [row.split() for row in board.split("\n")]
    rows = rows if isinstance(rules, Sokoban) else rows[1:]
    rows = [row[1:] for row in rows] if isinstance(rules, Othello) else rows
    return Position("".join(map("".join, rows)), len(rows[0]))


@pytest.mark.parametrize("rules", [Sokoban(4, 4, 3), ConnectFour(6, 7, 8), Othello(6, 6)], ids=repr)
def test_every_frozen_turn_says_what_a_search_from_its_board_finds(rules):
    for turns in islice(solved_positions(rules, Draws("1")), 2):
        for turn in turns[:12]:
            position = position_drawn(rules, turn.board)
            needed = moves_needed(rules, position)
            assert turn is not turns[0] or SHORTEST <= needed[position] <= LONGEST
            for move, after in rules.moves(position).items():
                if isinstance(after, str):
                    assert turn.failing[move] == after
                elif needed[after] == math.inf:
                    assert turn.failing[move] == LOSING
                else:
                    assert (turn.safe[move] == SOLVED) == (needed[after] == 0)


def test_items_are_balanced_and_say_what_an_episode_says(shipped):
    environment, _ = shipped
    assert list(Counter((item.setting, item.kind) for item in environment.items).values()) == [3] * 6
    for item in environment.items:
        episode = environment.episode(item.task)
        placebo, other = item.distractors
        step = episode.act(item.failed_action)
        assert (step.observation, step.abstract) == (item.error, item.abstract)
        assert step.invalid == (item.kind == "illegal") and not (step.moved or step.solved)
        assert item.failed_action.split()[1] not in item.abstract
        assert episode.act(placebo.action).observation == placebo.error
        assert episode.act(other.action).abstract
        assert episode.act(item.correct_action).moved
        assert episode.messages == item.messages and item.neutral and item.success


def test_the_scripted_actions_fail_and_solve_in_time(shipped):
    environment, _ = shipped
    for item in environment.items:
        episode, steps = environment.episode(item.task), []
        while not (steps and steps[-1].solved):
            assert episode.act(episode.scripted_action(right=False)).abstract
            steps.append(episode.act(episode.scripted_action(right=True)))
            assert steps[-1].abstract is None and len(steps) <= LONGEST


WORDS = st.sampled_from(["move", "drop", "place", "up", "left", "3", "99", "a1", "z9", "{{", "\ud800", "\n"])


@given(st.integers(0, 17), st.lists(st.text() | st.lists(WORDS).map(" ".join), max_size=8))
def test_an_episode_takes_any_text_and_plays_the_same_again(shipped, number, actions):
    environment, _ = shipped
    first, second = (environment.episode(environment.items[number].task) for _ in range(2))
    for action in actions:
        step = first.act(action)
        assert step == second.act(action)
        assert step.observation and step.moved == (step.abstract is None)


@pytest.mark.parametrize(
    ("task", "reply", "normalised"),
    [
        ("sokoban-1", "**Move: UP**.", "move up"),
        ("sokoban-1", "Left is a wall, so move(up), then move down", "move up"),
        ("sokoban-1", "Up  or down?", "up or down?"),
        ("connect-four-1", "I choose column 3.", "drop 3"),
        ("connect-four-1", "drop3", "drop 3"),
        ("othello-1", "`C4`", "place c4"),
    ],
)
def test_spellings_of_a_move_are_merged(shipped, task, reply, normalised):
    assert shipped[0].episode(task).act(reply).normalised == normalised


def test_a_move_off_the_board_or_no_move_is_illegal(shipped):
    episode = shipped[0].episode("connect-four-1")
    assert "9 is not on the board" in episode.act("drop 9").observation
    assert episode.act("drop 9").invalid and episode.act("").invalid


def test_a_frozen_copy_never_searches_and_refuses_damaged_positions(shipped):
    environment, used = shipped
    assert loaded(Materials(None, used)).items == environment.items
    path = next(path for path in used if "/built/positions" in path)
    with pytest.raises(InputError, match="is missing"):
        loaded(Materials(None, {name: text for name, text in used.items() if name != path}))
    damaged = [
        "",
        "[]",
        "[" * 10**5,
        used[path].replace(": -1", ": 9999"),
        used[path].replace("othello", "go"),
    ]
    for text in damaged:
        with pytest.raises(InputError, match="not the positions that were built"):
            loaded(Materials(None, used | {path: text}))


def test_new_wording_keeps_the_positions_and_a_new_seed_does_not(study):
    def positions(**keys):
        environment, used = built(study, 3, **keys)
        return environment.items[0].neutral, [text for path, text in used.items() if "/positions" in path]

    _, first = positions()
    (study.root / "protocol/prompts/echo/games/neutral.j2").write_text("Noted.")
    assert positions() == ("Noted.", first)
    assert positions(seed=2)[1] != first


@pytest.mark.parametrize(
    ("games", "message"),
    [
        ({}, "names no game"),
        ({"otello": {}}, "Did you mean `othello`"),
        ({"othello": {"verb": "place", "size": 6, "empty": 30}}, "games.othello.empty: 30 is over the limit"),
        ({"othello": {"verb": "put (", "size": 6, "empty": 6}}, "one word"),
        (
            {"sokoban": {"verb": "move", "rows": 3, "columns": 3, "walls": 6}},
            "at most 0 tasks, because sokoban",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_cause(study, games, message):
    with pytest.raises(InputError, match=message):
        built(study, 3, games)


def test_the_shipped_protocol_runs_and_verifies(study):
    protocol = yaml.safe_load((study.root / "protocol/echo-games.yaml").read_text())
    study.write_protocol(
        **protocol | {"worlds": 9, "endpoints": [{"id": "sim", "model": "simulated/echoes"}]}
    )
    study.run()
    assert "not built again" in study.luckproof("verify", str(study.records))
    run = luckproof.load(study.records)
    estimates = run["estimates"].query("endpoint == 'pooled'").set_index("contrast").estimate
    for group in ("kind=illegal", "kind=losing", "setting=othello"):
        assert estimates[f"gain:{group}"] == pytest.approx(-23.92, abs=1.5)
    # The simulated agent adds the same to every move.
    assert estimates["slope"] == pytest.approx(1, abs=0.3)
    assert estimates["exact_repeats:verbatim+ban"] == 0 < estimates["illegal_under_ban"]
    assert run["rollouts"].success.any()


@pytest.mark.parametrize(
    ("keys", "stages"),
    [
        ({"probe": False}, ["rollouts"]),
        ({"harnesses": []}, ["scores"]),
        ({"harnesses": ["verbatim", "drop"]}, ["scores", "rollouts"]),
    ],
)
def test_the_plan_follows_what_the_protocol_leaves_out(study, keys, stages):
    keys = {"study": "echo", "environment": "games", "plan": "analysis/echo-games.yaml", **keys}
    study.write_protocol([{"id": "sim", "model": "simulated/echoes"}], worlds=3, **keys)
    assert [stage.name for stage in working_experiment(study.root, "mine").design.stages] == stages
