"""Findings for constants and untrained buffers whose contents differ."""

from __future__ import annotations

from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.findings import Kind
from harness.diff.graph import UNPAIRED, Pairing
from harness.diff.ids import value_key
from harness.diff.phrases import constant_name, fold_scopes
from harness.ir.dialect import AttributeRole, Risk


def describe_values(pairing: Pairing, drafts: list[Draft]) -> list[Draft]:
    """One finding for each change of value. An attribute that restates it is listed under it."""
    before, after = pairing.graphs
    folded: dict[tuple[str, str], list[Occurrence]] = {}
    for old, was in before.sources.items():
        if was.value and (new := pairing.forward[old]) != UNPAIRED:
            now = after.sources[new]
            is_alike = (was.elements, was.dtype) == (now.elements, now.dtype)
            if now.value and is_alike and not was.value.is_close(now.value, now.dtype):
                site = Occurrence([old], [new], constant_name(after, new))
                folded.setdefault((value_key(was.value), value_key(now.value)), []).append(site)
    found = [_draft(pairing, key, sites) for key, sites in folded.items()]
    readers = {
        reader: draft
        for draft in found
        for site in draft.sites
        for _, reader, _ in after.readers[site.news[0]]
    }
    for draft in roots(drafts) if found else ():
        causes = [readers.get(node) for node in draft.news]
        if draft.attributes and None not in causes and _restate_values(pairing, draft):
            draft.cause = causes[0]
    return found


def _restate_values(pairing: Pairing, draft: Draft) -> bool:
    roles = map(pairing.after.program.dialect.attribute_role, draft.attributes)
    return all(role == AttributeRole.VALUE for role in roles)


def _draft(pairing: Pairing, key: object, sites: list[Occurrence]) -> Draft:
    was = pairing.before.outputs[sites[0].olds[0]][0].value
    now = pairing.after.outputs[sites[0].news[0]][0].value
    assert was and now
    change = f"{was} -> {now}"
    if str(was) == str(now):
        pairs = enumerate(zip(was.elements or (), now.elements or ()))
        differing = (f"element {n}, {one} -> {other}" for n, (one, other) in pairs if one != other)
        change = next(differing, f"other elements, though still {now}")
    subject = sites[0].where if len(sites) == 1 else fold_scopes(site.where for site in sites)
    draft = Draft(Kind.VALUE_CHANGED, key, f"{subject}: {change}", sites, is_new=True)
    return draft.rate(Risk.RESULTS, "ops read another value")
