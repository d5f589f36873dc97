"""Which graph is the root, and which op runs which graph."""

from __future__ import annotations

from typing import NamedTuple

from harness.dialects.popart.body import Body, local_names
from harness.dialects.popart.boundaries import CallSite
from harness.dialects.popart.schema import Graphs, RawOp
from harness.errors import HarnessError
from harness.ir import limits

CALLERS = frozenset({"Call", "Loop", "Scan", "If"})


class Branch(NamedTuple):
    graph: str
    guessed: bool


class _Size(NamedTuple):
    ops: int
    operands: int
    names: int
    depth: int


class CallGraph:
    """Refuses missing callees, recursion and programs too large to inline, before any inlining."""

    def __init__(self, graphs: Graphs) -> None:
        self.graphs = graphs
        self.bodies = {name: Body(name, ops) for name, ops in graphs.items()}
        self.sites: dict[str, list[CallSite]] = {name: [] for name in sorted(graphs)}
        self.callees: dict[str, list[str]] = {name: [] for name in graphs}
        conditionals = []
        # In name order throughout, so that sorting the JSON's keys changes nothing.
        for name in self.sites:
            for site in [
                CallSite(self.bodies[name], op) for op in graphs[name] if op.type in CALLERS
            ]:
                if site.op.type == "If":
                    conditionals.append(site)
                else:
                    self._add(site, self._callee(name, site.op))
        self.root = self._root()
        self._branches: dict[int, list[Branch]] = {id(site.op): [] for site in conditionals}
        self._assign_branches(conditionals)
        self._check_limits()

    def branches(self, op: RawOp) -> list[Branch]:
        return self._branches[id(op)]

    def _callee(self, graph: str, op: RawOp) -> str:
        callee = op.attributes.get("callee")
        if not isinstance(callee, str) or callee not in self.graphs:
            raise HarnessError(f"a {op.type} in {graph!r} has a missing callee, {callee!r}")
        return callee

    def _add(self, site: CallSite, callee: str) -> None:
        self.sites[callee].append(site)
        self.callees[site.caller.name].append(callee)

    def _uncalled(self) -> list[str]:
        return [name for name, sites in self.sites.items() if not sites]

    def _root(self) -> str:
        if "maingraph" in self.graphs:
            return "maingraph"
        # Ops of any other graph have its name as their scope.
        uncalled = [name for name in self._uncalled() if self.graphs[name]]
        unscoped = [name for name in uncalled if not self.graphs[name][0].attributes.get("scope")]
        candidates = unscoped or uncalled
        if not candidates:
            raise HarnessError("recursion: every graph is called by another, so none is the root")
        return next(name for name in self.graphs if name in candidates)

    def _assign_branches(self, conditionals: list[CallSite]) -> None:
        """`If` does not name its branches: they are uncalled graphs that read its operands."""
        if not conditionals:
            return
        operands = [{*local_names([i.name for i in op.inputs], at.name)} for at, op in conditionals]
        fits = {}
        for name in self._uncalled():
            reads = set(local_names(self.bodies[name].free, name))
            fits[name] = [(reads <= given, len(reads & given)) for given in operands]
        fits.pop(self.root, None)
        for name in sorted(fits, key=lambda name: max(fits[name]), reverse=True):
            within = self._reachable(name)
            options = [
                (fit, site)
                for fit, site in zip(fits[name], conditionals)
                if site.caller.name not in within and len(self.branches(site.op)) < 2
            ]
            if options:
                best, site = max(options, key=lambda option: option[0])
                rivals = sum(fit >= best for fit in fits[name]) > 1
                self.branches(site.op).append(Branch(name, rivals))
                self._add(site, name)

    def _reachable(self, start: str) -> set[str]:
        seen, pending = {start}, [start]
        while pending:
            fresh = set(self.callees[pending.pop()]) - seen
            seen |= fresh
            pending.extend(fresh)
        return seen

    def _check_limits(self) -> None:
        size = self._inlined_size(self.root, {}, ())
        limits.check_limit(size.depth, limits.MAX_NESTING, "levels of nested calls")
        limits.check_limit(size.ops, limits.MAX_OPS, "ops with calls inlined")
        limits.check_limit(size.operands, limits.MAX_OPERANDS, "operands with calls inlined")
        limits.check_limit(size.names, limits.MAX_BYTES, "bytes of names with calls inlined")

    def _inlined_size(self, graph: str, sizes: dict[str, _Size], path: tuple[str, ...]) -> _Size:
        if graph in path:
            raise HarnessError(f"recursion: {graph!r} calls itself, by way of {path[-1]!r}")
        limits.check_limit(len(path), limits.MAX_NESTING, "levels of nested calls")
        body = self.bodies[graph]
        operands = sum([len(op.inputs) for op in body.ops]) + len(body.produced)
        names = [*body.read, *body.produced, *[op.name for op in body.ops]]
        own = _Size(len(body.ops), operands, sum(map(len, names)), -1)
        called = [
            sizes.get(name) or self._inlined_size(name, sizes, (*path, graph))
            for name in self.callees[graph]
        ]
        counts, ends, lengths, depths = zip(own, *called)
        sizes[graph] = _Size(sum(counts), sum(ends), sum(lengths), max(depths) + 1)
        return sizes[graph]
