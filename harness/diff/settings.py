"""Findings for settings that differ, each the cause of the differences that it explains."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from harness.diff.abridging import abridged
from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.findings import Kind, Severity
from harness.diff.graph import Pairing
from harness.ir import Program
from harness.ir.dialect import Effect, Risk, Setting
from harness.ir.model import Part
from harness.text import clipped

_UNSET = object()
_REASONS = {
    Risk.RESULTS: "the setting can change what is computed",
    Risk.COST: "the setting changes only time or memory",
    Risk.NONE: "the setting changes nothing that runs",
}


class _SettingChange(NamedTuple):
    name: str
    old: Any
    new: Any
    #: False where only the compiler differs: it has another default, or lacks the option.
    is_chosen: bool
    meaning: Setting
    #: Only the ops show it, as a capture lacks it.
    is_inferred: bool = False

    @property
    def values(self) -> tuple[Any, ...]:
        """Before and after, with None for a value that is unset."""
        return tuple(None if value is _UNSET else value for value in (self.old, self.new))

    def __str__(self) -> str:
        if self.is_chosen or _UNSET not in (self.old, self.new):
            return f"{self.name} {_spelt(self.old)} -> {_spelt(self.new)}"
        return f"{self.name} = {_spelt(self.new if self.old is _UNSET else self.old)}"


class SettingChanges(NamedTuple):
    drafts: list[Draft]
    #: By a level's name, the finding that accounts for all its changes.
    levels: dict[str, Draft]
    #: The compiler's own changes, which fail nothing.
    notes: list[str]


def describe_settings(pairing: Pairing, others: Sequence[Draft]) -> SettingChanges:
    topics: dict[tuple[str, bool], list[_SettingChange]] = {}
    for change in _changes(*(graph.program for graph in pairing.graphs), differ=bool(others)):
        topics.setdefault((change.meaning.topic, change.is_chosen), []).append(change)
    found = SettingChanges([], {}, [])
    effects = {draft: draft.effect(pairing) for draft in roots(others)} if topics else {}
    idle: list[_SettingChange] = []
    for (topic, is_chosen), changes in sorted(topics.items(), key=lambda item: not item[0][1]):
        followers = [
            draft
            for draft, effect in effects.items()
            if not draft.cause and any(_explains(c.meaning, draft, effect) for c in changes)
        ]
        is_inferred = all(change.is_inferred for change in changes)
        if not followers and (is_inferred or not is_chosen):
            idle += [change for change in changes if not change.is_inferred]
            continue
        draft = _draft(topic, changes)
        if is_inferred:  # The first release saw its parts.
            draft.is_new, draft.id_kind = False, draft.kind
            draft.kind = min(followers, key=lambda each: each.severity != Severity.MAJOR).kind
        if not is_chosen:  # It counts only for what it does to the ops.
            draft.severity = Severity.MINOR
        found.drafts.append(draft)
        for follower in followers:
            follower.cause = draft
        for change in changes:
            found.levels.update(
                dict.fromkeys(set(change.meaning.levels) - set(found.levels), draft)
            )
    found.notes.extend(map(_note, idle))
    return found


def _note(change: _SettingChange) -> str:
    if _UNSET not in (change.old, change.new):
        return f"default of {change}"
    return f"{'new' if change.old is _UNSET else 'dropped'} option {change}"


def _explains(setting: Setting, draft: Draft, effect: Effect) -> bool:
    if draft.event:
        return draft.event in setting.events
    return bool(effect.ops or effect.sources) and setting.explains(effect)


def _changes(before: Program, after: Program, *, differ: bool) -> list[_SettingChange]:
    """Where a capture has only some settings, or none, those that both have or that ops show."""
    is_partial = Part.SETTINGS in before.missing or Part.SETTINGS in after.missing
    olds, news = set(before.settings), set(after.settings)
    names = olds & news if is_partial else olds | news
    chosen, meaning = before.chosen_settings | after.chosen_settings, after.dialect.setting
    changes = [
        _SettingChange(name, old, new, name in chosen, meaning(name))
        for name in sorted(names)
        if (old := before.settings.get(name, _UNSET)) != (new := after.settings.get(name, _UNSET))
    ]
    if is_partial and differ:
        was, now = (program.dialect.evident_settings(program) for program in (before, after))
        changes += [
            _SettingChange(name, was[name], now[name], True, meaning(name), is_inferred=True)
            for name in sorted((was.keys() & now.keys()) - names)
            if was[name] != now[name]
        ]
    return changes


def _draft(topic: str, changes: list[_SettingChange]) -> Draft:
    summary = abridged(list(map(str, changes)), 4)
    said = (change.meaning.says(*change.values) for change in changes if change.meaning.says)
    if words := next(filter(None, said), ""):
        summary = f"{words} ({summary})"
    elif len(changes) > 1 and topic != changes[0].name:
        summary = f"{topic}: {summary}"
    if not changes[0].is_chosen:
        summary = f"the compiler's default: {summary}"
    key = [(change.name, *change.values) for change in changes]
    sites = [Occurrence((), (), "the whole program")]
    draft = Draft(
        Kind.SETTING_CHANGED, key, clipped(summary, 240), sites, is_new=True, overrides_risk=True
    )
    risk = min((change.meaning.risk for change in changes), key=list(Risk).index)
    return draft.rate(risk, _REASONS[risk])


def _spelt(value: Any) -> str:
    if value is _UNSET:
        return "default"
    if isinstance(value, (list, tuple)):
        return f"[{' '.join(map(_spelt, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) or value is None else str(value) or "''"
