"""The in-process model, on a tiny random network, against plain transformers."""

import json
import math

import pytest
from study_folder import STAGES_USING_CUT_OFF

from luckproof.endpoints.local.model_files import weights_hash
from luckproof.errors import InputError, UnfinishedError
from luckproof.protocol.calls import Request, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.protocols import Endpoint

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
local_model = pytest.importorskip("luckproof.endpoints.local.local_model")
LocalClient = local_model.LocalClient

CONTEXT = 4096
GREEDY = {"max_tokens": 6, "temperature": 0, "top_p": 1}
PROMPTS = ["The same long opening, then " + end for end in ("one", "two", "two", "two more", "")] + ["Other"]


def save_model(folder, seed=0, merges=(), opening=""):
    """`opening` is what the chat template puts before the text of a written assistant turn."""
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    vocabulary = {piece: n for n, piece in enumerate(alphabet)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, list(merges)))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    tokenizer.chat_template = (
        "{% for message in messages %}{% if message.role == 'assistant' %}>"
        + opening
        + "{{ message.content }}<end>{% else %}{{ message.content }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}>{% endif %}"
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=len(alphabet), num_key_value_heads=2, initializer_range=0.3, eos_token_id=0, **sizes
    )
    config.max_position_embeddings = CONTEXT
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(folder)
    return model, tokenizer


def replies(model, requests, params=GREEDY):
    jobs = [local_model.Job(request, params, Draws(repr(request.messages))) for request in requests]
    return [reply for _, reply, _ in sorted(item for batch in model.run(jobs) for item in batch)]


def test_a_batch_writes_what_transformers_writes_one_by_one(tmp_path):
    plain, tokenizer = save_model(tmp_path)
    expected = []
    for prompt in PROMPTS:
        tokens = tokenizer(prompt + ">", return_tensors="pt")["input_ids"]
        written = plain.generate(tokens, do_sample=False, max_new_tokens=6)[0, tokens.shape[1] :]
        expected.append(tokenizer.decode(written, skip_special_tokens=True))
    model = local_model.LocalModel(tmp_path, threads=1)
    requests = [Request((user(prompt),)) for prompt in PROMPTS]
    assert [reply.text for reply in replies(model, requests)] == expected
    assert model.tree.positions_computed < sum(map(len, PROMPTS)) * 0.7
    assert [replies(model, [request])[0].text for request in requests] == expected


