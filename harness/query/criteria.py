"""The conditions that select ops, checked against the program before they are used."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, Sequence

from harness.ir.families import FAMILIES
from harness.ir.model import Op
from harness.query.flow import earlier_forms, later_forms, several
from harness.query.passes import PASSES
from harness.query.vocabulary import (
    QueryError,
    check_attribute,
    check_choice,
    is_decomposed,
    is_native_family,
    is_native_type,
)
from harness.text import printable

if TYPE_CHECKING:
    from harness.query.program import QueryableProgram

Test = Callable[[Any], bool]

_DTYPES = {
    *("bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}
_CHANGES_DTYPE = re.compile("Cast|Arg|Equal|Greater|Less|Is[A-Z]|Shape$|OneHot|Where|Histogram")
# PopART writes a float32 with six decimals.
_WRITTEN_FLOAT = {"abs_tol": 5e-7, "rel_tol": 1e-7}


class Criteria:
    """Op types, any of which will do, and keyword conditions, all of which must hold."""

    def __init__(self, types: Iterable[str], conditions: Mapping[str, Any]) -> None:
        self.types = tuple(types)
        self.exact = bool(conditions.get("exact"))
        self.conditions = {key: wanted for key, wanted in conditions.items() if key != "exact"}
        for key, wanted in self.conditions.items():
            check_choice("condition", key, [*_CONDITIONS, "exact"])
            if key not in ("shape", "input_shapes") and (not several(wanted) or wanted == {}):
                raise QueryError(f"{key}={wanted!r} is empty, so it checks nothing.")

    def __str__(self) -> str:
        return self._spelt(map(str, self.types))

    def spelt_for(self, program: QueryableProgram) -> str:
        """Without the other compiler's types."""
        return self._spelt(name for name in self.types if is_native_type(program, name))

    def _spelt(self, types: Iterable[str]) -> str:
        conditions = {"exact": True, **self.conditions} if self.exact else self.conditions
        return ", ".join(filter(None, [" or ".join(types), spell(conditions)]))

    def fits(self, program: QueryableProgram) -> bool:
        """False when the program's compiler gives none of the types, or none of the families."""
        return not self._impossible(program)

    def _impossible(self, program: QueryableProgram) -> str:
        native = [is_native_type(program, name) for name in self.types]  # Checks every spelling.
        if native and not any(native):
            return " or ".join(map(repr, self.types))
        families = sorted(_choice("family", self.conditions.get("family", ()), FAMILIES))
        if families and not any(is_native_family(program, name) for name in families):
            return f"an op of the family {' or '.join(map(repr, families))}"
        return ""

    def _advice(self, program: QueryableProgram) -> str:
        in_pieces = {"norm", "softmax"}.intersection(several(self.conditions.get("family", ())))
        if program.compiler == "torch" and (in_pieces or any(map(is_decomposed, self.types))):
            return " PyTorch takes it apart first: look for its pieces, by find() or scope=."
        return " Name its own type as well, or select by family=." * bool(self.types)

    def tests(self, program: QueryableProgram) -> dict[str, Test]:
        """A test of an op for each condition, the type first."""
        if impossible := self._impossible(program):
            advice = self._advice(program)
            raise QueryError(f"A {program.compiler} program never holds {impossible}.{advice}")
        tests = {key: _CONDITIONS[key](program, wanted) for key, wanted in self.conditions.items()}
        if not self.types:
            return tests
        types = self.types_in(program)
        return {"type": lambda op: op.type in types, **tests}

    def types_in(self, program: QueryableProgram) -> set[str]:
        """Those of the program's op types that will do."""
        if not self.types:
            return set(program._by_type)
        variants = (v for name in self.types for v in program._variants.get(name, ()))
        return program._by_type.keys() & {*self.types, *(() if self.exact else variants)}

    def filter(self, program: QueryableProgram, ops: Iterable[Op]) -> list[Op]:
        kept = list(ops)
        for test in self.tests(program).values():
            kept = list(filter(test, kept))
        return kept


