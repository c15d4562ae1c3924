"""Archives that are not what they seem."""

import gzip
import stat
import zipfile
from types import SimpleNamespace

import pytest

from luckproof.cli import main
from luckproof.errors import InputError, RecordError
from luckproof.records.bundle import finish_bag, open_record, unpack_gzip, unpack_zip


def refusal(path, capsys):
    assert main(["verify", str(path)]) == 2
    return capsys.readouterr().err


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{tmp}/out", "..\\out", "C:out", "a//b", "a/. ."])
def test_an_escaping_path_is_refused(tmp_path, capsys, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name.format(tmp=tmp_path), "x")
    assert "could escape" in refusal(tmp_path / "a.zip", capsys)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["journal/con/lab.jsonl", "prompts/etc./ask.j2"])
def test_a_name_that_only_windows_reserves_is_refused_only_there(tmp_path, capsys, monkeypatch, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"bundle/{name}", "x")
    (tmp_path / "out").mkdir()
    assert (unpack_zip(tmp_path / "a.zip", tmp_path / "out") / name).read_text() == "x"
    monkeypatch.setattr("luckproof.records.bundle.sys", SimpleNamespace(platform="win32"))
    assert "could escape" in refusal(tmp_path / "a.zip", capsys)


def test_a_link_is_refused(tmp_path, capsys):
    link = zipfile.ZipInfo("bundle/data")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(link, str(tmp_path))
    assert "is a link" in refusal(tmp_path / "a.zip", capsys)
    (tmp_path / "bag/data").mkdir(parents=True)
    finish_bag(tmp_path / "bag", "2026-01-01", "id")
    (tmp_path / "bag/data/link").symlink_to(tmp_path / "a.zip")
    with pytest.raises(RecordError, match="is a link"), open_record(tmp_path / "bag"):
        pass


def test_an_absurd_declared_size_is_refused_before_unpacking(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("bagit.txt", "x")
        archive.filelist[0].file_size = 2**40
    assert "absurd" in refusal(tmp_path / "a.zip", capsys)


def test_a_gzip_bomb_is_cut_short(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(2**24)) * 640)
    with pytest.raises(InputError, match="absurd"):
        unpack_gzip(tmp_path / "bomb.gz", tmp_path / "out", limit=2**40)
    assert (tmp_path / "out").stat().st_size < 2**28
    (tmp_path / "out").unlink()


def test_what_is_no_record_gets_a_plain_error(tmp_path, capsys):
    assert "does not exist" in refusal(tmp_path / "absent", capsys)
    assert "is not a record" in refusal(tmp_path, capsys)
    (tmp_path / "a.zip").write_text("hello")
    assert "not a zip archive" in refusal(tmp_path / "a.zip", capsys)
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    assert "is not a record" in refusal(tmp_path / "a.zip", capsys)
