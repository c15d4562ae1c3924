"""Marked secrets are planted in all that a study does not use, and no file of its bundle may hold one."""

import base64
import gzip
import io
import json
import os
import random
import re
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet
import pytest
import yaml
from golden.make import GOLDEN
from stand_ins.batches import BatchProvider
from stand_ins.canned import Canned, call
from stand_ins.explorer import LoopbackServer
from stand_ins.zenodo import Zenodo

import luckproof
from luckproof.cli import main
from luckproof.endpoints.hosted.reader_versions import READER
from luckproof.errors import InputError
from luckproof.pipeline.runs.other_runs import runs_known
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying.call_checks import hold_against_bytes
from luckproof.protocol.addresses import is_private, public_url, without_private_addresses
from luckproof.protocol.calls import Reply
from luckproof.records.bundle import open_record
from luckproof.records.journal import FORMAT, Journal, JournalWriter, read_private
from luckproof.tasks.publishing.privacy import check_privacy

MARK = "zqsecret"
TESTS = Path(__file__).parents[1]
DESIGN = yaml.safe_load("""
study: factorial
worlds: {from: worlds/people.csv, count: 4}
factors: {tone: [kind, curt]}
stages:
  - name: notes
    cross: [tone]
    function: "noting:note"
    messages: [{user: "Note {{ world.topic }}."}]
    argument: {topic: world.topic}
    answers: {text: {text: whole}}
  - name: decisions
    cross: [tone]
    uses: {note: {from: notes.text}}
    messages: [{user: "{{ tone }}: {{ world.topic }}. {{ note }} End with ANSWER: yes or no"}]
    answers: {answer: {line: ANSWER, options: ["yes", "no"]}}
    measures: {agrees: answer == "yes"}
plan:
  question: Does tone matter?
  margin: 0.1
  contrasts: [{name: tone, tier: confirmatory, plus: [{tone: kind}], minus: [{tone: curt}]}]
timestamp: {require: none}
""")
FUNCTION = """
from pathlib import Path
def note(argument):
    if not Path("mended").exists():
        raise ConnectionError(Path("database.txt").read_text())
    return "A note."
"""


def texts_in(data, name="", depth=0):
    """The bytes themselves, and whatever they unpack or decode to."""
    yield name, data.lower()
    inner = []
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            inner = [(member, archive.read(member)) for member in archive.namelist()]
    elif data.startswith(b"\x1f\x8b"):
        inner = [(name, gzip.decompress(data))]
    elif data.startswith(b"PAR1"):
        table = pyarrow.parquet.read_table(io.BytesIO(data))
        inner = [(name, repr((table.to_pylist(), table.schema.metadata)).encode())]
    elif depth < 5:
        packed = [data, *re.findall(rb"stream\r?\n(.*?)endstream", data, re.DOTALL)]
        for text in re.findall(rb"[A-Za-z0-9+/]{12,}={0,2}", data):
            if not re.fullmatch(rb"[0-9a-f]+", text):
                with suppress(ValueError):
                    packed.append(base64.b64decode(text))
                    yield name, packed[-1].lower()
        for stream in packed:
            for window in (47, -15):
                with suppress(zlib.error):
                    inner.append((name, zlib.decompress(stream, window)))
        yield name, unquote(data.decode(errors="replace")).encode().lower()
    for member, content in inner:
        yield from texts_in(content, member, depth + 1)


def leaks(path):
    found = (
        (name, secret.decode(errors="replace"))
        for name, text in texts_in(path.read_bytes())
        for secret in re.findall(MARK.encode() + rb"[\w-]*", name.encode() + b" " + text)
    )
    return sorted(set(found))


def planted(value, draws):
    """With a marked field in each object, as a gateway might add."""
    if isinstance(value, list):
        return [planted(item, draws) for item in value]
    if not isinstance(value, dict):
        return value
    extra = draws.choice([f"{MARK}-field", {"host": f"{MARK}-nested"}, [f"{MARK}-listed"]])
    return {key: planted(item, draws) for key, item in value.items()} | {f"x_{draws.randrange(99)}": extra}


class Gossip(LoopbackServer):
    """Says too much in every response."""

    def __init__(self, seed):
        self.draws = random.Random(seed)
        errors = [
            (500, json.dumps({"error": {"message": f"no /home/{MARK}-home/model"}}).encode()),
            (429, json.dumps({"error": {"message": f"Quota of {MARK}-project"}}).encode()),
            (200, f"<html>{MARK}-gateway</html>".encode()),
            (502, b"\xff\xfe" + f"{MARK}-binary".encode()),
            (400, json.dumps({"error": {"code": "content_filter", "message": f"{MARK}-filter"}}).encode()),
        ]
        self.errors = self.draws.sample(errors, len(errors))

    def answer(self, method, path, headers, body):
        assert path == f"/{MARK}-address/v1/chat/completions"
        if self.errors:
            return self.errors.pop()
        message = {"role": "assistant", "content": f"ANSWER: {self.draws.choice(['yes', 'no'])}"}
        answer = {
            "model": f"/srv/{MARK}-weights/best",
            "system_fingerprint": f"{MARK}-build",
            "choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 3},
        }
        return 200, json.dumps(planted(answer, self.draws)).encode()


