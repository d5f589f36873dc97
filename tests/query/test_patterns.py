import random

import networkx
import pytest

from harness.query import QueryError, each, library, op, optional, repeated, value
from tests.query.programs import real, small


def ends(ir, pattern, **options):
    return [match.root.name for match in ir.find(pattern, **options).items]


def test_wildcards_and_alternatives():
    ir = small("a = Relu x", "b = Tanh x", "c = Sub a b", "d = Sub b a", "e = Sub x a")
    assert ends(ir, op("Sub", op("Relu"))) == ["c"]
    assert ends(ir, op("Sub", ..., op("Relu"))) == ["d", "e"]
    assert ends(ir, op("Sub", op("Relu") | op("Tanh"))) == ["c", "d"]
    assert ends(ir, op("Sub", op(("Relu", "Tanh")))) == ["c", "d"]
    assert ends(ir, op("Sub", op(family="activation"))) == ["c", "d"]
    assert ends(ir, op("Sub", value(computed=False))) == ["e"]
    assert ends(ir, op("Sub", ..., ..., ...)) == []


def test_commutative_operands():
    ir = small("a = Relu x", "b = AddRhsInplace x a", "c = Sub x a")
    assert ends(ir, op(("Add", "Sub"), op("Relu"))) == ["b"]
    assert ends(ir, op(("Add", "Sub"), op("Relu"), commutative=True)) == ["b", "c"]
    assert ends(ir, op(("Add", "Sub"), op("Relu"), commutative=False)) == []


def test_one_object_is_one_thing_and_two_ops_are_two():
    ir = small(
        "a = Relu x", "b = Relu x", "c = Tanh y", "aa = Sub a a", "ab = Sub a b", "ac = Sub a c"
    )
    relu, either, x = op("Relu"), op("Relu") | op("Tanh"), value()
    assert ends(ir, op("Sub", relu, relu)) == ["aa"]
    assert ends(ir, op("Sub", either, either)) == ["aa"]
    assert ends(ir, op("Sub", x, x)) == ["aa"]
    assert ends(ir, op("Sub", op("Relu"), op("Relu"))) == ["ab"]
    assert ends(ir, op("Sub", op((), x), op((), x))) == ["ab"]
    assert ends(ir, op("Sub", value(), value())) == ["aa", "ab", "ac"]


def test_a_choice_is_undone_when_a_later_operand_needs_another():
    ir = small("s = Add p q", "y = Sub s q")
    x = value("x")
    assert ir.find(op("Sub", op("Add", x), x)).one()["x"].name == "q"


def test_views_are_looked_through_unless_named_or_forbidden():
    ir = small("a = Relu x", "b = Reshape a", "c = TransposeInplace b", "d = Neg c")
    assert [o.name for o in ir.find(op("Neg", op("Relu"))).one().ops] == ["a", "d"]
    assert ends(ir, op("Neg", op("Reshape", op("Relu")))) == ["d"]
    assert ends(ir, op("Neg", op("Relu")), through=()) == []


def test_copies_are_looked_through_on_request():
    first_layer, bert = op("MatMul", op("Dropout", ipu=0), ipu=1), real("bert-checkpoint")
    assert not bert.find(first_layer)
    assert len(bert.find(first_layer, through=["views", "copies"], during="forward")) == 1


def test_an_optional_last_op_gives_one_match_not_two():
    ir = small("a = MatMul x w", "b = Add a bias", "c = MatMul b w")
    matches = ir.find(optional(op("Add", op("MatMul"), value("bias"))))
    assert [match.root.name for match in matches] == ["b", "c"]
    assert [match["bias"] and match["bias"].name for match in matches] == ["bias", None]


@pytest.mark.parametrize(
    "bounds, found",
    [
        ({"at_least": 0}, "0123"),
        ({}, "123"),
        ({"at_least": 2}, "23"),
        ({"at_least": 0, "at_most": 2}, "012"),
        ({"at_least": 2, "at_most": 2}, "2"),
    ],
)
def test_repetition(bounds, found):
    chain = ["t0 = Relu x", *(f"t{n + 1} = Neg t{n}" for n in range(3))]
    ir = small(*chain, *(f"{n} = Tanh t{n}" for n in range(4)))
    assert ends(ir, op("Tanh", repeated(op("Neg", op("Relu")), **bounds))) == list(found)