def spell(conditions: Mapping[str, Any]) -> str:
    """Conditions as they were typed. A function's repr would differ from run to run."""

    def spelt(wanted: Any) -> str:
        if isinstance(wanted, Mapping):
            return "{" + ", ".join(f"{k!r}: {spelt(v)}" for k, v in wanted.items()) + "}"
        if isinstance(wanted, (set, frozenset)):
            wanted = sorted(wanted, key=repr)
        return getattr(wanted, "__name__", "a function") if callable(wanted) else repr(wanted)

    return ", ".join(f"{key}={spelt(wanted)}" for key, wanted in conditions.items())


def name_of(op: Op) -> str:
    """A called graph has the names of one call site. This is the name at the op's own."""
    if not op.calls or not op.scope or "/" not in op.name:
        return op.name
    return f"{op.scope}/{op.name.rpartition('/')[2]}"


def shape_of(op: Op) -> tuple[int, ...] | None:
    return op.outputs[0].shape if op.outputs else None


def dtype_of(op: Op) -> str | None:
    """The result's dtype. PopART omits it when nothing reads it; the first input's then stands."""
    tensors = op.outputs[:1] + (() if _CHANGES_DTYPE.match(op.type) else op.inputs[:1])
    known = [tensor.dtype for tensor in tensors if tensor.dtype]
    return plain_dtype(known[0]) if known else None


def plain_dtype(dtype: str | None) -> str:
    """One spelling for both compilers: PopART's `FLOAT` is `float32`."""
    lower = (dtype or "").lower()
    return _DTYPE_ALIASES.get(lower, lower)


def graph_of(program: QueryableProgram, op: Op) -> str:
    """The graph in which the compiler wrote the op."""
    if op.region and op.calls == op.region.owner.calls:
        return op.region.graph
    return op.calls[-1] if op.calls else next(iter(program.graphs), "")


def number_test(program: QueryableProgram, field: str, wanted: Any) -> Test:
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


def tensor_test(program: QueryableProgram, wanted: Any) -> Test:
    test = name_test("tensor", wanted, (tensor.name for tensor in program.tensors))
    return lambda tensor: test(tensor.name)


def dtype_test(program: QueryableProgram, wanted: Any) -> Test:
    dtypes = {plain_dtype(str(dtype)) for dtype in several(wanted)}
    for dtype in sorted(dtypes - _DTYPES):
        check_choice("dtype", dtype, _DTYPES | {plain_dtype(t.dtype) for t in program.tensors})
    return dtypes.__contains__


def shape_test(wanted: Any) -> Test:
    """`None` stands for any one dimension, and `...` for any number of them."""
    if wanted is ...:
        return lambda shape: True
    if (
        not isinstance(wanted, (tuple, list))
        or not all(size is None or size is ... or isinstance(size, int) for size in wanted)
        or wanted.count(...) > 1
    ):
        raise QueryError(f"A shape looks like (1, None, 32) or (..., 32), not {wanted!r}.")

    def test(shape: Sequence[int] | None) -> bool:
        sizes = list(wanted)
        if shape is not None and ... in sizes:
            gap = sizes.index(...)
            sizes[gap : gap + 1] = [None] * (len(shape) - len(sizes) + 1)
        if shape is None or len(shape) != len(sizes):
            return False
        return all(size in (None, actual) for size, actual in zip(sizes, shape))

    return test


def _on(read: Callable[[Op], Any], test: Test) -> Test:
    return lambda op: test(read(op))


def _choice(what: str, wanted: Any, choices: Iterable[Any]) -> frozenset[Any]:
    for word in several(wanted):
        check_choice(what, word, tuple(choices))
    return frozenset(several(wanted))


def _field_in(field: str, choices: Iterable[str]) -> Callable[[QueryableProgram, Any], Test]:
    def condition(program: QueryableProgram, wanted: Any) -> Test:
        chosen = _choice(field, wanted, choices)
        return lambda op: getattr(op, field) in chosen

    return condition


def _numbered(field: str) -> Callable[[QueryableProgram, Any], Test]:
    def condition(program: QueryableProgram, wanted: Any) -> Test:
        return _on(lambda op: getattr(op, field), number_test(program, field, wanted))

    return condition


def _name(program: QueryableProgram, wanted: Any) -> Test:
    # Patterns append to a name, as in "Add:InPlace".
    test = name_test("op named", wanted, map(name_of, program.ops), tail="(:[^/]*)?")
    return _on(name_of, test)


