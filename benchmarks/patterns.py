"""Finding every attention block in 24-layer BERT: against networkx, and as the program grows."""

from pathlib import Path

import networkx
from clock import best_seconds
from msgspec.structs import replace
from networkx.algorithms.isomorphism import DiGraphMatcher, MultiDiGraphMatcher

from harness.ir.flow import earlier_forms, shortest_path
from harness.ir.linking import link
from harness.query import op, queryable
from harness.store import Baselines

STORE = Baselines(Path(__file__).resolve().parent.parent / "baselines").open_set("poplar-3.4-ipu2")
BERT24 = "bert.pretraining-layers_per_ipu=3_7_7_7"
SCORES = op("Add", op("Mul", op("MatMul")))
BLOCK = op("MatMul", op("Softmax", SCORES), during="forward")


def with_harness(program, pattern=BLOCK):
    return {match.root.index for match in program.find(pattern)}


def with_networkx(graph, types, first=0, search="subgraph_monomorphisms_iter"):
    """A chain of these types. The matcher starts at its node `first`."""
    block = type(graph)()
    for node in sorted(range(len(types)), key=lambda node: abs(node - first)):
        block.add_node(node, type=types[node])
    networkx.add_path(block, range(len(types)))
    kind = MultiDiGraphMatcher if graph.is_multigraph() else DiGraphMatcher
    mappings = getattr(kind(graph, block, lambda a, b: a.get("type") == b["type"]), search)()
    return {op for mapping in mappings for op, node in mapping.items() if node == len(types) - 1}


def without_views(program):
    """The forward pass alone, joined across views: most of the work, done for networkx."""
    graph = networkx.DiGraph()
    for each in program.select(during="forward"):
        if each.family != "view":
            graph.add_node(each.index, type=each.base_type)
            producers = (earlier_forms(tensor)[-1].producer for tensor in each.inputs)
            graph.add_edges_from((producer.index, each.index) for producer in producers if producer)
    return graph


def unindexed(program):
    """The same ops, with no index built yet."""
    return queryable(replace(program))


def multiplied(program, times):
    ops = []
    for _ in range(times):
        fresh = {t: replace(t, producer=None, consumers=()) for t in program.tensors}.get
        ops += [
            replace(o, inputs=tuple(map(fresh, o.inputs)), outputs=tuple(map(fresh, o.outputs)))
            for o in program.ops
        ]
    return link(program.dialect, ops)


def main():
    program = STORE.program(STORE.get(BERT24))
    graph, bare, found = program.to_networkx(), without_views(program), with_harness(program)
    assert len(found) == 24
    # networkx is told the exact chain, views and in-place variants included, and its best start.
    block = program.find(BLOCK)[0]
    chain = [each.type for each in shortest_path(block.ops[:1], {block.root})]
    plain = [each.base_type for each in block.ops]
    first = min(
        range(len(chain)),
        key=lambda node: best_seconds(lambda: with_networkx(graph, chain, node), rounds=2),
    )
    ours = {
        "the block": lambda: with_harness(program),
        "the library's attention, in every form": lambda: with_harness(program, "attention"),
        "the block, indexing the program first": lambda: with_harness(unindexed(program)),
    }
    theirs = {
        "subgraph isomorphisms": lambda: with_networkx(
            graph, chain, first, "subgraph_isomorphisms_iter"
        ),
        "monomorphisms": lambda: with_networkx(graph, chain, first),
        "monomorphisms, making the graph first": lambda: with_networkx(
            program.to_networkx(), chain, first
        ),
        "monomorphisms, on the forward pass without views": lambda: with_networkx(bare, plain, 3),
    }
    jobs = {**ours, **theirs}
    assert all(job() == found for job in jobs.values())
    seconds = dict(zip(jobs, best_seconds(*jobs.values(), rounds=7)))
    print(f"{len(found)} attention blocks in {len(program.ops):,} ops")
    for name in ours:
        print(f"  {seconds[name] * 1000:6.1f} ms  {name}")
    print(f"networkx {networkx.__version__}, against the block")
    for name in theirs:
        like = "the block, indexing the program first" if "first" in name else "the block"
        ratio = seconds[name] / seconds[like]
        print(f"  {seconds[name] * 1000:6.1f} ms  {name}: {ratio:.0f} times")

    large = multiplied(program, 10)
    assert len(with_harness(unindexed(large))) == 240
    once, ten = best_seconds(
        lambda: with_harness(unindexed(program)), lambda: with_harness(unindexed(large)), rounds=7
    )
    print(f"ten times the ops, indexing included: {ten / once:.1f} times as long")


if __name__ == "__main__":
    main()
