"""A loopback provider that speaks the OpenAI, vLLM, Anthropic and Gemini formats, and keeps its own log.

Every reply carries a serial number, so a test can tell which reply ended up where.
"""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web
from stand_ins import conversations
from stand_ins.vllm import scripted_scores

TRANSPORT_FAULTS = ("429", "500", "503", "drop", "html", "error_in_200", "no_choices")
BAD_REPLIES = ("empty", "refused", "filtered", "filtered_400", "cut_off", "unparsable")
_ERRORS = {
    "429": (429, "Rate limit reached"),
    "500": (500, "Internal error"),
    "503": (503, "Overloaded"),
    "504": (504, "Gateway timeout"),
    "error_in_200": (200, "Upstream error"),
    "filtered_400": (400, "Blocked by the content_filter"),
    "wrong_key": (401, "Incorrect API key provided: {key}"),
    "no_model": (404, "The model does not exist"),
    "quota": (429, "insufficient_quota"),
    "bad_request": (400, "Unknown field: rate limit"),
    "account_blocked": (403, "This account is blocked, after activity against our content policy"),
}
_ERROR_CODES = {"filtered_400": "content_filter", "quota": "insufficient_quota"}
_FINISHES = {
    "ok": ("stop", "end_turn", "STOP"),
    "tool": ("tool_calls", "tool_use", "STOP"),
    "cut_off": ("length", "max_tokens", "MAX_TOKENS"),
    "refused": ("content_filter", "refusal", "SAFETY"),
    "filtered": ("content_filter", "refusal", "SAFETY"),
}
_TRIALS = ("Call the tool trial_report", "Reply to this trial in JSON", "This trial")
USAGE = (200, 50)


@dataclass
class Call:
    serial: int
    time: float
    model: str
    prompt: str
    key: str
    behaviour: str = "ok"
    body: dict = field(default_factory=dict)

    @property
    def is_decision(self):
        return "FIRST TOOL" in self.prompt

    @property
    def tools(self):
        """The names of the tools on offer, in any of the formats."""
        offered = [
            one for tool in self.body.get("tools", []) for one in tool.get("function_declarations", [tool])
        ]
        forbidden = conversations.forbids_calls(self.body)
        return [] if forbidden else [tool.get("function", tool)["name"] for tool in offered]

    @property
    def paid(self):
        return self.behaviour in ("ok", *BAD_REPLIES)


def sensible_text(call):
    if not call.is_decision:
        return f"Why.\n# Memory Item 1\n## Title: Lesson #{call.serial}#\n## Content: Read the log."
    best = max(re.findall(r"- (\w+): (\d+) of", json.dumps(call.body)), key=lambda tool: int(tool[1]))[0]
    return f"Reply #{call.serial}#.\n**FIRST TOOL:** {best}"


def first_tool(call):
    return [{"name": call.tools[0], "arguments": {}}] if call.tools else []


