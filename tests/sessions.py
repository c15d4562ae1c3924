"""Studies whose steps run a command, and the marks that skip their tests where no sandbox can be made."""

import importlib.util
import textwrap

import pytest

from luckproof.endpoints.sessions.sandbox import require_sandbox
from luckproof.errors import InputError


def _why_not():
    try:
        require_sandbox("tests")
    except InputError as error:
        return str(error)
    return ""


needs_sandbox = pytest.mark.skipif(bool(_why_not()), reason=_why_not())
needs_mcp = pytest.mark.skipif(not importlib.util.find_spec("mcp"), reason="the extra `agents` is absent")

ASK = """\
import json, os, sys, time, urllib.request, urllib.error
def ask(text="Hello", path="/chat/completions", key=os.environ["OPENAI_API_KEY"], **more):
    body = {"model": "any", "messages": [{"role": "user", "content": text}], **more}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), {"Authorization": "Bearer " + key}
    )
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return error.code
"""


def write_study(study, endpoint, program, cases=("a",), stage=None, worlds=2, **step):
    """`program` is Python, which gets its case as an argument, and can `ask` the model."""
    (study.root / "agent").mkdir(exist_ok=True)
    (study.root / "agent/main.py").write_text(ASK + textwrap.dedent(program))
    (study.root / "worlds/mine.csv").write_text("task\n" + "".join(f"task {n}\n" for n in range(worlds)))
    command = ["python3", "agent/main.py", "{{ case }}", "{{ world.task }}"]
    step = {"command": command, "answers": {"said": {"text": "whole"}}, **step}
    study.write_protocol(
        [endpoint],
        study="factorial",
        code=["agent"],
        factors={"case": list(cases)},
        stages=[
            {
                "name": "jobs",
                "cross": ["case"],
                "measures": {"long": "said|length > 3"},
                **step,
                **(stage or {}),
            }
        ],
        plan={
            "question": "Is it long?",
            "contrasts": [{"name": "long", "tier": "confirmatory", "plus": {"case": cases[0]}, "against": 0}],
        },
    )
    text = (path := study.root / "protocol/mine.yaml").read_text()
    path.write_text(text.replace("worlds:\n  count: 4\n", "worlds: {from: worlds/mine.csv}\n"))


def replies(study):
    """The sessions' own outcomes, by call."""
    return {entry["call"]: entry["reply"] for entry in study.entries("outcome") if "/+" not in entry["call"]}
