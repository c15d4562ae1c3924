"""A cell of the worlds that is empty, or holds a failed formula, never reaches a model unnoticed."""

import pytest
from designs import declare, play

from luckproof.errors import InputError
from luckproof.pipeline.experiment import working_experiment


def with_hints(study, prompt, hint="", **keys):
    rows = f"river,km,kind,hint\nNile,6650,hard,long\nIsar,295,easy,{hint}\nElbe,1094,hard,wide\n"
    (study.root / "worlds/rivers.csv").write_text(rows)
    return declare(study, {"messages": [{"user": "{{ world.river }} {{ anchor }} " + prompt}]}, **keys)


@pytest.mark.parametrize(
    "prompt",
    [
        "{{ world.hint }}",
        "{{ world.hint|trim|upper }}",
        "{{ 'Hint: ' + world.hint }}",
        "{{ [world.kind, world.hint]|join(', ') }}",
        "{{ world['hint' if anchor == 'high' else 'kind'] }}",
        "{{ named }}",
    ],
)
def test_an_empty_cell_that_reaches_a_prompt_is_refused(study, prompt):
    texts = {"named": "{{ world.hint }}"}
    with pytest.raises(
        InputError, match="`hint` is empty in row 2, so `guesses` would get a prompt with a gap"
    ):
        with_hints(study, prompt, texts=texts).design.try_every_row()


@pytest.mark.parametrize(
    "prompt",
    [
        '{{ world.hint or "" }}',
        "{% if world.hint %}{{ world.hint }}{% endif %}",
        "{% if world.kind == 'hard' %}{{ world.hint }}{% endif %}",
        "",
    ],
)
def test_an_empty_cell_that_a_prompt_provides_for_or_leaves_out_passes(study, prompt):
    experiment = with_hints(study, prompt)
    experiment.design.try_every_row()
    assert "gap" not in repr(play(experiment)[1])


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?"])
def test_a_failed_formula_is_refused_only_in_a_column_in_use(study, cell):
    with pytest.raises(InputError, match=r"rivers\.csv:3: .* where a formula fails"):
        with_hints(study, "{{ world.hint }}", cell)
    with_hints(study, "", cell)
    with_hints(study, "{{ world.hint }}", cell, worlds={"from": "worlds/rivers.csv", "as_text": ["hint"]})


def test_a_number_in_a_command_stays_as_typed(study):
    declare(study, {"messages": [{"user": "{{ anchor }}"}]})
    path = study.root / "protocol/mine.yaml"
    text = path.read_text()
    start, end = text.index("  messages:"), text.index("  answers:")
    path.write_text(text[:start] + "  command: [echo, 3.10, true, '{{ anchor }}']\n" + text[end:])
    _, asked = play(working_experiment(study.root, "mine"))
    assert {tuple(request.session["command"][1:3]) for request in asked.values()} == {("3.10", "true")}
