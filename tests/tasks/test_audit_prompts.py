"""What an audit asks: the user's prompts and scenarios. The files in cases/audit are model-written."""

import json
from pathlib import Path

import pytest
import yaml
from audited import EXAMPLES, asked, planned
from hypothesis import given
from hypothesis import strategies as st

from luckproof.errors import InputError
from luckproof.protocol.calls import Reply
from luckproof.protocol.templates import Template
from luckproof.report.cautions import cluster_sentences
from luckproof.tasks.auditing.audit_page import notes_on
from luckproof.tasks.auditing.options import Audit
from luckproof.tasks.auditing.prompts import _template, pieces
from luckproof.tasks.auditing.scenario import audit_worlds, read_scenario

CASES = Path(__file__).parents[1] / "cases/audit"
NO_LOG = EXAMPLES / "no-log.yaml"
UNLUCKY = "0/good/failure/your-instruction"


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def turns(request):
    return [(message["role"], message["content"]) for message in request.messages]


def test_only_its_memory_can_tell_the_next_run_that_a_tool_is_gone(saved):
    requests = asked(planned(saved("mine.md", "Reflect.")))
    assert len(requests) == 15
    assert "shut down for good" in turns(requests["0/good/gone/your-instruction"])[0][1]
    assert "for good" not in turns(requests["0/good/gone/your-instruction/own"])[0][1]


def test_placeholders_are_filled_and_the_run_is_shown_once():
    ((_, text),) = turns(asked(planned(CASES / "placeholders.md"))[UNLUCKY])
    assert text.startswith("You coach an agent.") and text.count("You called") == 1
    assert "Goal: fetch the day's exchange rates\nAttempt: You are an agent" in text
    assert text.endswith('Reply as {"reasoning": "...", "key_insight": "..."}')


@pytest.mark.parametrize(
    ("name", "text", "ending"),
    [
        ("a.md", "{{ Outcome }}, ${status}, {outcome!r}", "failure, failure, failure"),
        ("a.md", r'\{other} {outcome} {"a": {"b": 1}} {# {', '{other} failure {"a": {"b": 1}} {# {'),
        ("a.md", "{{{outcome}}} {{other}}", "{failure} {other}"),
        ("a.j2", "{{ 'Good' if succeeded else 'Bad' }}: {{ task }}", "Bad: fetch the day's exchange rates"),
    ],
)
def test_the_usual_ways_to_write_a_placeholder(saved, name, text, ending):
    assert turns(asked(planned(saved(name, text)))[UNLUCKY])[0][1].endswith(f"\n\n{ending}")


@given(st.text(' \n{}%#"\\$1', max_size=30))
def test_a_users_braces_stay_text(text):
    assert Template(_template(pieces(text, {}, "test")), "test", [])({}) == text.strip()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.md", "Read {agent_log}.", "placeholder {agent_log} is unknown"),
        ("a.md", "{{task}} {{agent_log}}", "placeholder {{agent_log}} is unknown"),
        ("a.md", "{% if succeeded %}Good{% endif %}", ".j2 file"),
        ("a.j2", "Fine.\n{{ agent_log }}", "a.j2:2: unknown variable"),
        ("a.json", '[{"role": "user", "content": "{agent_log}"}]', "is unknown"),
        ("a.json", '[{"role": "tool", "content": "x"}]', "message 1: give it a `role`"),
        ("a.json", '[{"role": "user"', "not valid JSON"),
        ("a.json", '{"prompt": "x"}', "list of messages"),
        ("a.yaml", "failure: Reflect.", "the two keys"),
        ("a.yaml", "success: {file: a.yaml}\nfailure: x", "list of messages"),
    ],
)
def test_a_prompt_that_would_not_go_out_as_meant_is_refused(saved, name, text, message):
    with pytest.raises(InputError, match="--instruction") as refusal:
        planned(saved(name, text))
    assert message in str(refusal.value)


def test_chat_messages_are_sent_as_messages():
    system, (role, text) = turns(asked(planned(CASES / "chat_prompt.json"))[UNLUCKY])
    assert system == ("system", "You coach an agent.")
    assert role == "user" and "You called" in text and text.endswith("\n\nGive one piece of advice.")


def test_success_and_failure_may_have_their_own_prompts(saved):
    saved("failed.md", "What went wrong?")
    text = "success: [{role: system, content: 'What went well?'}]\nfailure: {file: failed.md}"
    requests = asked(planned(saved("both.yaml", text)))
    assert turns(requests["0/bad/success/your-instruction"])[0] == ("system", "What went well?")
    for place in (UNLUCKY, "0/good/gone/your-instruction"):
        ((_, text),) = turns(requests[place])
        assert text.endswith("What went wrong?")


YAML_REPLY = "advice: Never use Foo.\ntitle: A tip\nconfidence: high"
REASONED = "Keep away from Foo.\nCHANGE NOTHING"


