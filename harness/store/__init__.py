"""Captures, baselines, runs and history: the only code that knows the formats on disk."""

from harness.store.baselines import Baselines
from harness.store.entries import EntryStore
from harness.store.identity import identify
from harness.store.records import FORMAT, Case, Check, Entry, Manifest, Origin, TestResult
from harness.store.runs import Run, stores_in

__all__ = [
    "FORMAT",
    "Baselines",
    "Case",
    "Check",
    "Entry",
    "EntryStore",
    "Manifest",
    "Origin",
    "Run",
    "TestResult",
    "identify",
    "stores_in",
]
