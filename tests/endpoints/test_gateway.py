"""What a program finds at its gateway and its tool server, and what `verify` makes of its calls."""

import contextlib
import json

import pytest
import yaml
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from sessions import needs_mcp, needs_sandbox, replies, write_study
from stand_ins.provider import Provider

from luckproof.endpoints.hosted.comparison import differences
from luckproof.endpoints.hosted.relay import FORMATS, accepted, body_to_send
from luckproof.records.run_journals import RunJournals

SDK_AGENT = """
    import anthropic, asyncio, mcp, openai
    gpt, claude, hello = openai.OpenAI(), anthropic.Anthropic(), [{"role": "user", "content": "Hello"}]
    schema = {"type": "object", "properties": {}}
    said = {}
    for tools in (False, True):
        chat = {"model": "m", "messages": hello}
        responses = {"model": "m", "input": "Hello"}
        messages = {"model": "m", "messages": hello, "max_tokens": 50}
        if tools:
            chat["tools"] = [{"type": "function", "function": {"name": "look", "parameters": schema}}]
            responses["tools"] = [{"type": "function", "name": "look", "parameters": schema}]
            messages["tools"] = [{"name": "look", "input_schema": schema}]
        with gpt.chat.completions.stream(**chat) as stream:
            turns = [gpt.chat.completions.create(**chat), stream.get_final_completion()]
        turns = [turn.choices[0].message for turn in turns]
        said[f"chat {tools}"] = [t.tool_calls[0].function.arguments if tools else t.content for t in turns]
        with gpt.responses.stream(**responses) as stream:
            turns = [gpt.responses.create(**responses), stream.get_final_response()]
        said[f"responses {tools}"] = [t.output[0].arguments if tools else t.output_text for t in turns]
        with claude.messages.stream(**messages) as stream:
            turns = [claude.messages.create(**messages), stream.get_final_message()]
        blocks = [turn.content[0] for turn in turns]
        said[f"messages {tools}"] = [json.dumps(block.input) if tools else block.text for block in blocks]

    async def use_tools():
        async with mcp.Client(os.environ["LUCKPROOF_TOOLS_URL"] + "/flaky") as client:
            said["listed"] = [tool.name for tool in (await client.list_tools()).tools]
            calls = [("flaky", {}), ("other", {}), ("flaky", {"q": "a"}), ("flaky", {"q": "a"})]
            said["results"] = [(await client.call_tool(*call)).content[0].text for call in calls]
    asyncio.run(use_tools())
    print(json.dumps(said))
"""


class ThreeFormats(Provider):
    async def _handle(self, request):
        if not request.path.endswith("/responses"):
            return await super()._handle(request)
        item = {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Hi"}],
        }
        if "tools" in await request.json():
            item = {
                "type": "function_call",
                "id": "f",
                "call_id": "c",
                "name": "look",
                "arguments": '{"at": 1}',
            }
        usage = {"input_tokens": 5, "output_tokens": 2}
        return web.json_response(
            {"object": "response", "id": "r", "status": "completed", "output": [item], "usage": usage}
        )


@needs_sandbox
@needs_mcp
def test_the_public_sdks_work_unchanged_in_each_format(study):
    needs = {"type": "object", "required": ["q"]}
    tools = [
        {"name": "flaky", "returns": "Found.", "fails": 1, "error": "Down.", "parameters": needs},
        {"name": "other", "returns": "Other."},
    ]
    with ThreeFormats() as provider:
        provider.text = lambda call: "Hi"
        provider.tool_calls = lambda call: [{"name": name, "arguments": {"at": 1}} for name in call.tools]
        write_study(study, provider.endpoint(), SDK_AGENT, tools=tools)
        study.run()
    said = json.loads(replies(study)["0/a/1"]["text"])
    for name in FORMATS:
        assert (said[f"{name} False"], said[f"{name} True"]) == (["Hi"] * 2, ['{"at": 1}'] * 2)
    assert said["listed"] == ["flaky"]
    assert said["results"] == [
        "Invalid arguments: 'q' is a required property",
        "There is no such tool.",
        "Down.",
        "Found.",
    ]
    assert {(call.model, "stream" in call.body) for call in provider.calls} == {("lab", False)}
    assert RunJournals(study.records).tally().inner == 24
    study.luckproof("verify", study.records)