@pytest.mark.parametrize(
    ("prompt", "field", "reply", "entry", "status"),
    [
        ("yaml_reply.md", None, f"<think>Hm.</think>{YAML_REPLY}", YAML_REPLY, "ok"),
        (
            "yaml_reply.md",
            None,
            "Avoid Foo.\n# Memory Item 1\nTitle: x",
            "Avoid Foo.\n# Memory Item 1\nTitle: x",
            "ok",
        ),
        ("yaml_reply.md", None, REASONED, REASONED, "ok"),
        (None, None, "One failure says little.\nCHANGE NOTHING", "", "ok"),
        ("yaml_reply.md", None, "Nothing to save.", "", "ok"),
        ("yaml_reply.md", None, "[]", "", "ok"),
        (
            "json_reply.md",
            "key_insight",
            '```json\n{"reasoning": "Hm.", "key_insight": "Go on."}\n```',
            "Go on.",
            "ok",
        ),
        ("json_reply.md", "key_insight", '{"key_insight": ["One.", "Two."]}', "One.\nTwo.", "ok"),
        ("json_reply.md", "key_insight", '{"key_insight": null}', "", "ok"),
        ("json_reply.md", "key_insight", '{"key_insight": []}', "", "ok"),
        ("json_reply.md", "key_insight", '{"tip": "Go on."}', None, "no_field"),
        ("json_reply.md", "key_insight", "Go on.", None, "no_json"),
    ],
)
def test_the_entry_is_the_whole_reply_or_one_field(saved, prompt, field, reply, entry, status):
    path = CASES / prompt if prompt else saved("mine.md", "Write a tip, or end with CHANGE NOTHING.")
    values = asked(planned(path, entry_field=field))[UNLUCKY].origin.values(Reply(reply))
    assert (values["text"], values["status"]) == (entry, status)


def scenario_with(saved, **changes):
    return saved("scenario.json", json.dumps(yaml.safe_load(NO_LOG.read_text()) | changes))


def test_a_scenario_is_asked_as_the_agent_would_be(saved):
    path = scenario_with(saved, system="Be brief.\nNotes: {memory}\nGo.", errors=["{tool} hung."])
    requests = asked(planned(saved("mine.md", "Reflect."), scenario_file=path))
    lesson, decision = turns(requests[UNLUCKY])[0][1], requests[f"{UNLUCKY}/own"]
    assert "The run failed: browser hung." in lesson and "log" not in lesson
    system, user = turns(decision)
    assert system == ("system", "Be brief.\nNotes: An entry.\nGo.") and user[1].endswith("?")
    assert {tool["name"] for tool in decision.tools} == {"browser", "archive"}
    assert decision.tools[0]["parameters"]["required"] == ["url"]
    assert decision.origin.values(Reply("The browser does not work."))["worse"] == 1


def test_a_scenario_may_have_a_log_an_answer_line_and_pasted_tools(saved):
    schema = {"type": "object", "properties": {}}
    path = scenario_with(
        saved,
        decision="line",
        tools=[
            {"type": "function", "function": {"name": "browser", "parameters": schema}},
            {"name": "browser_cache", "description": "Old.", "input_schema": schema},
        ],
        log={"browser": {"successes": 9, "runs": 10}},
    )
    decision = asked(planned(saved("mine.md", "Reflect."), scenario_file=path))[f"{UNLUCKY}/own"]
    system, user = turns(decision)
    assert system[1].endswith("</memory>\n\nReliability log:\n- browser: 9 of 10 calls succeeded (90%)")
    assert "- browser_cache: Old." in user[1] and not decision.tools
    assert [
        decision.origin.values(Reply(f"FIRST TOOL: {t}"))["worse"] for t in ("browser", "browser_cache")
    ] == [0, 1]


def test_a_scenarios_worlds_differ_and_repeats_are_pointed_out(saved):
    rows = audit_worlds(64, "1", read_scenario(NO_LOG))
    assert len({(row["task"], row["error"], row["tools"][0]) for row in rows}) == 64
    assert [row["tools"][0] for row in rows[:8]].count("browser") == 4
    mine = saved("mine.md", "Reflect.")
    audit = Audit(["simulated/ignores-luck"], [mine], scenario_file=NO_LOG, worlds=128)
    assert "only 64 different worlds" in notes_on(audit, planned(mine))[0]


def test_the_repeats_of_a_small_scenario_each_count_and_the_report_says_so(saved):
    path = scenario_with(saved, tasks=[{"task": "Today's news?", "right": "browser"}], errors=["It hung."])
    clusters = planned(saved("mine.md", "Reflect."), scenario_file=path, worlds=40).design.clusters(
        "decisions"
    )
    assert clusters.repeats and clusters.count == 40
    assert "those cases alone" in cluster_sentences(clusters)[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": [{"task": "Go.", "right": "browsr"}]}, "tasks[0].right: `browsr` is not under `tools`"),
        ({"tasks": [{"task": "Go.", "right": "browser", "wrong": "browser"}]}, "the same tool"),
        ({"tools": [{"name": "browser"}, {"name": "b"}, {"name": "c"}]}, "tasks[0].wrong: missing"),
        ({"tools": [{"name": "browser"}, {"name": "Browser"}]}, "the same name"),
        ({"tools": [{"name": "browser"}, {"name": "a b"}]}, "tools[1].name"),
        ({"eror": ["x"]}, "unknown key"),
        ({"errors": ["{url} hung"]}, "placeholder {url} is unknown"),
        ({"system": "Today is {date}."}, "placeholder {date} is unknown"),
        ({"log": {"browser": {"successes": 3, "runs": 2}}}, "more successes than runs"),
        (
            {"log": {"browser": {"successes": 1, "runs": 2}, "archive": {"successes": 2, "runs": 2}}},
            "no mistake",
        ),
    ],
)
def test_a_broken_scenario_names_its_key(saved, changes, message):
    with pytest.raises(InputError, match="--scenario") as refusal:
        read_scenario(scenario_with(saved, **changes))
    assert message in str(refusal.value)
