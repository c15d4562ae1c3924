"""A Hugging Face chat model in this process: loading it, and running its open calls as batches."""

import asyncio
import ctypes
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from luckproof.endpoints.attempt import Attempt, Prepared, Tokens
from luckproof.endpoints.local.decoding import ChatText, Decoder, Job, Question, Steps, require_numbers
from luckproof.endpoints.local.model_files import model_folder, sampling_params, weights_hash
from luckproof.endpoints.local.token_tree import ATTENTION, Node, TokenTree
from luckproof.errors import InputError, UnfinishedError, WayOut
from luckproof.protocol.calls import Json, Key, Reply, Request
from luckproof.protocol.draws import Draws
from luckproof.protocol.protocols import Endpoint

_GATHER_S = 0.05
_USUAL_ROWS = 64
_NEW_TOKENS_PER_BATCH = 5000
"""Bounds what a batch adds to the cache, and the work that a kill can lose."""
_CACHE_SHARE = 0.2
"""A batch's most cache, as a share of the weights' bytes. Each step reads them all, so large batches pay."""
_SELF_CHECK_NATS = {"float32": 0.01, "bfloat16": 1.0}
Finished = tuple[int, Reply, Tokens]


class LocalClient:
    """Gathers the calls that are open at once, and hands them to the model together."""

    def __init__(
        self,
        endpoint: Endpoint,
        stage: str,
        root: Path,
        registered_weights: str,
        seed: str,
        threads: int,
        today: str | None = None,
    ) -> None:
        folder = model_folder(endpoint, root)
        if (found := weights_hash(folder, registered_weights)) != registered_weights:
            raise UnfinishedError(
                f"the weights and tokenizer of {endpoint.model} have the hash {found[:16]}, but "
                f"{registered_weights[:16]} is registered.",
                way_out="Restore them, or start again with `luckproof new`.",
            )
        self._endpoint, self._stage, self._seed = endpoint, stage, seed
        self._params = sampling_params(endpoint, stage, endpoint.id)
        self._served = f"sha256:{found.rpartition(':')[2]}"
        precision, template_options = self._params["precision"], self._params["chat_template"]
        self._model = LocalModel(folder, threads, precision, template_options, today)
        self._waiting: list[tuple[Job, asyncio.Future[Attempt]]] = []
        self._runner: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    async def prepare(self, key: Key, request: Request) -> Prepared:
        params = self._params
        if request.params:
            params = sampling_params(self._endpoint, self._stage, self._endpoint.id, request)
        return Prepared(partial(self._send, Job(request, params, Draws(f"{self._seed}/sampling/{key}"))))

    async def close(self) -> None:
        if self._runner:
            await self._runner

    async def _send(self, job: Job) -> Attempt:
        answer: asyncio.Future[Attempt] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, answer))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await answer

    async def _run(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_S)
            taken, self._waiting = self._waiting, []
            try:
                if self._failure:  # A pass that broke off has left the cache half written.
                    raise self._failure
                batches = self._model.run([job for job, _ in taken])
                while (batch := await asyncio.to_thread(next, batches, None)) is not None:
                    for number, reply, usage in batch:
                        taken[number][1].set_result(Attempt(reply, usage, self._served))
            except Exception as error:  # Handed to the callers, who would otherwise wait for ever.
                self._failure = error
                for _, answer in taken:
                    if not answer.done():
                        answer.set_exception(error)


@dataclass(frozen=True)
class _Task:
    number: int
    steps: Steps
    known: list[int]
    """The tokens that it starts from."""
    growth: int
    """The most tokens that it adds to them, over all its branches."""
    least_room: int = 1
    """The tokens that must fit after them."""


