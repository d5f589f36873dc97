"""Disjoint sets."""

from __future__ import annotations

from typing import Generic, Hashable, TypeVar

T = TypeVar("T", bound=Hashable)


class UnionFind(Generic[T]):
    """An item is added, as a set of its own, when it is first looked up."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def __contains__(self, item: T) -> bool:
        return item in self._parents

    def find(self, item: T) -> T:
        parents = self._parents
        parents.setdefault(item, item)
        while parents[item] != item:
            parents[item] = item = parents[parents[item]]
        return item

    def join(self, one: T, other: T) -> None:
        self._parents[self.find(other)] = self.find(one)

    def groups(self) -> list[list[T]]:
        groups: dict[T, list[T]] = {}
        for item in list(self._parents):
            groups.setdefault(self.find(item), []).append(item)
        return list(groups.values())