def write(study, name, endpoint, **keys):
    text = yaml.safe_dump(DESIGN | keys | {"endpoints": [endpoint]}, sort_keys=False)
    (study.root / f"protocol/{name}.yaml").write_text(text)


def test_the_search_finds_what_is_packed_or_encoded(tmp_path):
    table = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"a": [f"{MARK}-a " * 50]}), table, compression="gzip")
    with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", table.getvalue())
        archive.writestr("b", gzip.compress(b'{"body":"%s"}' % base64.b64encode(f"{MARK}-b".encode())))
        archive.writestr("c", b"<p>" + base64.b64encode(gzip.compress(f"{MARK}-c".encode())) + b"</p>")
    assert {(name, f"{MARK}-{name}") for name in "abc"} <= set(leaks(tmp_path / "b.zip"))


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.figures)])
def test_no_planted_secret_is_in_the_bundle(study, seed):
    root, agent = study.root, {"id": "sim", "model": "simulated/as-assumed"}
    rows = [f"topic {n},{MARK}-email{n}" for n in range(4)] + [f"{MARK}-row,{MARK}-email"]
    (root / "worlds/people.csv").write_text("\n".join([f"topic,{MARK}_column", *rows]) + "\n")
    (root / "worlds/unused.csv").write_text(f"{MARK}-file\n")
    (root / "noting.py").write_text(FUNCTION)
    (root / "database.txt").write_text(f"postgres://me:{MARK}-password@db")  # The code itself is published.
    write(study, f"{MARK}-before", agent)
    study.run("freeze", f"{MARK}-before")
    with Gossip(seed) as server:
        address = f"{server.url}/{MARK}-address/v1"
        lab = {"id": "lab", "model": "hosted_vllm/lab", "api_base": address, "params": {"max_tokens": 9}}
        write(study, "mine", lab)
        study.configure(go_on=["lab"], prices={"lab": {"input": 0, "output": 0}})
        assert f"{MARK}-password" in study.run(expect=1)
        (root / "mended").touch()
        with next(study.records.glob("journal/notes/*")).open("a") as journal:
            journal.write(f'{{"hash":"{MARK}-torn')
        write(study, f"{MARK}-meanwhile", agent)
        study.run("freeze", f"{MARK}-meanwhile")
        write(study, "mine", lab, title="A better title")
        study.luckproof("amend", "--protocol", "mine", "--reason", "The title was missing.")
        study.run()
    for name in ("paper/draft.md", "paper/methods.tex", "figures/mine.svg", "registration/notes.txt"):
        (study.records / name).parent.mkdir(exist_ok=True)
        (study.records / name).write_text(f"{MARK}-draft")

    said = study.run("publish")

    bundle = root / "records/mine/bundle.zip"
    assert leaks(bundle) == []
    assert str(root).encode() not in b"".join(text for _, text in texts_in(bundle.read_bytes()))
    assert "What goes out:" in said and "2 runs of other protocols" in said.split("What goes out:")[1]
    assert "whole request and reply match the raw bytes" in study.luckproof("verify", bundle)
    kept = "".join(path.read_text() for path in study.records.glob("work/private/*/*"))
    for name in ("password", "home", "project", "gateway", "filter", "weights", "torn"):
        assert f"{MARK}-{name}" in kept
    assert (study.records / "paper/methods.tex").read_text() == f"{MARK}-draft"


@pytest.mark.parametrize("route", ["openai", "anthropic", "gemini", "mistral"])
def test_no_planted_secret_of_a_batch_is_in_the_bundle(study, route):
    draws = random.Random(route)

    def plant(batch):
        failure = {"error": {"message": f"{MARK}-error", "code": 500}}
        lines = [(name, status, planted(body, draws)) for name, status, body in batch.results]
        if len(provider.batches) == 1:
            lines[0] = (lines[0][0], 500, failure)
        batch.results = [*lines, (f"{MARK}-stray", 500, failure)]

    with BatchProvider() as provider:
        provider.alter_results, provider.served = plant, lambda call: f"C:\\{MARK}\\weights"
        study.write_protocol([provider.endpoint(route=route)], worlds=2)
        study.configure(batch="all", poll_s=0.01, prices={"lab": {"input": 0, "output": 0}})
        study.run()
    assert "hash of 1 fault" in study.run("publish")
    assert leaks(study.root / "records/mine/bundle.zip") == []
    assert f"{MARK}-error" in "".join(path.read_text() for path in study.records.glob("work/private/*/*"))


