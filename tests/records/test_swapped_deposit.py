"""Zenodo lets an owner replace a published file, so a deposit is as old as its manifest file."""

import json

import pytest
from golden.make import finish
from small_record import PROTOCOL, SETTINGS, frozen
from stand_ins.zenodo import Zenodo

from luckproof.cli import main
from luckproof.records.registration import deposits

LATER = "2999-01-01T00:00:00+00:00"


@pytest.fixture
def zenodo(monkeypatch):
    monkeypatch.setenv("ZENODO_TOKEN", Zenodo.TOKEN)
    with Zenodo() as server:
        monkeypatch.setattr(deposits, "ZENODO", server.url)
        # The record has no block, so this node is named and never asked.
        monkeypatch.setenv("LUCKPROOF_EXPLORERS", server.url.replace("http://", "rpc+http://a:b@"))
        yield server


def deposited(root, zenodo):
    run = frozen(root, PROTOCOL.replace("require: none", f"require: none, deposit: '{zenodo.url}'"))
    assert main(["deposit", str(run.folder / "registration"), "--url", zenodo.url, "--publish"]) == 0
    return run, run.folder / "registration/deposit.json"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.end_to_end
def test_a_manifest_that_was_replaced_after_the_calls_is_late(tmp_path, zenodo, capsys, version):
    run, receipt = deposited(tmp_path, zenodo)
    if version == 1:  # As releases 2 and 3 wrote it, with the date of Zenodo's record.
        old = {"format": 1, "published": "2001-01-02T03:04:05"}
        receipt.write_text(json.dumps(json.loads(receipt.read_text()) | old))
    finish(tmp_path, run, SETTINGS)

    def verify():
        capsys.readouterr()
        code = main(["verify", "--json", "--online", "--require", "deposit", str(run.folder)])
        said = capsys.readouterr().out
        return code, json.loads(said)["strength"]["deposit"], "dates from" in said

    assert verify() == (0, "confirmed", False)
    zenodo.replaced["manifest.json"] = "2001-01-20T00:00:00+00:00"
    assert verify() == (0, "confirmed", True)
    zenodo.replaced["manifest.json"] = LATER
    assert verify() == (1, "late", True)


def test_a_receipt_has_the_date_of_the_file(tmp_path, zenodo):
    zenodo.replaced["manifest.json"] = LATER
    _, receipt = deposited(tmp_path, zenodo)
    assert json.loads(receipt.read_text())["published"] == LATER
