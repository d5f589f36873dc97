import json
import os

import pytest

from harness.errors import CorruptFile, HarnessError
from harness.store import FORMAT, Baselines, Case, Entry, Origin
from harness.store.entries import EntryStore
from tests.recordings import recording_text


def entry(version="3.4", **fields):
    origin = Origin("poplar", version, "ipu2", "offline")
    return Entry(format=FORMAT, part="ir", case=Case("mlp", "m:f"), origin=origin, **fields)


@pytest.fixture
def store(tmp_path):
    return EntryStore(tmp_path / "captures")


def test_replacing_an_entry_leaves_one_blob(store):
    store.put(entry(), b"old")
    store.put(entry(), b"new")
    assert store.blob(store.get("mlp")) == b"new"
    assert len(list(store.case_folder("mlp").iterdir())) == 2


@pytest.mark.parametrize("renames_allowed", [0, 1])
def test_a_write_that_fails_halfway_leaves_the_old_entry(store, monkeypatch, renames_allowed):
    store.put(entry(), b"old")
    renames = iter([os.replace] * renames_allowed)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", lambda *paths: next(renames, full_disk)(*paths))
    with pytest.raises(HarnessError, match="No space left"):
        store.put(entry(), b"new")
    assert store.blob(store.get("mlp")) == b"old"


def test_another_blob_under_the_same_name_is_corrupt(store):
    other = EntryStore(store.folder.with_name("other"))
    first, second = store.put(entry(), b"one"), other.put(entry(), b"two")
    (other.case_folder("mlp") / second.blob).rename(store.case_folder("mlp") / first.blob)
    with pytest.raises(CorruptFile, match="not what was stored"):
        store.blob(first)


def test_a_newer_format_is_refused(store):
    store.put(entry(), b"")
    store.path("mlp").write_text(json.dumps({"format": FORMAT + 1, "anything": "else"}))
    with pytest.raises(HarnessError, match=f"has format {FORMAT + 1}.*Upgrade"):
        store.get("mlp")


def test_a_record_survives_a_windows_checkout(store):
    stored = store.put(entry(), b"")
    path = store.path("mlp")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert store.get("mlp") == stored


def test_sets_are_in_version_order_and_the_nearest_is_the_one_before(store, tmp_path):
    baselines = Baselines(tmp_path / "baselines")
    for version in ("3.10", "3.2"):
        stored = store.put(entry(version), recording_text("3.4", "mlp-sgd").encode())
        baselines.accept(stored, store, "a test")
    assert baselines.sets() == ["poplar-3.2-ipu2", "poplar-3.10-ipu2"]
    nearest = [baselines.nearest(entry(version).origin) for version in ("3.0", "3.9", "4.0")]
    assert nearest == ["poplar-3.2-ipu2", "poplar-3.2-ipu2", "poplar-3.10-ipu2"]
    assert baselines.nearest(Origin("torch", "2.13", "cpu", "cpu")) is None


def test_a_replayed_entry_is_never_accepted(store, tmp_path):
    with pytest.raises(HarnessError, match="replayed"):
        Baselines(tmp_path).accept(store.put(entry(replayed=True), b""), store, "a test")


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n"
CONFLICT = b'{\r\n<<<<<<< HEAD\r\n  "blob": "a"\r\n=======\r\n  "blob": "b"\r\n>>>>>>> topic\r\n}'


@pytest.mark.parametrize("name", ["ir.json", "ir.*.gz"])
@pytest.mark.parametrize("data, cause", [(POINTER, "git lfs pull"), (CONFLICT, "conflict markers")])
def test_what_git_left_in_a_files_place_is_named(store, name, data, cause):
    store.put(entry(), b"text")
    (path,) = store.case_folder("mlp").glob(name)
    path.write_bytes(data)
    with pytest.raises(CorruptFile, match=f"{path.name} .*{cause}"):
        store.blob(store.get("mlp"))


def test_both_blobs_of_a_conflict_are_kept(store):
    stored = store.put(entry(), b"ours")
    theirs = store.case_folder("mlp") / "ir.0123456789ab.json.gz"
    theirs.touch()
    assert list(store.leftovers()) == [theirs]
    theirs.with_name(stored.blob).write_bytes(POINTER)
    assert not list(store.leftovers())
    store.path("mlp").write_bytes(CONFLICT)
    assert not list(store.leftovers())


def test_a_blob_past_the_limit_is_neither_read_nor_written(store, monkeypatch):
    stored = store.put(entry(), bytes(3 << 20))
    monkeypatch.setattr("harness.store.entries.MAX_BYTES", 1 << 20)
    with pytest.raises(CorruptFile, match=r"unzips to more than the limit of 1\.0 MiB"):
        store.program(stored)
    with pytest.raises(HarnessError, match=r"the limit is 1\.0 MiB"):
        store.put(entry(), bytes(3 << 20))
