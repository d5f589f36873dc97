"""The former names of `harness.store.entries`."""

from harness.store.entries import EntryStore as Shelf
from harness.store.entries import file_name

__all__ = ["Shelf", "file_name"]
