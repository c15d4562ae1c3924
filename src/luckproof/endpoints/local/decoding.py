"""What a local model does for one request: write, choose, fill in a JSON object, or score.

Each is a generator that yields the nodes whose predictions it needs. So a batch of any mix advances
together, and requests that reach the same node share its prediction.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, TypeVar

import jinja2
import torch

from luckproof.endpoints.attempt import Tokens
from luckproof.endpoints.local.token_tree import Node, TokenTree
from luckproof.errors import InputError, UnfinishedError
from luckproof.protocol.calls import OK, Json, Reply, Request, assistant
from luckproof.protocol.draws import Draws

_MARKER = "luckproof-marker-7f3a"
_ASKS_THE_TIME = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
Question = tuple[Node, Callable[[Any], Any]]
"""A node, and what to keep of the log-probabilities that follow it."""
_Result = TypeVar("_Result")
Asking = Generator[list[Question], list[Any], _Result]
Steps = Asking[tuple[Reply, Tokens]]
_CLOSING_QUOTE = re.compile(r'(?<!\\)"')


class ChatText:
    """A request as tokens, by the model's chat template."""

    def __init__(self, tokenizer: Any, options: Json, today: str | None) -> None:
        """`today` is the time that the template is given, so that a run that goes on later asks the same."""
        if not tokenizer.chat_template:
            raise InputError("the model has no chat template.", "", "Choose an instruction-tuned model.")
        template = tokenizer.get_chat_template()
        if unused := next((name for name in options if name not in template), None):
            place = f"params.chat_template.{unused}"
            raise InputError("the model's template has no such option.", place, "Remove it.")
        self._tokenizer = tokenizer
        self._options = {**options, "chat_template": _at_a_fixed_time(template, today) if today else template}
        self.encode = lru_cache(maxsize=256)(self._encode)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def prompt(self, request: Request) -> list[int]:
        return self.encode(self._render(request.as_json()["messages"], add_generation_prompt=True))

    def scored(self, request: Request) -> tuple[list[int], list[int]]:
        """The context, and the continuation's own tokens as the next assistant turn."""
        messages = request.as_json()["messages"]
        prompt = self._render(messages, add_generation_prompt=True)
        # Some templates open a written turn with more than they prompt with, such as a space.
        opening = self._render([*messages, assistant(_MARKER)]).rpartition(_MARKER)[0]
        opening = opening if opening.startswith(prompt) else prompt
        # A space there belongs to the first word's token. Encoded alone, that word might gain or lose one.
        context = self.encode(opening.rstrip(" "))
        whole = self._encode(opening + request.continuation)
        if whole[: len(context)] == context and len(whole) > len(context):
            return context, whole[len(context) :]
        # A token spans the boundary. The model could not write it, since it is given the context whole.
        return self.encode(opening), self.encode(request.continuation)

    def bans(self, request: Request) -> list[list[int]]:
        texts = (space + text.lstrip() for text in request.banned if text.strip() for space in ("", " "))
        return [self.encode(text) for text in texts]

    def _render(self, messages: list[Json], **options: bool) -> str:
        try:
            text = self._tokenizer.apply_chat_template(messages, tokenize=False, **self._options, **options)
        except jinja2.TemplateError as error:
            cause = f"the model's chat template refuses the study's messages ({error})."
            raise InputError(cause, way_out="Choose another model.") from None
        return str(text)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])


def _at_a_fixed_time(template: str, time: str) -> str:
    """The template with that time written in, because transformers lets no function be passed to one."""
    moment = datetime.fromisoformat(time)
    fixed = _ASKS_THE_TIME.sub(lambda call: json.dumps(moment.strftime(call[2])), template)
    if "strftime_now(" in fixed:
        raise InputError("the model's chat template asks for the time in a way that cannot be fixed.")
    return fixed


@dataclass(frozen=True)
class Job:
    request: Request
    params: Mapping[str, Any]
    draws: Draws


