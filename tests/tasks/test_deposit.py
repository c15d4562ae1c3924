"""`luckproof deposit`, against a loopback Zenodo."""

import shutil
import zipfile

import pytest
from golden.make import GOLDEN
from stand_ins.zenodo import Zenodo

from luckproof.cli import main


@pytest.fixture
def zenodo(monkeypatch):
    monkeypatch.setenv("ZENODO_TOKEN", Zenodo.TOKEN)
    with Zenodo() as server:
        yield server


@pytest.fixture
def bundle(tmp_path):
    zipfile.ZipFile(GOLDEN).extractall(tmp_path)
    return tmp_path / "bundle"


@pytest.fixture
def registration(bundle):
    return shutil.copytree(bundle / "data/registration", bundle.parent / "registration")


def deposit(zenodo, path, *flags):
    """The golden record holds the text of an error."""
    return main(["deposit", str(path), "--url", zenodo.url, "--publish-private", *flags])


@pytest.mark.end_to_end
def test_a_bundle_stays_a_draft_until_the_flag(zenodo, bundle, tmp_path, capsys):
    assert deposit(zenodo, bundle) == 0
    (draft,) = zenodo.depositions.values()
    assert not draft["submitted"] and draft["metadata"]["upload_type"] == "dataset"
    (tmp_path / "bundle.zip").write_bytes(draft["files"]["golden-bundle.zip"])
    draft["metadata"]["title"] = "Edited on the site"
    uploads = sum(method == "PUT" for method, _ in zenodo.requests)

    for _ in range(2):
        assert deposit(zenodo, tmp_path / "bundle.zip", "--publish") == 0
    assert draft["submitted"] and draft["metadata"]["title"] == "Edited on the site"
    assert sum(method == "PUT" for method, _ in zenodo.requests) == uploads
    said = capsys.readouterr().out
    assert (
        "10.5072/zenodo." in said
        and Zenodo.TOKEN not in said + (tmp_path / "bundle.deposit.json").read_text()
    )


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_failure_at_any_request_is_resumed(zenodo, registration, tmp_path, failing):
    zenodo.fails_at = failing
    assert deposit(zenodo, registration, "--publish") == 1
    assert deposit(zenodo, registration, "--publish") == 0
    (deposition,) = zenodo.depositions.values()
    assert deposition["submitted"]
    assert sum("/files/" in path for _, path in zenodo.requests) == 2 + (failing in (2, 3))
    (tmp_path / "fetched.zip").write_bytes(deposition["files"]["golden-registration.zip"])
    assert main(["verify", str(tmp_path / "fetched.zip")]) == 0


def test_a_damaged_upload_is_never_published(zenodo, registration, capsys):
    zenodo.corrupts = True
    assert deposit(zenodo, registration, "--publish") == 1
    assert "another checksum" in capsys.readouterr().err
    assert not any(path.endswith("publish") for _, path in zenodo.requests)


def test_a_damaged_bundle_is_never_uploaded(zenodo, bundle):
    (bundle / "data/estimates.csv").write_text("")
    assert deposit(zenodo, bundle) == 1 and not zenodo.requests


def test_a_deleted_draft_is_made_again(zenodo, registration):
    assert deposit(zenodo, registration) == 0
    zenodo.depositions.clear()
    assert deposit(zenodo, registration) == 0 and len(zenodo.depositions) == 1


def test_the_token_goes_to_no_other_server(zenodo, registration):
    with Zenodo() as other:
        zenodo.bucket_host = other.url
        assert deposit(zenodo, registration) == 1 and not other.requests


@pytest.mark.parametrize(("token", "message"), [("", "ZENODO_TOKEN"), ("wrong", "refused the token")])
def test_a_bad_token_is_bad_input(zenodo, registration, monkeypatch, capsys, token, message):
    monkeypatch.setenv("ZENODO_TOKEN", token)
    assert deposit(zenodo, registration) == 2 and message in capsys.readouterr().err