def test_links_of_a_chain_share_values_but_not_ops():
    ir = small("a = Exp x", "b = Exp x", "c = Exp y", "s = Add z a", "t = Add b s", "u = Add t c")
    chain = repeated(op("Add", value(computed=False), op("Exp", value("x")).named("terms")))
    assert ends(ir, chain) == ["t"]
    assert ir.find(chain).ops("terms").values("name") == ["a", "b"]
    with pytest.raises(QueryError, match="captured 2 things"):
        ir.find(chain).one()["terms"]


def test_each_input():
    ir = small("a = Exp x", "b = Exp x", "c = Exp y", "s = Sum a b", "t = Sum a c", "u = Sum a x")
    assert ends(ir, op("Sum", each(op("Exp")))) == ["s", "t"]
    assert ends(ir, op("Sum", each(op("Exp", value())))) == ["s"]


def test_long_chains_and_wide_ops_need_no_recursion_or_backtracking():
    count = 1500
    chain = small("t0 = Relu x", *(f"t{n + 1} = Add t{n} t{n}" for n in range(count)))
    assert len(chain.find(repeated(op("Add", op("Relu"), ...))).one().ops) == count + 1
    terms = [f"t{n}" for n in range(count)]
    wide = small(*(f"{t} = Add x y" for t in terms), f"s = Sum {' '.join(terms)} x")
    assert not wide.find(op("Sum", each(op("Add", ..., ...))))


def test_conditions_on_ops_values_and_whole_matches():
    ir = real("feed_forward-infer")
    assert len(ir.find(op("MatMul", ..., value(shape=(768, None), dtype="float32")))) == 1
    assert not ir.find(op("MatMul", ..., value(dtype="float16")))
    assert len(ir.find(op("Gelu", op("Add", op("MatMul", shape=(..., 3072)))))) == 1
    assert not ir.find(op("GroupNormalization", op("Add"), attributes={"num_groups": 2}))
    widens = op("MatMul", ..., value("w")).where(lambda m: m["w"].shape[1] > m["w"].shape[0])
    assert ir.find(widens).values("scope") == ["FF/1"]
    inner = op("MatMul").where(lambda match: match.root.scope == "FF/2")
    assert ir.find(op("Add", inner)).values("scope") == ["FF/2"]


def test_after_spans_any_ops():
    ir = small("a = Relu x", "b = Tanh a", "c = Add x b", "d = Add y b")
    x = value()
    assert ends(ir, op("Add", x, value(after=x))) == ["c"]


def test_feeding_asks_for_another_reader():
    ir = small("v = Transpose x", "a = Neg x", "b = Relu v", "c = Neg y")
    assert ends(ir, op("Neg", value().feeding(op("Relu")))) == ["a"]
    assert ends(ir, op("Neg", value().feeding(op("Neg")))) == []


def test_library_patterns_compose():
    bert = real("bert-checkpoint")
    assert len(bert.find(library.feed_forward | library.fused_qkv)) == 6
    assert len(bert.find(op("MatMul", library.attention, during="forward"))) == 3


@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_networkx_on_random_graphs(seed):
    """Patterns are random parts of the program, shared ops included, with any operand order."""
    rng = random.Random(seed)
    lines = ["t0 = Relu x", "t1 = Relu y"]
    for n in range(2, 30):
        left, right = rng.sample(range(max(0, n - 5), n), 2)
        lines.append(f"t{n} = {rng.choice(['Add', 'Mul'])} t{left} t{right}")
    ir = small(*lines)
    whole = networkx.DiGraph(ir.to_networkx())
    root = rng.randrange(10, 30)
    chosen = {root}
    for _ in range(4):
        chosen |= set(rng.sample([p for n in sorted(chosen) for p in whole.predecessors(n)], 1))
    part, patterns = whole.subgraph(chosen), {}
    for n in sorted(chosen):
        patterns[n] = op(whole.nodes[n]["type"], *(patterns[p] for p in part.predecessors(n)))
    matcher = networkx.isomorphism.DiGraphMatcher(whole, part, lambda a, b: a["type"] == b["type"])
    mappings = matcher.subgraph_monomorphisms_iter()
    expected = {there for mapping in mappings for there, here in mapping.items() if here == root}
    assert {match.root.index for match in ir.find(patterns[root])} == expected