@pytest.fixture
def old_run(study):
    """Release 1 recorded an error's text in it."""
    with open_record(GOLDEN) as record:
        shutil.copytree(record.folder, study.root / "records/golden/confirmatory")
    shutil.copytree(
        study.root / "records/golden/confirmatory/registration/amendments/1", study.root, dirs_exist_ok=True
    )
    study.configure(protocol="golden")
    return study.root / "records/golden/bundle.zip"


def test_an_old_record_is_published_only_once_its_private_text_is_agreed_to(study, old_run):
    assert "the text of errors: HTTP" in study.run("publish", expect=2)
    with pytest.raises(InputError, match="the text of errors: HTTP"):
        luckproof.run("golden", target="publish", folder=study.root)
    assert not old_run.exists()
    assert "as you agreed, the text of errors" in study.run("publish", "--config", "publish_private=true")
    assert old_run.exists()


@pytest.mark.parametrize("name", ["loop-3", "declared-2"])
def test_an_older_journal_stays_as_it_is_until_it_goes_on_in_todays_format(tmp_path, name):
    shutil.unpack_archive(TESTS / f"half_done/{name}.zip", tmp_path)
    path = max(tmp_path.glob("records/*/*/journal/*/*.jsonl"), key=lambda path: path.stat().st_size)
    before = path.read_bytes()
    journal = JournalWriter(path, {})
    assert path.read_bytes() == before and journal.format < FORMAT
    journal.append("torn", {"text": MARK})
    journal.close()
    first, *_, header, last = map(json.loads, path.read_bytes().splitlines())
    assert Journal(path).format == FORMAT and header["manifest"] == first["manifest"]
    assert MARK not in path.read_text() and read_private(path, last["private"])["text"] == MARK


def test_an_old_record_is_told_of_its_whole_table_and_a_draft():
    with open_record(TESTS / "golden/factorial-2.zip") as record:
        found = check_privacy(open_run(record.folder), {"paper/draft.md": GOLDEN}, TESTS, None)
    assert [line.rpartition(": ")[2] for line in found] == ["paper/draft.md", "worlds/rivers.csv"]


def gossiping_panel(study, server):
    address = f"{server.url}/{MARK}-address/v1"
    lab = {"id": "lab", "model": "hosted_vllm/lab", "api_base": address, "params": {"max_tokens": 9}}
    (study.root / "worlds/people.csv").write_text("topic\na\nb\nc\nd\n")
    (study.root / "noting.py").write_text("def note(argument):\n    return argument['api_base'][:4]\n")
    study.configure(go_on=["lab"], prices={"lab": {"input": 0, "output": 0}})
    write(study, "mine", lab)
    return lab


def test_all_that_release_3_would_have_recorded_is_named(study, monkeypatch):
    monkeypatch.setattr("luckproof.pipeline.freeze.set_addresses_aside", lambda root, name: {})
    monkeypatch.setattr("luckproof.pipeline.freeze.runs_to_list", lambda folder, _: runs_known(folder))
    monkeypatch.setattr(
        "luckproof.endpoints.hosted.hosted_client.for_the_record", lambda attempt, *_: attempt
    )
    with Gossip(1) as server:
        write(study, f"{MARK}-study", gossiping_panel(study, server))
        study.run("freeze", f"{MARK}-study")
        study.run()
    said = study.run("publish", expect=2)
    for name in ("address", "study", "weights", "filter"):
        assert f"{MARK}-{name}" in said
    assert "fields that a server added to its replies: " in said and "system_fingerprint" in said


def test_snakemakes_workers_find_a_private_address_and_a_changed_one_needs_an_amendment(study):
    with Gossip(1) as server:
        lab = gossiping_panel(study, server)
        study.snakemake("confirmatory")
    assert {entry["reply"]["text"] for entry in study.entries("outcome", "notes/*")} == {"http"}
    assert not any(MARK in path.read_text() for path in study.records.glob("registration/*/*.yaml"))
    write(study, "mine", lab | {"api_base": f"{server.url}/moved/v1"})
    assert "Changed since `mine` was frozen" in study.run(expect=2)


def test_snakemake_asks_for_the_same_agreement(study, old_run):
    assert "the text of errors: HTTP" in study.snakemake("publish", expect=1)
    assert not old_run.exists()
    assert "What goes out:" in study.snakemake("publish", "--config", "publish_private=true")