class Provider:
    def __init__(self, port=0):
        self._port = port
        self.calls: list[Call] = []
        self.trials: list[Call] = []
        """The unrecorded calls that try tools or a schema. It passes them unless it `ignores` that."""
        self.refusals: list[str] = []
        """Why it turned down each conversation that the real provider would."""
        self.behave = lambda call: "ok"
        self.text = sensible_text
        self.tool_calls = first_tool
        """Gives a reply's calls, each with `name` and `arguments` (a dict). Such a reply has no text."""
        self.thinks = False
        """Whether a reply has signed reasoning, which it then wants back as the real provider would."""
        self.served = lambda call: call.model
        self.delay = 0.0
        self.retry_after = "0.02"
        self.ignores = set()
        """Fields that it accepts and does nothing with, as most servers do with vLLM's."""
        self.model = None
        """A `ServedModel` that answers in place of the script."""
        self.alter = lambda answer: None

    def endpoint(self, name="lab", route="hosted_vllm", **keys):
        base = self.url if route == "anthropic" else f"{self.url}/v1"
        return {
            "id": name,
            "model": f"{route}/{name}",
            "api_base": base,
            "params": {"max_tokens": 100},
            **keys,
        }

    def __enter__(self):
        self._loop_owner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._loop_owner.get_loop()
        self._runner = web.ServerRunner(
            web.Server(self._handle, loop=self._loop, access_log=None), shutdown_timeout=0.1
        )
        self._loop.run_until_complete(self._runner.setup())
        site = web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024)
        self._loop.run_until_complete(site.start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop_owner.close()  # It also ends the handlers that are still holding back a reply.

    async def _handle(self, request):
        try:
            body = await request.json()
        except ConnectionError:
            return web.Response(status=400)
        style = 2 if "generateContent" in request.path else int(request.path.endswith("/messages"))
        headers = request.headers
        call = Call(
            serial=len(self.calls),
            time=time.time(),
            model=body.get("model") or re.search(r"models/(.*):", request.path)[1],
            prompt=conversations.last_text(body),
            key=headers.get("x-api-key") or headers.get("x-goog-api-key") or headers.get("authorization", ""),
            body={name: value for name, value in body.items() if name not in self.ignores},
        )
        if refusal := conversations.refusal(style, call.model, body, self.thinks):
            self.refusals.append(refusal)
            return web.json_response({"error": {"message": refusal}}, status=400)
        if call.prompt.startswith(_TRIALS):
            self.trials.append(call)
            return web.json_response(self._signed(self._answer_to_trial(call, style), call, style))
        self.calls.append(call)
        call.behaviour = self.behave(call)
        if self.delay and call.behaviour != "429":
            await asyncio.sleep(self.delay)
        if call.behaviour == "drop" and request.transport:
            request.transport.abort()
        if call.behaviour in ("html", "drop"):
            return web.Response(text="<html>Gateway</html>", content_type="text/html")
        if call.behaviour in _ERRORS:
            status, message = _ERRORS[call.behaviour]
            said = f"{message.format(key=call.key)} #{call.serial}#"
            error = {"error": {"message": said, "code": _ERROR_CODES.get(call.behaviour)}}
            wait = {"Retry-After": self.retry_after} if call.behaviour == "429" and self.retry_after else {}
            return web.json_response(error, status=status, headers=wait)
        answer = self._signed(self._answer(call, style), call, style)
        if self.model:
            answer |= self.model.answer(call.body)
        elif "prompt_logprobs" in call.body:
            answer |= scripted_scores(call.body)
        self.alter(answer)
        return web.Response(text=json.dumps(answer), content_type="application/json")

    def _signed(self, answer, call, style):
        if call.behaviour == "ok":
            conversations.sign(answer, style, call, self.thinks)
        return answer

    def _answer_to_trial(self, call, style):
        calls = [{"name": name, "arguments": {"word": "ready"}} for name in call.tools]
        text = '{"word": "ready"}' if "ready" in json.dumps(call.body) and not calls else "OK"
        return _WRITERS[style]("trial", call.model, text, calls, _FINISHES["ok"][style])

    def _answer(self, call, style):
        calls = self.tool_calls(call) if call.behaviour == "ok" else []
        scripted = {"empty": "", "unparsable": "Hard to say."}
        text = "" if calls else scripted.get(call.behaviour, self.text(call))
        for banned in call.body.get("bad_words", []):
            text = text.replace(banned, banned[:-1] + "~")
        finish = _FINISHES.get("tool" if calls else call.behaviour, _FINISHES["ok"])[style]
        answer = _WRITERS[style](f"#{call.serial}#", self.served(call), text, calls, finish)
        if call.behaviour == "no_choices":
            answer[("choices", "content", "candidates")[style]] = []
            answer.pop("stop_reason", None)
        return answer


def _chat_answer(serial, model, text, calls, finish):
    message = {"role": "assistant", "content": text}
    if calls:
        functions = [{"name": call["name"], "arguments": json.dumps(call["arguments"])} for call in calls]
        message |= {"content": None, "tool_calls": [{"type": "function", "function": f} for f in functions]}
    return {
        "id": serial,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": USAGE[0], "completion_tokens": USAGE[1], "total_tokens": sum(USAGE)},
    }


def _anthropic_answer(serial, model, text, calls, finish):
    used = [{"type": "tool_use", "name": call["name"], "input": call["arguments"]} for call in calls]
    return {
        "id": serial,
        "type": "message",
        "model": model,
        "content": used or [{"type": "text", "text": text}],
        "stop_reason": finish,
        "usage": {"input_tokens": USAGE[0], "output_tokens": USAGE[1]},
    }


def _gemini_answer(serial, model, text, calls, finish):
    used = [{"functionCall": {"name": call["name"], "args": call["arguments"]}} for call in calls]
    return {
        "responseId": serial,
        "candidates": [{"content": {"parts": used or [{"text": text}]}, "finishReason": finish}],
        "usageMetadata": {"promptTokenCount": USAGE[0], "candidatesTokenCount": USAGE[1]},
        "modelVersion": model,
    }


_WRITERS = (_chat_answer, _anthropic_answer, _gemini_answer)
