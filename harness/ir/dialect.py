"""What one kind of IR means. The analyses ask a `Dialect`, and know no compiler.

A new dialect needs a `name`, a `compiler`, `read` and `traits`. The defaults of the rest suit a
plain dataflow graph. docs/contributing.md has an example.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Callable, Hashable, Iterable, Mapping, NamedTuple, Optional, Sequence, Tuple

from harness.enums import StrEnum
from harness.ir.events import Event, EventKind
from harness.ir.model import EMPTY, Op, OpGraph, Pass, Stash, Tensor
from harness.ir.operations import Operation
from harness.ir.patterns import Pattern
from harness.ir.rules import HealthRule
from harness.ir.traits import Traits

#: An attribute's name, and its value before and after as text. None where the op lacks it.
Change = Tuple[str, Optional[str], Optional[str]]


class AttributeRole(StrEnum):
    """What an attribute restates, so that a change of it follows from a change of that."""

    SHAPE = "shape"
    DTYPE = "dtype"
    AXES = "axes"
    #: The contents of a constant that the op reads.
    VALUE = "value"
    RECOMPUTATION = "recomputation"
    STASH_DEPTH = "stash depth"
    #: It restates nothing, and changes only time or memory.
    TUNING = "tuning"


class Resource(StrEnum):
    """What ops can share by a generated id."""

    REMOTE_BUFFER = "remote buffer"
    RANDOM_SEED = "random seed"
    HOST_STREAM = "host stream"


class SharedId(NamedTuple):
    """A generated id. Its value means nothing, but which ops share it does."""

    resource: Resource
    #: Which of the op's uses of such ids this is.
    use: int
    id: Hashable


class Harmless(NamedTuple):
    """Changes of attributes that, together, leave an op's result as it was."""

    changes: tuple[Change, ...]
    #: The two values mean the same, so either direction is the same finding.
    symmetric: bool = False


class Risk(StrEnum):
    """What a change can affect."""

    #: What is computed may change.
    RESULTS = "results"
    #: Only time or memory.
    COST = "cost"
    NONE = "none"


class Effect(NamedTuple):
    """A difference between two programs, as a dialect sees it when asked for its cause."""

    #: The ops that came, went or changed, from both programs.
    ops: Sequence[Op]
    #: The attributes that changed, if it is only that.
    attributes: frozenset[str]
    #: The weights, constants and inputs that came, went or changed.
    sources: Sequence[Tensor]
    #: It is shown to leave every result as it was.
    is_neutral: bool


class Setting(NamedTuple):
    """What one setting means."""

    #: Settings of one topic that change together are one finding. By default, its own name.
    topic: str
    risk: Risk = Risk.RESULTS
    #: Whether a change of the setting accounts for the effect, which is then listed under it.
    explains: Callable[[Effect], bool] = lambda effect: False
    #: The lower levels whose every change it accounts for.
    levels: tuple[str, ...] = ()
    #: The events that it accounts for.
    events: tuple[EventKind, ...] = ()
    #: Puts a change, from its two values, in the model author's words.
    says: Callable[[Any, Any], str] | None = None


class FunctionCall(NamedTuple):
    #: The function, and its arguments that are no tensors.
    work: Hashable
    operands: Sequence[Tensor]
    #: Each with its position among the function's results.
    results: Sequence[tuple[int, Tensor]]


class RemoteTransfer(NamedTuple):
    is_store: bool
    ipu: int | None
    tensor: Tensor


class Vocabulary(NamedTuple):
    """The words that a query may use, besides those that the program holds."""

    types: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    #: Base types that the compiler takes apart before we see them.
    decomposed: frozenset[str] = frozenset()
    #: Words that people look for and would never find, each with the error that says why.
    not_types: Mapping[str, str] = EMPTY
    not_attributes: Mapping[str, str] = EMPTY
    #: Families that only `Op.acts_as` gives, in a capture with layouts.
    families: frozenset[str] = frozenset()
    #: Settings that a capture leaves out while they are at their default, and those defaults
    #: that are the same in every release of the compiler.
    settings: frozenset[str] = frozenset()
    defaults: Mapping[str, object] = EMPTY