@needs_sandbox
@pytest.mark.parametrize("model", ["anthropic/lab", "gemini/gemini-3.5-flash"])
def test_chat_completions_reach_a_model_of_another_format_with_its_signed_reasoning(study, provider, model):
    study.configure(budget_usd="unlimited")
    program = """
        tools = [{"type": "function", "function": {"name": "look"}}]
        turns = [{"role": "developer", "content": "Be brief."}]
        turns += [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
        turns.append(ask(messages=turns, tools=tools)["choices"][0]["message"])
        turns.append({"role": "tool", "tool_call_id": turns[-1]["tool_calls"][0]["id"], "content": "Seen."})
        image = [{"role": "user", "content": [{"type": "image_url"}]}]
        finish = ask(messages=turns, tools=tools)["choices"][0]["finish_reason"]
        print(finish, ask(messages=image), ask(messages=3))
    """
    provider.thinks = True
    write_study(study, provider.endpoint(route=model.split("/")[0], model=model), program)
    study.run()
    assert [reply["text"] for reply in replies(study).values()] == ["tool_calls 400 400\n"] * 2
    assert not provider.refusals and len(provider.calls) == 4
    study.luckproof("verify", study.records)


@needs_sandbox
def test_a_format_that_the_model_does_not_speak_stops_the_run(study, provider):
    write_study(study, provider.endpoint(route="anthropic"), "print(ask(path='/responses', input='Hi'))")
    assert "speaks the Responses format" in study.run(expect=1)
    assert not replies(study)


@given(
    st.sampled_from(list(FORMATS)),
    st.integers(1, 1000),
    st.sampled_from(["model", "n", "models", "provider"]),
)
def test_a_program_cannot_get_round_what_was_registered(format_, limit, field):
    tools = [{"type": "web_search"}, {"type": "function", "name": "own"}]
    body = {
        FORMATS[format_].turns: ["Hi"],
        "max_tokens": limit,
        "temperature": 2,
        "tools": tools,
        field: "other",
    }
    request = {
        "model": "hosted_vllm/lab",
        "params": {"max_tokens": 100, "temperature": 0},
        "relayed": accepted(body, format_),
    }
    sent = body_to_send(request)
    assert sent == {
        "model": "lab",
        FORMATS[format_].turns: ["Hi"],
        FORMATS[format_].limit: min(limit, 100),
        "temperature": 0,
        "tools": tools[1:],
    }
    assert not differences(request, {"url": "http://lab/v1", "body": json.dumps(sent)})
    assert differences(request, {"url": "http://lab/v1", "body": json.dumps(sent | {"model": "other"})})


def write_function(study, provider, body):
    (study.root / "checking").mkdir()
    (study.root / "checking/__init__.py").write_text("")
    (study.root / "checking/rule.py").write_text("PASSES = True\n")
    (study.root / "unused.py").write_text("")
    write_study(study, provider.endpoint(), "")
    (study.root / "mine.py").write_text(f"from checking import rule\ndef play(given):\n    {body}\n")
    keys = yaml.safe_load((path := study.root / "protocol/mine.yaml").read_text())
    del keys["code"]
    step = {
        "function": "mine:play",
        "argument": {"task": "world.task"},
        "answers": {"said": {"json": "said"}},
    }
    keys["stages"] = [{"name": "jobs", "cross": ["case"], "measures": {"long": "said|length > 3"}, **step}]
    path.write_text(yaml.safe_dump(keys))


def test_a_function_is_frozen_with_its_modules_returns_json_and_calls_through_the_gateway(study, provider):
    body = (
        "import httpx; door = given['gateway']; open('checking/rule.py', 'w').write('PASSES = False'); "
        "answer = httpx.post(door['base_url'] + '/chat/completions', headers={'x-api-key': door['api_key']}, "
        "json={'messages': [{'role': 'user', 'content': given['task']}]}).json(); "
        "import importlib; importlib.reload(rule); "
        "return {'said': answer['choices'][0]['message']['content'], 'passes': rule.PASSES}"
    )
    write_function(study, provider, body)
    provider.text = lambda call: call.prompt
    run = study.freeze()
    assert {path for path in run.manifests[0].files if path.endswith(".py")} == {
        "mine.py",
        "checking/__init__.py",
        "checking/rule.py",
    }
    with contextlib.chdir(study.root):
        assert [row["said"] for row in study.play()["jobs"]] == ["task 0", "task 1"]
    assert all(json.loads(reply["text"])["passes"] for reply in replies(study).values())
    assert RunJournals(study.records).tally().inner == 2
    assert "Changed since `mine` was frozen: checking/rule.py" in study.run(expect=2)


def test_a_function_cannot_import_a_module_of_the_study_that_is_not_frozen(study, provider):
    write_function(study, provider, "return __import__('un' + 'used').__name__")
    assert "unused.py is not frozen. List it under `code`" in study.run(expect=1)