def _scope(program: QueryableProgram, wanted: Any) -> Test:
    scopes = program._values_of("scope")
    outer = {scope[: slash.start()] for scope in scopes for slash in re.finditer("/", scope)}
    test = name_test("scope", wanted, scopes | outer, tail="(/.*)?")
    return lambda op: test(op.scope)


def _graph(program: QueryableProgram, wanted: Any) -> Test:
    return _on(lambda op: graph_of(program, op), name_test("graph", wanted, program.graphs))


def _outlined(program: QueryableProgram, wanted: Any) -> Test:
    chosen = _choice("outlined value", wanted, (False, True))
    return lambda op: bool(op.calls) in chosen


def _during(program: QueryableProgram, wanted: Any) -> Test:
    chosen, passes = _choice("pass", wanted, PASSES), program._passes
    return lambda op: not chosen.isdisjoint(passes[op.index])


def _input_shapes(program: QueryableProgram, wanted: Any) -> Test:
    if not isinstance(wanted, (tuple, list)) or not wanted:
        raise QueryError(f"input_shapes looks like [(1, 128, 32), ...], not {wanted!r}.")
    tests = [shape_test(shape) for shape in wanted]
    return lambda op: (
        len(op.inputs) >= len(tests)
        and all(test(tensor.shape) for test, tensor in zip(tests, op.inputs))
    )


def _reads(program: QueryableProgram, wanted: Any) -> Test:
    named = filter(tensor_test(program, wanted), program.tensors)
    return {op for t in named for form in later_forms(t) for op in form.consumers}.__contains__


def _writes(program: QueryableProgram, wanted: Any) -> Test:
    named = filter(tensor_test(program, wanted), program.tensors)
    return {form.producer for t in named for form in earlier_forms(t)}.__contains__


def _attributes(program: QueryableProgram, wanted: Any) -> Test:
    if not isinstance(wanted, Mapping):
        raise QueryError(f"attributes looks like {{'axis': 0}}, not {wanted!r}.")
    tests = {name: _attribute_test(program, name, value) for name, value in wanted.items()}
    return lambda op: all(
        name in op.attributes and test(op.attributes[name]) for name, test in tests.items()
    )


def _attribute_test(program: QueryableProgram, name: str, wanted: Any) -> Test:
    check_attribute(program, name)
    if callable(wanted):
        return wanted
    examples = program._attribute_kinds.get(name)
    if examples and kind_of(wanted) not in examples:
        example = next(iter(examples.values()))
        raise QueryError(
            printable(f"The attribute {name!r} has values like {example!r}, never {wanted!r}.")
        )
    return lambda actual: _same(actual, wanted)


def kind_of(value: Any) -> type:
    """Values of different kinds are never equal."""
    if isinstance(value, (int, float)):
        return float
    return tuple if isinstance(value, list) else type(value)


def _same(actual: Any, wanted: Any) -> bool:
    if kind_of(actual) is kind_of(wanted) is tuple:
        return len(actual) == len(wanted) and all(map(_same, actual, wanted))
    if isinstance(actual, float) and kind_of(wanted) is float:
        return math.isclose(actual, wanted, **_WRITTEN_FLOAT)
    return bool(actual == wanted)


def _where(program: QueryableProgram, wanted: Any) -> Test:
    if not callable(wanted):
        raise QueryError(f"where= takes a function of an op, not {wanted!r}.")
    return wanted  # type: ignore[no-any-return]


_CONDITIONS: dict[str, Callable[[QueryableProgram, Any], Test]] = {
    "family": _field_in("family", FAMILIES),
    "name": _name,
    "scope": _scope,
    "graph": _graph,
    "outlined": _outlined,
    "ipu": _numbered("ipu"),
    "stage": _numbered("stage"),
    "phase": _numbered("phase"),
    "during": _during,
    "cadence": _field_in("cadence", ("micro_batch", "update", "ramp")),
    "dtype": lambda program, wanted: _on(dtype_of, dtype_test(program, wanted)),
    "shape": lambda program, wanted: _on(shape_of, shape_test(wanted)),
    "input_shapes": _input_shapes,
    "reads": _reads,
    "writes": _writes,
    "attributes": _attributes,
    "where": _where,
}