class Dialect(ABC):
    #: Its key in the registry. A level of a capture has the name of its dialect.
    name: str
    #: The backend that makes this IR, which is also `Program.compiler`.
    compiler: str
    #: Norms, activations and losses arrive as many small ops, and tensors' names say nothing.
    decomposes = False
    #: An op that is marked as recomputed is listed once and runs twice.
    reruns_marked_ops = False
    #: Its text has every digit of a float.
    exact_floats = False
    #: Its ops run in the order given, so that a rise in the estimated peak is a finding.
    runs_in_order = False
    #: What one of its ops is called.
    noun = "op"
    #: Attributes that say little about which op an op is.
    incidental_attributes: frozenset[str] = frozenset()
    #: Its forms of the library's patterns, and its own health rules, by name.
    patterns: Mapping[str, Pattern] = EMPTY
    rules: Mapping[str, HealthRule] = EMPTY

    def recognises(self, text: bytes) -> bool:
        """Whether a loose file is this dialect's, by a look that costs far less than reading it."""
        return False

    @abstractmethod
    def read(self, text: bytes) -> OpGraph:
        """Fresh ops, which `link` then joins. Raises HarnessError, naming what is wrong."""

    @abstractmethod
    def traits(self, op_type: str) -> Traits:
        """For any type, a user's own included."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary()

    def flops(self, op: Op) -> int:
        """Of one run: two for each multiply-add."""
        return 0

    def has_unknown_cost(self, op: Op) -> bool:
        """Whether it may well do heavy work that `flops` cannot count."""
        return False

    def moved_bytes(self, op: Op) -> int:
        """Read from and written to memory by one run, where the IR decides that."""
        return 0

    def trained(self, graph: OpGraph) -> Sequence[Tensor] | None:
        """The weights that training updates. None where the IR does not tell."""
        return None

    def permutation(self, op: Op) -> Sequence[int] | None:
        """For a view that permutes, the operand's axis for each of the result's, if known."""
        return None

    def unchanged_operand(self, op: Op) -> int | None:
        """The position of the operand that the op gives back unchanged, as in `x + 0`."""
        return None

    def operation(self, op: Op) -> Operation | None:
        """What it computes, if that is among the operations that composites are made of."""
        return None

    def call(self, op: Op) -> FunctionCall | None:
        """For an op that a checkpoint wraps, and for its wrapper: the work, the same for both."""
        return None

    def literals(self, op: Op) -> Iterable[float]:
        """The plain numbers that it takes in place of constant tensors."""
        return ()

    def setting(self, name: str) -> Setting:
        return Setting(name)

    def is_of_precision(self, event: Event) -> bool:
        """Whether it comes with a region of the model that chooses its own dtypes."""
        return False

    def evident_settings(self, graph: OpGraph) -> Mapping[str, object]:
        """Those that the ops give away, for a capture that holds none."""
        return EMPTY

    def remote_transfers(self, op: Op) -> Sequence[RemoteTransfer]:
        return ()

    def stashes(self, graph: OpGraph) -> Iterable[Stash]:
        """By default, the saved tensors."""
        for tensor in graph.tensors:
            if tensor.saved:
                writes = (tensor.producer,) if tensor.producer else ()
                readers = dict.fromkeys(op for op in tensor.consumers if op.backward)
                yield Stash(tensor, None, None, 1, writes, tuple(readers))

    def passes(self, graph: OpGraph) -> list[tuple[Pass, ...]]:
        """By op index, the passes that the op runs in."""
        return [
            (Pass.RECOMPUTED if op.recomputed else Pass.BACKWARD if op.backward else Pass.FORWARD,)
            for op in graph.ops
        ]

    def calls(self, graph: OpGraph) -> Iterable[tuple[str, str]]:
        """For each call as written, the graph that it is in and its callee."""
        return ()

    def is_checkpoint(self, op: Op) -> bool:
        """Whether it marks a recomputation checkpoint, or the gradient of one."""
        return any(tensor.role == "checkpoint" for tensor in op.outputs)

    def is_second_run(self, op: Op) -> bool:
        """Whether an op among recomputed ones can be there only to repeat another's work."""
        return bool(op.backward)

    def is_constant(self, tensor: Tensor) -> bool:
        return tensor.role == "constant"

    def has_generated_name(self, tensor: Tensor) -> bool:
        """Whether the compiler made up the name of a tensor that no op produces."""
        return self.is_constant(tensor) or (self.decomposes and not tensor.role)

    def is_derived(self, tensor: Tensor) -> bool:
        """Whether the compiler made it for a weight, as with optimiser state."""
        return False

    def plain_name(self, name: str) -> str:
        """A tensor's name without what the compiler added to it."""
        return name

    def normalise(self, name: str, text: str) -> tuple[str | None, Sequence[SharedId]]:
        """An attribute's value as a diff compares it, or None to leave it out, and its ids."""
        return text, ()

    def attribute_role(self, name: str) -> AttributeRole | None:
        return None

    def harmless(self, changes: Sequence[Change], op: Op) -> Iterable[Harmless]:
        """Those among the changes to one op's attributes that are minor."""
        return ()
