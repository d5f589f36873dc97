"""What single ops compute, in words that span compilers."""

from __future__ import annotations

from harness.enums import StrEnum
from harness.ir.traits import by_type


class Operation(StrEnum):
    ADD = "add"
    SUBTRACT = "subtract"
    MULTIPLY = "multiply"
    DIVIDE = "divide"
    NEGATE = "negate"
    INVERT = "invert"
    POWER = "power"
    #: A square root, or its inverse.
    ROOT = "root"
    EXP = "exp"
    ERF = "erf"
    TANH = "tanh"
    SIGMOID = "sigmoid"
    SUM = "sum"
    MEAN = "mean"
    VARIANCE = "variance"
    LARGEST = "largest"
    #: Comparisons and logic.
    COMPARE = "compare"
    CHOOSE = "choose"
    #: It makes a tensor from its attributes alone.
    FILL = "fill"
    #: The only one that is random or has state.
    DROPOUT = "dropout"
    # Composites that some compilers keep whole.
    SOFTMAX = "softmax"
    RELU = "relu"
    SILU = "silu"
    GELU = "gelu"
    TANH_GELU = "tanh_gelu"
    LAYER_NORM = "layer_norm"
    GROUP_NORM = "group_norm"
    BATCH_NORM = "batch_norm"


def operations_of(**types: str) -> dict[str, Operation]:
    """From each operation's base types, separated by spaces, to each base type's operation."""
    return {name: Operation(word) for name, word in by_type(**types).items()}
