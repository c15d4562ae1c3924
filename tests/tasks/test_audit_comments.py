"""The comments of the files that an audit is given stay out of its record."""

from pathlib import Path

import pytest
from audited import asked, runner

from luckproof.pipeline.comments import blanked_yaml
from luckproof.protocol.yaml_text import parse_yaml
from luckproof.tasks.auditing.audit_protocol import audit_experiment
from luckproof.tasks.auditing.options import Audit

FILES = {
    "scenario.yaml": """\
# PRIVATE
system: |  # PRIVATE
  # Role
  You help. {# sent #}
tools: [{name: browser, description: "Open #1"},  # PRIVATE
  {name: archive, description: A copy.}]
tasks: [{task: "What is on x.invalid/#top?", right: browser}]
errors: [It timed out.]
""",
    "one.j2": "{# PRIVATE #}# First\n{{ trajectory }}\n",
    "two.yaml": '# PRIVATE\n- role: user  # PRIVATE\n  content: "# Second {trajectory}"\n',
    "three.md": "# Third {# sent #}\n",
    "agent.yaml": '# PRIVATE\ncommand: [sh, "{{ task }}{# PRIVATE #}"]\nenv: {A: "b{# PRIVATE #}"}\n',
}
INSTRUCTIONS = ["one.j2", "two.yaml", "three.md"]


@pytest.fixture(autouse=True)
def files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def test_they_are_not_frozen_and_the_prompts_stay():
    options = {"models": ["hosted_vllm/lab"], "worlds": 4, "scenario_file": Path("scenario.yaml")}
    prompted = audit_experiment(Audit(instructions=list(map(Path, INSTRUCTIONS)), only_mine=True, **options))
    for experiment in (prompted, audit_experiment(Audit(agent_file="agent.yaml", **options))):
        assert not [path for path, text in experiment.materials.used.items() if "PRIVATE" in text]
    sent = "\n".join(turn["content"] for request in asked(prompted).values() for turn in request.messages)
    for text in ("# Role\nYou help. {# sent #}", "/#top?", "# First\n", "# Second ", "# Third {# sent #}"):
        assert text in sent


def test_an_audit_that_froze_them_goes_on(provider, capsys, monkeypatch):
    own = ["--scenario=scenario.yaml", "--instruction=two.yaml", "--only-mine"]
    audit = runner(provider, capsys, monkeypatch, own=own)
    provider.behave = lambda call: "ok" if call.serial < 10 else "quota"
    with monkeypatch.context() as release_3:
        release_3.setattr("luckproof.tasks.auditing.prompts.blanked_yaml", lambda text: text)
        assert "error" in audit(expect=1)
    assert "PRIVATE" in Path("out/registration/protocol/audit-options.json").read_text()
    provider.behave = lambda call: "ok"
    assert "It goes on" in audit(expect=1)["notes"][0]


def test_a_text_takes_in_no_blanked_comment():
    text = "a: |+\n kept\n# PRIVATE\nb: |\n kept\n# PRIVATE\nc: 1\n"
    assert "PRIVATE" not in blanked_yaml(text)
    assert parse_yaml(blanked_yaml(text), "x").data == {"a": "kept\n", "b": "kept\n", "c": 1}
