import json
import os

import pytest

from harness.errors import CorruptFile, HarnessError
from harness.store import FORMAT, Baselines, Case, Entry, Origin, Shelf
from tests.recordings import recording_text


def entry(version="3.4", **fields):
    origin = Origin("poplar", version, "ipu2", "offline")
    return Entry(format=FORMAT, part="ir", case=Case("mlp", "m:f"), origin=origin, **fields)


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "captures")


def test_replacing_an_entry_leaves_one_blob(shelf):
    shelf.put(entry(), b"old")
    shelf.put(entry(), b"new")
    assert shelf.blob(shelf.get("mlp")) == b"new"
    assert len(list(shelf.case_folder("mlp").iterdir())) == 2


@pytest.mark.parametrize("renames_allowed", [0, 1])
def test_a_write_that_fails_halfway_leaves_the_old_entry(shelf, monkeypatch, renames_allowed):
    shelf.put(entry(), b"old")
    renames = iter([os.replace] * renames_allowed)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", lambda *paths: next(renames, full_disk)(*paths))
    with pytest.raises(HarnessError, match="No space left"):
        shelf.put(entry(), b"new")
    assert shelf.blob(shelf.get("mlp")) == b"old"


def test_another_blob_under_the_same_name_is_corrupt(shelf):
    other = Shelf(shelf.folder.with_name("other"))
    first, second = shelf.put(entry(), b"one"), other.put(entry(), b"two")
    (other.case_folder("mlp") / second.blob).rename(shelf.case_folder("mlp") / first.blob)
    with pytest.raises(CorruptFile, match="not what was stored"):
        shelf.blob(first)


def test_a_newer_format_is_refused(shelf):
    shelf.put(entry(), b"")
    shelf.path("mlp").write_text(json.dumps({"format": FORMAT + 1, "anything": "else"}))
    with pytest.raises(HarnessError, match=f"has format {FORMAT + 1}.*Upgrade"):
        shelf.get("mlp")


def test_a_record_survives_a_windows_checkout(shelf):
    stored = shelf.put(entry(), b"")
    path = shelf.path("mlp")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert shelf.get("mlp") == stored


def test_sets_are_in_version_order_and_the_nearest_is_the_one_before(shelf, tmp_path):
    baselines = Baselines(tmp_path / "baselines")
    for version in ("3.10", "3.2"):
        stored = shelf.put(entry(version), recording_text("3.4", "mlp-sgd").encode())
        baselines.accept(stored, shelf, "a test")
    assert baselines.sets() == ["poplar-3.2-ipu2", "poplar-3.10-ipu2"]
    nearest = [baselines.nearest(entry(version).origin) for version in ("3.0", "3.9", "4.0")]
    assert nearest == ["poplar-3.2-ipu2", "poplar-3.2-ipu2", "poplar-3.10-ipu2"]
    assert baselines.nearest(Origin("torch", "2.13", "cpu", "cpu")) is None


def test_a_replayed_entry_is_never_accepted(shelf, tmp_path):
    with pytest.raises(HarnessError, match="replayed"):
        Baselines(tmp_path).accept(shelf.put(entry(replayed=True), b""), shelf, "a test")
