"""Turns criteria into tests of ops, after checking their words against the program."""

from __future__ import annotations

import re
from operator import attrgetter
from typing import Any, Callable, Iterable, Mapping

from harness.errors import QueryError
from harness.ir.criteria import Criteria, check_choice, several, shape_test
from harness.ir.dtypes import plain_dtype
from harness.ir.flow import earlier_forms, later_forms
from harness.ir.levels import require, scopes_of
from harness.ir.model import Cadence, Op, Part, Pass
from harness.ir.traits import FAMILIES
from harness.query.answers import Found
from harness.query.index import IndexedProgram, kind_of
from harness.query.numbers import attribute_fits, constants_read, value_test
from harness.query.spelling import check_attribute, is_decomposed, is_native_family, is_native_type
from harness.text import printable

Test = Callable[[Any], bool]
Condition = Callable[[IndexedProgram, Any], Test]

_DTYPES = {
    *("bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def op_tests(program: IndexedProgram, criteria: Criteria) -> dict[str, Test]:
    """A test of an op for each condition, the type first."""
    if impossible := _impossible(program, criteria):
        advice = _advice(program, criteria)
        level = f"The {program.dialect.name} level" if program._first_level else ""
        subject = level or f"A {program.compiler} program"
        raise QueryError(f"{subject} never holds {impossible}.{advice}")
    tests = {key: _CONDITIONS[key](program, wanted) for key, wanted in criteria.conditions.items()}
    if not criteria.types:
        return tests
    types = types_in(program, criteria)
    return {"type": lambda op: op.type in types, **tests}


def matching_ops(program: IndexedProgram, criteria: Criteria, ops: Iterable[Op]) -> list[Op]:
    kept = list(ops)
    for test in op_tests(program, criteria).values():
        kept = list(filter(test, kept))
    return kept


def types_in(program: IndexedProgram, criteria: Criteria) -> set[str]:
    """Those of the program's op types that will do."""
    if not criteria.types:
        return set(program._by_type)
    variants = (v for name in criteria.types for v in program._variants.get(name, ()))
    return program._by_type.keys() & {*criteria.types, *(() if criteria.exact else variants)}


def can_hold(program: IndexedProgram, criteria: Criteria) -> bool:
    """False when the program's dialect has none of the types, or none of the families."""
    return not _impossible(program, criteria)


def spelt_for(program: IndexedProgram, criteria: Criteria) -> str:
    """The criteria in words, without other dialects' types."""
    return criteria.spelt(name for name in criteria.types if is_native_type(program, name))


def _impossible(program: IndexedProgram, criteria: Criteria) -> str:
    native = [is_native_type(program, name) for name in criteria.types]  # Checks every spelling.
    if native and not any(native):
        return " or ".join(map(repr, criteria.types))
    families = sorted(_choice("family", criteria.conditions.get("family", ()), FAMILIES))
    if families and not any(is_native_family(program, name) for name in families):
        return f"an op of the family {' or '.join(map(repr, families))}"
    return ""


def _advice(program: IndexedProgram, criteria: Criteria) -> str:
    dialect, families = program.dialect, several(criteria.conditions.get("family", ()))
    if program._first_level:
        return " To select by the first level's ops, use computes=."
    if dialect.vocabulary.families.intersection(families):
        return " Only a capture with layouts tells, and this one has none."
    decomposed = {dialect.traits(name).family for name in dialect.vocabulary.decomposed}
    if decomposed.intersection(families) or any(is_decomposed(dialect, t) for t in criteria.types):
        return " The compiler takes it apart first: look for its pieces, by find() or scope=."
    return " Name its own type as well, or select by family=." * bool(criteria.types)


def name_of(op: Op) -> str:
    """A called graph has the names of one call site. This is the name at the op's own."""
    if not op.calls or not op.scope or "/" not in op.name:
        return op.name
    return f"{op.scope}/{op.name.rpartition('/')[2]}"


def shape_of(op: Op) -> tuple[int, ...] | None:
    return op.outputs[0].shape if op.outputs else None


def dtype_of(op: Op) -> str | None:
    """The result's dtype or, where the IR omits that, the first input's."""
    tensors = op.outputs[:1] + (() if op.traits.changes_dtype else op.inputs[:1])
    known = [tensor.dtype for tensor in tensors if tensor.dtype]
    return plain_dtype(known[0]) if known else None


def graph_of(program: IndexedProgram, op: Op) -> str:
    """The graph in which the compiler wrote the op."""
    if op.region and op.calls == op.region.owner.calls:
        return op.region.graph
    return op.calls[-1] if op.calls else next(iter(program.graphs), "")


def number_test(program: IndexedProgram, field: str, wanted: Any) -> Test:
    """For IPUs, stages and phases. Each one asked for must exist."""
    numbers = several(wanted)
    for number in numbers:
        check_choice(field.replace("ipu", "IPU"), number, program._values_of(field))
    return numbers.__contains__


def name_test(what: str, wanted: Any, names: Iterable[str], *, tail: str = "") -> Test:
    """Text is a whole name, with `*` as a wildcard, and must name something. A regex searches."""
    known = set(names)
    chosen: set[str] = set()
    for one in several(wanted):
        if isinstance(one, re.Pattern):
            chosen.update(filter(one.search, known))
            continue
        if not isinstance(one, str):
            raise QueryError(f"A {what} is given as text or a compiled regex, not {one!r}.")
        whole = re.compile(".*".join(map(re.escape, one.split("*"))) + tail, re.DOTALL)
        named = set(filter(whole.fullmatch, known))
        if not named:
            check_choice(what, one, known - {""})
        chosen |= named
    return chosen.__contains__


def tensor_test(program: IndexedProgram, wanted: Any) -> Test:
    names = (name for tensor in program.tensors for name in (tensor.name, *tensor.also))
    test = name_test("tensor", wanted, names)
    return lambda tensor: test(tensor.name) or any(map(test, tensor.also))


def dtype_test(program: IndexedProgram, wanted: Any) -> Test:
    dtypes = {plain_dtype(str(dtype)) for dtype in several(wanted)}
    for dtype in sorted(dtypes - _DTYPES):
        check_choice("dtype", dtype, _DTYPES | {plain_dtype(t.dtype) for t in program.tensors})
    return dtypes.__contains__


def _on(read: Callable[[Op], Any], test: Test) -> Test:
    return lambda op: test(read(op))


def _choice(what: str, wanted: Any, choices: Iterable[Any]) -> frozenset[Any]:
    for word in several(wanted):
        check_choice(what, word, tuple(choices))
    return frozenset(several(wanted))


def _field_in(field: str, choices: Iterable[str]) -> Condition:
    return lambda _, wanted: _on(attrgetter(field), _choice(field, wanted, choices).__contains__)


def _numbered(field: str) -> Condition:
    return lambda program, wanted: _on(attrgetter(field), number_test(program, field, wanted))


def _name(program: IndexedProgram, wanted: Any) -> Test:
    # A compiler's passes append to a name, after a colon.
    test = name_test("op named", wanted, map(name_of, program.ops), tail="(:[^/]*)?")
    return _on(name_of, test)


def _scope(program: IndexedProgram, wanted: Any) -> Test:
    scopes = (program._first_level or program)._values_of("scope") | program._values_of("scope")
    outer = {scope[: slash.start()] for scope in scopes for slash in re.finditer("/", scope)}
    test = name_test("scope", wanted, scopes | outer, tail="(/.*)?")
    return lambda op: any(map(test, scopes_of(op))) if op.computes else test(op.scope)


def _source(program: IndexedProgram, wanted: Any) -> Test:
    """A compiler may give the module's class, `LayerNorm`, for the function, `layer_norm`."""
    sources = program._values_of("source")
    functions = {source.partition("(")[0] for source in sources}
    spellings = [
        name
        for one in several(wanted)
        for name in [each for each in functions if _folded(each) == _folded(str(one))] or [one]
    ]
    return _on(lambda op: op.source, name_test("source", spellings, sources, tail=r"(\(.*)?"))


def _folded(name: str) -> str:
    return name.lower().replace("_", "")


def _value(program: IndexedProgram, wanted: Any) -> Test:
    require(program, Part.VALUES)
    test = value_test(wanted)
    return lambda op: any(test(*each) for each in constants_read(program.dialect, op))


def _computes(program: IndexedProgram, wanted: Any) -> Test:
    first = program._first_level
    if first is None:
        raise QueryError("computes= is for a lower level, such as levels['kernels'].")
    if isinstance(wanted, Found):
        if wanted._NOUNS[0] != "op" or wanted._program.dialect is not first.dialect:
            raise QueryError(
                f"computes= takes op types, or ops of the first level, not {wanted!r}."
            )
        # Asked of the baseline, the selection is asked of it too.
        ops = set(wanted if wanted._program.ops is first.ops else wanted._ask(first).items)
    else:
        ops = set(matching_ops(first, Criteria(several(wanted), {}), first.ops))
    return lambda op: not ops.isdisjoint(op.computes)


def _of_origins(condition: Condition) -> Condition:
    """In a lower level, it holds of an op if it does of any that the op computes."""

    def either(program: IndexedProgram, wanted: Any) -> Test:
        if program._first_level is None:
            return condition(program, wanted)
        test = condition(program._first_level, wanted)
        return lambda op: any(map(test, op.computes))

    return either


def _graph(program: IndexedProgram, wanted: Any) -> Test:
    return _on(lambda op: graph_of(program, op), name_test("graph", wanted, program.graphs))


def _outlined(program: IndexedProgram, wanted: Any) -> Test:
    chosen = _choice("outlined value", wanted, (False, True))
    return lambda op: bool(op.calls) in chosen


def _during(program: IndexedProgram, wanted: Any) -> Test:
    chosen, passes = _choice("pass", wanted, Pass), program.passes
    return lambda op: not chosen.isdisjoint(passes[op.index])


def _input_shapes(program: IndexedProgram, wanted: Any) -> Test:
    if not isinstance(wanted, (tuple, list)) or not wanted:
        raise QueryError(f"input_shapes looks like [(1, 128, 32), ...], not {wanted!r}.")
    tests = [shape_test(shape) for shape in wanted]
    return lambda op: (
        len(op.inputs) >= len(tests)
        and all(test(tensor.shape) for test, tensor in zip(tests, op.inputs))
    )


def _reads(program: IndexedProgram, wanted: Any) -> Test:
    named = filter(tensor_test(program, wanted), program.tensors)
    return {op for t in named for form in later_forms(t) for op in form.consumers}.__contains__


def _writes(program: IndexedProgram, wanted: Any) -> Test:
    named = filter(tensor_test(program, wanted), program.tensors)
    return {form.producer for t in named for form in earlier_forms(t)}.__contains__


def _attributes(program: IndexedProgram, wanted: Any) -> Test:
    if not isinstance(wanted, Mapping):
        raise QueryError(f"attributes looks like {{'axis': 0}}, not {wanted!r}.")
    tests = {name: _attribute_test(program, name, value) for name, value in wanted.items()}
    return lambda op: all(name in op.attributes and test(op) for name, test in tests.items())


def _attribute_test(program: IndexedProgram, name: str, wanted: Any) -> Test:
    check_attribute(program, name)
    if callable(wanted):
        return _on(lambda op: op.attributes[name], wanted)
    examples = program._attribute_kinds.get(name)
    if examples and kind_of(wanted) not in examples:
        example = next(iter(examples.values()))
        raise QueryError(
            printable(f"The attribute {name!r} has values like {example!r}, never {wanted!r}.")
        )
    exact = program.dialect.exact_floats
    return lambda op: attribute_fits(op.attributes[name], wanted, exact=exact or name in op.exact)


def _where(program: IndexedProgram, wanted: Any) -> Test:
    if not callable(wanted):
        raise QueryError(f"where= takes a function of an op, not {wanted!r}.")
    return wanted  # type: ignore[no-any-return]


_CONDITIONS: dict[str, Condition] = {
    "family": _field_in("family", FAMILIES),
    "name": _name,
    "scope": _scope,
    "graph": _graph,
    "outlined": _outlined,
    "ipu": _numbered("ipu"),
    "stage": _numbered("stage"),
    "phase": _numbered("phase"),
    "during": _during,
    "cadence": _field_in("cadence", Cadence),
    "dtype": lambda program, wanted: _on(dtype_of, dtype_test(program, wanted)),
    "shape": lambda program, wanted: _on(shape_of, shape_test(wanted)),
    "input_shapes": _input_shapes,
    "reads": _reads,
    "writes": _writes,
    "attributes": _attributes,
    "value": _of_origins(_value),
    "source": _of_origins(_source),
    "computes": _computes,
    "where": _where,
}
