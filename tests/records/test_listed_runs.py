"""What a manifest says of earlier runs, of its power and of its tables is checked when it is read."""

import pytest

from luckproof.errors import RecordError
from luckproof.records.registration.manifest import read_manifests, write_manifest

PILOT = {"mode": "pilot", "protocol": "mine", "methods": {"parser": 2}}


@pytest.mark.parametrize(
    "odd",
    [
        {"pilots": [{"name": "a"}]},
        {"follows": {}},
        {"other_runs": [{"mode": "pilot"}]},
        {"power": {"lines": "a", "on_these_files": True}},
        {"sources": {"a": {"sha256": "", "excerpt": {}}}},
    ],
)
def test_an_entry_of_another_shape_is_damage(tmp_path, odd):
    write_manifest(tmp_path / "registration", PILOT | odd, {}, {})
    with pytest.raises(RecordError, match="is missing or damaged"):
        read_manifests(tmp_path)