@dataclass(frozen=True)
class Decoder:
    """Each way of answering, as steps over the token tree."""

    tree: TokenTree
    text: ChatText
    ends: Collection[int]
    """The tokens that end a turn."""

    def score(self, prompt: list[int], tokens: list[int]) -> Steps:
        questions = self._along(prompt, tokens)
        logprob = sum((yield questions))
        greedy = [node.likeliest for node, _ in questions] == tokens
        if greedy:
            last = self.tree.add(questions[-1][0], tokens[-1])
            yield [(last, require_numbers)]
            greedy = last.likeliest in self.ends
        return Reply(logprob=logprob, tokens=len(tokens), greedy=greedy), (len(prompt) + len(tokens), 0)

    def choose(self, job: Job, prompt: list[int], choices: list[list[int]]) -> Steps:
        chosen = yield from self._one_of(job, "choice", prompt, choices)
        return Reply(job.request.choices[chosen]), (len(prompt), len(choices[chosen]))

    def write(self, job: Job, prompt: list[int]) -> Steps:
        node, bans = self.tree.add_path(prompt)[-1], self.text.bans(job.request)
        written: list[int] = []
        while True:
            masked = [ban[-1] for ban in bans if _ends_with(written, ban[:-1])]
            token = yield from self._next_token(job, node, len(written), masked)
            written.append(token)
            if reply := self._finished(written, job.params):
                return reply, (len(prompt), len(written))
            node = self.tree.add(node, token)

    def fill(self, job: Job, prompt: list[int]) -> Steps:
        """Writes a JSON object of the request's schema: we give its frame, and the model each value."""
        tokens, values = list(prompt), dict[str, Any]()
        for name, field in job.request.schema["properties"].items():
            tokens += self.text.encode(f"{', ' if values else '{'}{json.dumps(name)}:")
            if options := (True, False) if field["type"] == "boolean" else field.get("enum"):
                spelt = [self.text.encode(f" {json.dumps(one, ensure_ascii=False)}") for one in options]
                values[name] = options[(yield from self._one_of(job, name, tokens, spelt))]
            else:
                room = job.params["max_tokens"] - (len(tokens) - len(prompt))
                values[name] = yield from self._quoted(job, tokens + self.text.encode(' "'), room)
            if values[name] is None:
                unfinished = json.dumps(values, ensure_ascii=False).removesuffix(" null}")
                return Reply(unfinished, "cut_off"), (len(prompt), job.params["max_tokens"])
            tokens += self.text.encode(f" {json.dumps(values[name], ensure_ascii=False)}")
        return Reply(json.dumps(values, ensure_ascii=False)), (len(prompt), len(tokens) - len(prompt))

    def _quoted(self, job: Job, before: list[int], room: int) -> Asking[str | None]:
        """What the model writes up to a closing quote. None where that takes more than `room` tokens."""
        node, written = self.tree.add_path(before)[-1], list[int]()
        while len(written) < room:
            token = yield from self._next_token(job, node, len(before) + len(written), [])
            written.append(token)
            text = self.text.decode(written[:-1] if token in self.ends else written)
            if token in self.ends or _CLOSING_QUOTE.search(text):
                return _CLOSING_QUOTE.split(text)[0].replace('\\"', '"')
            node = self.tree.add(node, token)
        return None

    def _one_of(self, job: Job, label: str, before: list[int], choices: list[list[int]]) -> Asking[int]:
        found = iter((yield [question for choice in choices for question in self._along(before, choice)]))
        totals = [sum(next(found) for _ in choice) for choice in choices]
        return _sample(job, label, (), torch.tensor(_without_longer_choices(choices, totals)))

    def _next_token(self, job: Job, node: Node, place: int, masked: Sequence[int]) -> Asking[int]:
        token = node.likeliest if job.params["temperature"] == 0 else None
        if token is None or token in masked:
            [token] = yield [(node, partial(_sample, job, place, masked))]
        return int(token)

    def _along(self, prompt: list[int], tokens: list[int]) -> list[Question]:
        nodes = self.tree.add_path(prompt + tokens[:-1])[len(prompt) - 1 :]
        return [(node, partial(_of_token, token)) for node, token in zip(nodes, tokens, strict=True)]

    def _finished(self, written: list[int], params: Mapping[str, Any]) -> Reply | None:
        ended, full = written[-1] in self.ends, len(written) >= params["max_tokens"]
        stops = params.get("stop", ())
        if not (ended or full or stops):
            return None
        text = self.text.decode(written[:-1] if ended else written)
        if found := [text.index(stop) for stop in stops if stop in text]:
            text, ended = text[: min(found)], True
        if ended:
            return Reply(text, OK if text.strip() else "empty")
        return Reply(text, "cut_off") if full else None


def _without_longer_choices(choices: list[list[int]], totals: list[float]) -> list[float]:
    """Each choice's log-probability, less what longer choices that start with it take, as `10` from `1`."""
    kept = list(totals)
    for short in sorted(range(len(choices)), key=lambda number: -len(choices[number])):
        start = choices[short]
        taken = sum(
            math.exp(kept[long] - totals[short])
            for long, tokens in enumerate(choices)
            if len(tokens) > len(start) and tokens[: len(start)] == start
        )
        kept[short] += -math.inf if taken >= 1 else math.log1p(-taken)
    return kept


def _ends_with(tokens: list[int], ending: list[int]) -> bool:
    return not ending or tokens[-len(ending) :] == ending


def _of_token(token: int, log_probabilities: Any) -> float:
    return float(log_probabilities[token])


def require_numbers(log_probabilities: Any) -> None:
    if log_probabilities.isnan().any():
        cause = "the model computed NaN. Its weights may be damaged."
        raise UnfinishedError(cause, way_out="Download them again.")


def _sample(job: Job, label: object, masked: Sequence[int], log_probabilities: Any) -> int:
    require_numbers(log_probabilities)
    if masked:
        log_probabilities = log_probabilities.index_fill(0, torch.tensor(masked), float("-inf"))
    if job.params["temperature"] == 0:
        return int(log_probabilities.argmax())
    weights = (log_probabilities.double() / job.params["temperature"]).softmax(-1)
    if job.params["top_p"] < 1:
        ranked, order = weights.sort(descending=True, stable=True)
        weights[order[1:][ranked.cumsum(0)[:-1] >= job.params["top_p"]]] = 0
    cumulative = weights.cumsum(0)
    return int(torch.searchsorted(cumulative, job.draws.uniform(label) * cumulative[-1], right=True))