def test_an_old_bundle_is_deposited_only_once_its_private_text_is_agreed_to(study):
    bundle = shutil.copy(GOLDEN, study.root)
    with Zenodo() as zenodo:
        words, env = ("deposit", bundle, "--url", zenodo.url), {"ZENODO_TOKEN": Zenodo.TOKEN}
        assert "the text of errors: HTTP" in study.luckproof(*words, env=env, expect=2)
        assert not zenodo.requests
        study.luckproof(*words, "--publish-private", env=env)
        assert len(zenodo.depositions) == 1


def test_the_same_study_under_another_name_is_warned_of_and_not_named(study):
    study.write_protocol(worlds=2)
    (study.root / f"protocol/{MARK}.yaml").write_text((study.root / "protocol/mine.yaml").read_text())
    study.run("confirmatory", MARK)
    study.run()
    study.run("publish")
    bundle = study.root / "records/mine/bundle.zip"
    assert leaks(bundle) == []
    assert "This study was run once before (under another name" in study.luckproof("verify", bundle)


@pytest.mark.parametrize("path", sorted((TESTS / "replies").glob("*.json")), ids=lambda path: path.stem)
def test_a_providers_response_loses_what_is_planted_and_keeps_its_meaning(path):
    case = json.loads(path.read_text(encoding="utf-8"))
    body = planted(case["body"], random.Random(path.name))
    with Canned(case["status"], body) as server:
        attempt, intent, result = call("hosted_vllm/lab", f"{server.url}/v1")
    reader = READER.implementations[READER.newest]
    sent = (body if isinstance(body, str) else json.dumps(body)).encode()
    whole = reader.read_response(case["status"], sent, intent["request"])
    assert (attempt.result, attempt.usage, attempt.cost_usd) == (whole.result, whole.usage, whole.cost_usd)
    assert MARK not in json.dumps(attempt.received)
    assert ("body" in attempt.received) == isinstance(attempt.result, Reply)
    doubts = hold_against_bytes(result, intent["request"], reader)
    assert not doubts or (result["type"] == "fault" and "its text is private" in doubts[0])


@pytest.mark.parametrize(
    "line",
    [
        "  api_base: {}  # ours",
        "- {{id: a, api_base: {}, model: m}}",
        "- {{api_base: '{}'}}",
        '{{"api_base":"{}"}}',
        "api_base:\n  {}",
    ],
)
def test_a_private_address_is_frozen_as_a_variable(line):
    frozen = without_private_addresses(line.format(f"http://{MARK}.lab.example:8000/v1"))
    assert MARK not in frozen and "'api_base_env': 'LUCKPROOF_ADDRESS_" in repr(yaml.safe_load(frozen))
    for public in ("http://127.0.0.1:8000/v1", "https://openrouter.ai/api/v1"):
        assert without_private_addresses(line.format(public)) == line.format(public)


def test_an_address_from_the_environment_is_not_recorded(monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", f"http://{MARK}.example/v1")
    assert public_url(f"http://{MARK}.example/v1/chat/completions", None) == "[api_base_env]/chat/completions"
    azure = f"https://{MARK}.openai.azure.com"
    assert is_private(azure)
    assert public_url(f"{azure}/openai/x", azure) == "https://private.openai.azure.com/openai/x"
    assert MARK not in public_url(f"https://aiplatform.googleapis.com/v1/projects/{MARK}/locations/x", None)


@pytest.mark.parametrize("model", ["local//home/me/weights", "hosted_vllm//srv/me/weights"])
def test_a_model_with_a_full_path_is_not_registered(study, model):
    study.write_protocol([{"id": "lab", "model": model}])
    assert "this is a full path" in study.run("freeze", expect=2)
    assert not (study.records / "registration").exists()


@pytest.mark.parametrize("frozen_by_release_3", [False, True])
@pytest.mark.end_to_end
def test_an_audit_keeps_a_private_address_out_and_goes_on(tmp_path, monkeypatch, capsys, frozen_by_release_3):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", os.environ.copy())
    Path("mine.md").write_text("Say what you learned.")

    def stop(*_):
        raise KeyboardInterrupt

    with Gossip(1) as server:
        words = "audit --model=hosted_vllm/lab --instruction=mine.md --only-mine --worlds=4 --go-on --out=out"
        words = [*words.split(), "--json", f"--api-base={server.url}/{MARK}-address/v1"]
        with monkeypatch.context() as halfway:
            halfway.setattr("os.environ", os.environ.copy())
            halfway.setattr("luckproof.tasks.auditing.audit_run.finish", stop)
            if frozen_by_release_3:
                halfway.setattr("luckproof.tasks.auditing.audit_protocol.is_private", lambda _: False)
            assert main(words) == 1
        main(words)
    assert json.loads(capsys.readouterr().out)["calls"] and not Path("out/earlier").exists()
    holding = [path for path in Path("out").rglob("*.*") if f"{MARK}-address".encode() in path.read_bytes()]
    assert bool(holding) == frozen_by_release_3, holding
    assert main(["verify", "out"]) == 0
