"""A protocol can ask that its registration is public before any call."""

import json

import pytest
from golden.make import finish
from small_record import PROTOCOL, SETTINGS, amend_and_finish, edit, frozen
from stand_ins.zenodo import Zenodo

from luckproof.cli import main
from luckproof.errors import RecordError, UnfinishedError
from luckproof.pipeline.results import write_page
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying import record
from luckproof.records import journal
from luckproof.records.registration import deposits
from luckproof.tasks.publishing.publish import publish


@pytest.fixture
def zenodo(monkeypatch):
    monkeypatch.setenv("ZENODO_TOKEN", Zenodo.TOKEN)
    with Zenodo() as server:
        yield server


@pytest.fixture
def run(zenodo, tmp_path):
    return frozen(tmp_path, PROTOCOL.replace("require: none", f"require: none, deposit: '{zenodo.url}'"))


def deposit(run, zenodo, *flags):
    return main(["deposit", str(run.folder / "registration"), "--url", zenodo.url, *flags])


def is_closed(root, run):
    with pytest.raises(UnfinishedError, match="luckproof deposit records/p/confirmatory/registration"):
        finish(root, open_run(run.folder), SETTINGS)
    return not any(path.stat().st_size for path in run.folder.glob("journal/*/*"))


@pytest.mark.end_to_end
def test_no_call_leaves_until_anyone_can_read_the_registration(tmp_path, run, zenodo, capsys):
    assert is_closed(tmp_path, run)
    assert deposit(run, zenodo) == 0 and is_closed(tmp_path, run)
    with Zenodo() as other:
        assert deposit(run, other, "--publish") == 0 and is_closed(tmp_path, run)
    assert "does not open the gate" in capsys.readouterr().out
    (draft,) = zenodo.depositions.values()
    draft["submitted"] = zenodo.restricted = True  # As if on the site, with closed access.
    assert deposit(run, zenodo) == 1 and is_closed(tmp_path, run)
    zenodo.restricted = False
    assert deposit(run, zenodo) == 0

    finish(tmp_path, run, SETTINGS)
    write_page(run)
    publish(tmp_path, SETTINGS)
    doi = f"10.5072/zenodo.{next(iter(zenodo.depositions))}"
    for name in ("README.md", "report.html", "paper/methods.md", "registration/deposit.json"):
        assert doi in (tmp_path / "records/p/bundle/data" / name).read_text()
    (tmp_path / "fetched.zip").write_bytes(draft["files"]["p-registration.zip"])
    assert main(["verify", str(tmp_path / "fetched.zip")]) == 0


def test_a_public_copy_with_other_contents_opens_nothing(tmp_path, run, zenodo):
    assert deposit(run, zenodo) == 0
    (draft,) = zenodo.depositions.values()
    draft["files"]["manifest.json"] += b" "
    draft["submitted"] = True
    assert deposit(run, zenodo) == 2 and is_closed(tmp_path, run)


@pytest.mark.end_to_end
def test_an_amendment_before_any_reply_must_be_public_too(tmp_path, run, zenodo):
    assert deposit(run, zenodo, "--publish") == 0
    edit(tmp_path / "analysis/p.yaml", "margin: 0.1", "margin: 0.2")
    with pytest.raises(UnfinishedError, match="until the registration is public"):
        amend_and_finish(tmp_path)
    receipt = run.folder / "registration/amendments/1/deposit.json"
    receipt.write_bytes((run.folder / "registration/deposit.json").read_bytes())
    with pytest.raises(RecordError, match="for another manifest"):
        finish(tmp_path, open_run(run.folder), SETTINGS)
    receipt.unlink()
    assert deposit(run, zenodo, "--publish") == 0 and len(zenodo.depositions) == 2
    finish(tmp_path, open_run(run.folder), SETTINGS)


@pytest.mark.end_to_end
def test_verify_asks_only_zenodo_itself_and_only_when_told(tmp_path, run, zenodo, monkeypatch, capsys):
    assert deposit(run, zenodo, "--publish") == 0
    finish(tmp_path, run, SETTINGS)
    # The record has no block, so this node is named and never asked.
    monkeypatch.setenv("LUCKPROOF_EXPLORERS", zenodo.url.replace("http://", "rpc+http://a:b@"))

    def verify(*flags):
        capsys.readouterr()
        code = main(["verify", "--json", "--require", "deposit", *flags, str(run.folder)])
        said = json.loads(capsys.readouterr().out)
        return code, said["failure"] or said["strength"]["deposit"]

    asked = len(zenodo.requests)
    assert verify("--online") == (1, "other_server")
    monkeypatch.setattr(deposits, "ZENODO", zenodo.url)
    assert verify() == (1, "claimed") and len(zenodo.requests) == asked
    assert verify("--online") == (0, "confirmed")
    (published,) = zenodo.depositions.values()
    published["files"]["manifest.json"] += b" "
    assert "has another manifest" in verify("--online")[1]
    edit(run.folder / "registration/deposit.json", "2001-", "2999-")
    assert verify() == (1, "late")
    (run.folder / "registration/deposit.json").unlink()
    assert "the record has none" in verify()[1]


def test_attempts_before_an_amendment_do_not_make_its_deposit_late(tmp_path, zenodo, provider, monkeypatch):
    head = PROTOCOL.replace("require: none", f"require: none, deposit: '{zenodo.url}'").partition("  - ")[0]
    run = frozen(tmp_path, f"{head}  - {json.dumps(provider.endpoint(params={'max_tokens': 7}))}\n")
    assert deposit(run, zenodo, "--publish") == 0
    provider.behave = lambda call: "bad_request" if call.body["max_tokens"] == 7 else "ok"
    with monkeypatch.context() as earlier, pytest.raises(UnfinishedError):
        earlier.setattr(journal, "now", lambda: "2000-01-01T00:00:00Z")  # The stand-in publishes in 2001.
        finish(tmp_path, run, SETTINGS)
    edit(tmp_path / "protocol/p.yaml", '"max_tokens": 7', '"max_tokens": 8')
    with pytest.raises(UnfinishedError, match="until the registration is public"):
        amend_and_finish(tmp_path)
    assert deposit(run, zenodo, "--publish") == 0
    finish(tmp_path, open_run(run.folder), SETTINGS)
    said = " ".join(claim.text for claim in record.verify(run.folder))
    assert "AFTER the first call" not in said and "No part of the record" not in said