class LocalModel:
    def __init__(
        self,
        folder: Path,
        threads: int,
        precision: str = "float32",
        template_options: Json | None = None,
        today: str | None = None,
    ) -> None:
        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        tokenizer, model = _load(folder, precision)
        self._text = ChatText(tokenizer, template_options or {}, today)
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        ends = self._model.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        limits = (getattr(model.config, name, None) for name in ("max_position_embeddings", "sliding_window"))
        self._context = min(filter(None, limits), default=2**30)
        batch_bytes = _CACHE_SHARE * sum(weight.nbytes for weight in self._model.parameters())
        bytes_per_token = self._prepare_model(_SELF_CHECK_NATS[precision])
        self._batch_tokens = max(_NEW_TOKENS_PER_BATCH, batch_bytes / bytes_per_token)
        self.tree = TokenTree(self._model)
        self._decoder = Decoder(self.tree, self._text, ends)

    def run(self, jobs: Sequence[Job]) -> Iterator[list[Finished]]:
        """Yields each batch as it finishes."""
        batch: list[_Task] = []
        growth = 0
        tasks = [self._task(number, job) for number, job in enumerate(jobs)]
        # Sorted, so that neighbours share the most.
        for task in sorted(tasks, key=lambda task: task.known):
            if len(task.known) + task.least_room > self._context:
                yield [(task.number, Reply("", "too_long"), (0, 0))]
                continue
            self.tree.add_path(task.known)
            batch.append(task)
            growth += task.growth
            if len(self.tree.waiting) + growth > self._batch_tokens:
                yield self._run_batch(batch)
                batch, growth = [], 0
        if batch:
            yield self._run_batch(batch)

    def _task(self, number: int, job: Job) -> _Task:
        if job.request.continuation:
            prompt, tokens = self._text.scored(job.request)
            return _Task(number, self._decoder.score(prompt, tokens), prompt + tokens[:-1], 1)
        prompt = self._text.prompt(job.request)
        if choices := [self._text.encode(choice) for choice in job.request.choices]:
            lengths = [len(choice) for choice in choices]
            steps = self._decoder.choose(job, prompt, choices)
            return _Task(number, steps, prompt, sum(lengths), max(lengths))
        # Few replies need all of max_tokens, so a long prompt gets what room is left.
        most = min(job.params["max_tokens"], self._context - len(prompt))
        within = replace(job, params={**job.params, "max_tokens": most})
        decode = self._decoder.fill if job.request.schema else self._decoder.write
        return _Task(number, decode(within, prompt), prompt, most)

    def _run_batch(self, batch: list[_Task]) -> list[Finished]:
        finished: list[Finished] = []
        live: list[tuple[_Task, Any]] = [(task, None) for task in batch]
        while live:
            asking = []
            for task, answers in live:
                try:
                    asking.append((task, task.steps.send(answers)))
                except StopIteration as end:
                    reply, usage = end.value
                    finished.append((task.number, reply, usage))
            found = iter(self._answer([question for _, questions in asking for question in questions]))
            live = [(task, [next(found) for _ in questions]) for task, questions in asking]
        self.tree.end_batch()
        return finished

    def _answer(self, questions: list[Question]) -> list[Any]:
        askers: dict[Node, list[int]] = defaultdict(list)
        for position, (node, _) in enumerate(questions):
            askers[node].append(position)
        answers: list[Any] = [None] * len(questions)
        with torch.inference_mode():
            for node, prediction in self.tree.compute(askers):
                for position in askers[node]:
                    answers[position] = questions[position][1](prediction)
        return answers

    def _prepare_model(self, tolerance: float) -> int:
        """Makes the model share prefixes, and returns the cache's bytes for a token.

        It is checked against the untouched model, since some architectures carry state outside attention.
        """
        first, second = [5, 6, 7, 8], [5, 6, 9, 10, 11]
        try:
            with torch.inference_mode():
                logits = self._model(input_ids=torch.tensor([second], device=self._model.device)).logits
                require_numbers(logits)
                if self._model.device.type == "cpu":
                    _pack_linear_layers(self._model)
                self._model.set_attn_implementation(ATTENTION)
                tree = TokenTree(self._model)
                tree.add_path(first[:3])
                list(tree.compute([]))
                tree.add_path(first)
                [(_, prediction)] = tree.compute(tree.add_path(second)[-1:])
                error = (prediction - logits[0, -1].float().log_softmax(-1).cpu()).abs().max()
        except UnfinishedError:
            raise
        except Exception:  # Such a model can fail anywhere in its own code.
            error = float("inf")
        if not error < tolerance:
            raise InputError("this architecture cannot share prefixes in process.", "", WayOut.SERVE_MODEL)
        return tree.bytes_per_token


def _load(folder: Path, precision: str) -> tuple[Any, Any]:
    """The tokenizer and the model. No code is run that the folder holds, or that its config names."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, precision),
            trust_remote_code=False,
            attn_implementation="eager",  # A config could name one that is downloaded.
            use_safetensors=True,  # Other weights are not in the registered hash.
        )
    except (OSError, ValueError) as error:
        cause = f"the model cannot be loaded: {str(error).splitlines()[0]}"
        raise InputError(cause, way_out=WayOut.SERVE_MODEL) from None
    return tokenizer, model


def _pack_linear_layers(model: Any) -> None:
    """Lays out the linear layers' weights once for oneDNN, unless this build of torch lacks its operators."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            try:
                weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_ROWS)
                _linear(weight, layer.bias, torch.zeros(1, 1, layer.in_features, dtype=weight.dtype))
            except (AttributeError, RuntimeError):
                return
            layer.forward = partial(_linear, weight, layer.bias)
            layer.weight = torch.nn.Parameter(torch.empty(0, dtype=weight.dtype))
    # glibc would hold on to the memory of the unpacked weights.
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def _linear(weight: Any, bias: Any, inputs: Any) -> Any:
    if not inputs.numel():
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0])
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