def test_a_restricted_answer_is_the_likelier_choice(tmp_path):
    plain, tokenizer = save_model(tmp_path)
    choices = ("A: xyz", "A: pqr")

    def log_probability(prompt, choice):
        tokens = tokenizer(prompt + ">" + choice, return_tensors="pt")["input_ids"]
        steps = plain(tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
        return steps[-len(choice) :].sum().item()

    expected = [max(choices, key=lambda choice: log_probability(prompt, choice)) for prompt in PROMPTS]
    found = replies(local_model.LocalModel(tmp_path, 1), [Request((user(p),), choices) for p in PROMPTS])
    assert [reply.text for reply in found] == expected
    assert len(set(expected)) == 2


def test_a_choice_that_starts_another_is_drawn_only_for_its_own_share():
    decoding = pytest.importorskip("luckproof.endpoints.local.decoding")
    choices = [[1], [1, 0], [1, 0, 0], [2], [1, 5]]
    starts = [math.log(p) for p in (0.9, 0.7, 0.1, 0.05, 0.15)]
    shares = [math.exp(own) for own in decoding._without_longer_choices(choices, starts)]
    assert shares == pytest.approx([0.05, 0.6, 0.1, 0.05, 0.15])
    assert decoding._without_longer_choices([[1], [1, 0]], [-1.0, -1.0]) == [-math.inf, -1.0]


def test_only_a_prompt_that_does_not_fit_is_too_long(tmp_path):
    save_model(tmp_path)
    model, nearly_full = local_model.LocalModel(tmp_path, 1), (user("x" * (CONTEXT - 4)),)
    assert replies(model, [Request((user("x" * CONTEXT),))])[0].status == "too_long"
    assert replies(model, [Request(nearly_full, ("aa", "bb", "cc"))])[0].status == "ok"
    in_three = replies(model, [Request(nearly_full)], GREEDY | {"max_tokens": 3})
    assert replies(model, [Request(nearly_full)]) == in_three and in_three[0].status == "cut_off"


def test_sampling_does_not_depend_on_the_batch(tmp_path):
    save_model(tmp_path)
    model, params = local_model.LocalModel(tmp_path, 1), {**GREEDY, "temperature": 1.0, "top_p": 0.9}
    requests = [Request((user(prompt),)) for prompt in PROMPTS]
    together = replies(model, requests, params)
    assert together == [replies(model, [request], params)[0] for request in requests]
    assert together != replies(model, requests)


def test_a_study_runs_on_a_folder_and_notices_other_weights(study):
    save_model(study.root / "tiny")
    endpoint = {"id": "tiny", "model": "local/tiny", "restrict_answer": True, "params": {"max_tokens": 4}}
    study.write_protocol([endpoint], stages=STAGES_USING_CUT_OFF)
    study.job("lessons", "tiny")
    save_model(study.root / "tiny", seed=1)
    with pytest.raises(UnfinishedError, match="is registered"):
        study.play()
    save_model(study.root / "tiny")
    with (study.root / "tiny/chat_template.jinja").open("a") as template:
        template.write(" ")
    with pytest.raises(UnfinishedError, match="is registered"):
        study.play()
    save_model(study.root / "tiny")
    assert {row["status"] for row in study.play()["decisions"] if row["call"]} == {"ok"}
    registered = study.freeze().manifests[0].fields["weights"]["tiny"]
    assert {outcome["served_model"] for outcome in study.entries("outcome")} == {
        "sha256:" + registered.removeprefix("2:")
    }


def test_a_model_that_cannot_be_downloaded_points_to_the_rehearsal(study):
    study.write_protocol([{"id": "gone", "model": "local/nobody/nothing"}])
    with pytest.raises(UnfinishedError, match=r"could not be downloaded.*rehearsal"):
        study.freeze()
    assert not (study.records / "registration").exists()


def save_architecture(folder, name, **options):
    _, tokenizer = save_model(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(name, initializer_range=0.3, **sizes, **tokens, **options)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize("name", ["qwen3", "gemma3_text", "phi3", "mistral", "gpt2", "gpt_neox"])
def test_other_architectures_score_as_they_do_in_transformers(tmp_path, name):
    plain, tokenizer = save_architecture(tmp_path, name, num_key_value_heads=2)
    model = local_model.LocalModel(tmp_path, 1)
    for prompt in PROMPTS[:2]:
        tokens = tokenizer(prompt + ">abc", return_tensors="pt")["input_ids"]
        steps = plain(tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
        [reply] = replies(model, [Request((user(prompt),), continuation="abc")])
        assert reply.logprob == pytest.approx(steps[-3:].sum().item(), abs=1e-3)


def test_an_architecture_with_state_outside_attention_is_refused(tmp_path):
    save_architecture(tmp_path, "lfm2", num_key_value_heads=2, layer_types=["conv", "full_attention"])
    with pytest.raises(InputError, match="cannot share prefixes"):
        local_model.LocalModel(tmp_path, 1)


def test_half_precision_still_generates(tmp_path):
    save_model(tmp_path)
    model = local_model.LocalModel(tmp_path, 1, "bfloat16")
    assert all(reply.text for reply in replies(model, [Request((user(prompt),)) for prompt in PROMPTS]))


def test_template_options_and_the_registered_date_reach_the_prompt(tmp_path):
    _, tokenizer = save_model(tmp_path)
    tokenizer.chat_template = "{{ strftime_now('%d %B %Y') }} {{ enable_thinking }} {{ messages[0].content }}"
    tokenizer.save_pretrained(tmp_path)

    def prompt(**options):
        endpoint = Endpoint("tiny", f"local/{tmp_path}", params={"max_tokens": 1, "chat_template": options})
        client = LocalClient(
            endpoint, "s", tmp_path, weights_hash(tmp_path), "1", 1, "2001-05-04T09:00:00.000Z"
        )
        return client._model._text.decode(client._model._text.prompt(Request((user("Hi"),))))

    assert prompt(enable_thinking=False) == "04 May 2001 False Hi"
    with pytest.raises(InputError, match="enable_thinkng: the model's template has no such option"):
        prompt(enable_thinkng=False)


def test_a_new_hash_covers_side_files_and_an_old_one_is_compared_in_its_own_form(tmp_path):
    save_model(tmp_path)
    new, old = weights_hash(tmp_path), weights_hash(tmp_path, "0" * 64)
    (tmp_path / "merges.txt").write_text("a b\n")
    assert weights_hash(tmp_path, new) != new
    assert weights_hash(tmp_path, old) == old != new


def test_an_enforced_schema_gives_the_likelier_option_and_valid_json(tmp_path):
    plain, tokenizer = save_model(tmp_path)

    def logprob(text):
        tokens = tokenizer(text, return_tensors="pt")["input_ids"]
        return -float(plain(tokens, labels=tokens).loss.detach()) * (tokens.shape[1] - 1)

    options = ["Ab", "Cd", "Ef"]
    fields = {"tool": {"type": "string", "enum": options}, "sure": {"type": "boolean"}}
    model = local_model.LocalModel(tmp_path, threads=1)
    requests = [Request((user(prompt),), schema={"properties": fields}) for prompt in PROMPTS]
    for prompt, reply in zip(PROMPTS, replies(model, requests), strict=True):
        likeliest = max(options, key=lambda option: logprob(f'{prompt}>{{"tool": "{option}"'))
        assert json.loads(reply.text) in ({"tool": likeliest, "sure": sure} for sure in (True, False))


def test_an_enforced_text_ends_at_its_quote_or_is_cut_off(tmp_path):
    save_model(tmp_path)
    model = local_model.LocalModel(tmp_path, threads=1)
    schema = {"properties": {"why": {"type": "string"}}}
    requests = [Request((user(f"Case {number}"),), schema=schema) for number in range(24)]
    found = replies(model, requests, {"max_tokens": 100, "temperature": 1, "top_p": 1})
    assert {reply.status for reply in found} == {"ok", "cut_off"}
    for reply in found:
        assert (
            reply.text == '{"why":' if reply.status == "cut_off" else list(json.loads(reply.text)) == ["why"]
        )


def change_config(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.mark.parametrize("is_known_type", [False, True])
def test_the_code_in_a_models_folder_is_never_run(tmp_path, monkeypatch, is_known_type):
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # Left to itself, transformers asks.
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, trace = tmp_path / "model", tmp_path / "it-ran"
    save_model(folder)
    (folder / "custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        (folder / name).write_text(f"open({str(trace)!r}, 'w').close()\n")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    change_config(folder / "config.json", auto_map=classes, model_type="llama" if is_known_type else "own")
    change_config(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Tokenizer"]})
    if is_known_type:
        assert type(local_model.LocalModel(folder, 1)._model) is transformers.LlamaForCausalLM
    else:
        with pytest.raises(InputError, match=r"cannot be loaded.*custom code.*Serve it"):
            local_model.LocalModel(folder, 1)
    assert not trace.exists()

    with pytest.raises(AttributeError):  # The trap works: trusted, the file runs, and lacks its class.
        transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
    assert trace.exists()


def test_a_kernel_that_a_models_config_names_is_not_fetched(tmp_path, monkeypatch):
    fetched = []

    def get_kernel(name, **_):
        fetched.append(name)
        raise ValueError("this stands in for the download")

    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", get_kernel)
    save_model(tmp_path)
    change_config(tmp_path / "config.json", attn_implementation="nobody/kernel")
    local_model.LocalModel(tmp_path, 1)
    assert not fetched


def test_weights_that_the_hash_leaves_out_are_not_loaded(tmp_path):
    model, _ = save_model(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").rename(tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="cannot be loaded"):
        local_model.LocalModel(tmp_path, 1)
