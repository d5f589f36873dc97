"""Running eager operators with other rounding: in float64, or with their last bits shaken."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.child.torch_private.nodes import leaves, map_leaves

#: What these give depends on the order of a sum, which a compiler is free to choose.
_SUMMING = (
    "mm", "mv", "dot", "convolution", "sum", "mean", "var", "std", "norm", "softmax", "attention",
)  # fmt: skip
#: In epsilons. Narrow types are summed in float32, and rounded once.
_NARROW_SHAKE = 0.4
#: Any other sum is shaken by an epsilon times the root of its terms, as one added up in a row is.
_FEWEST_TERMS, _MOST_TERMS = 4, 2**14


class Shaking(TorchDispatchMode):
    """Each sum is off by as much as another order of its terms would make it.

    Seeds `n` and `-n` shake in opposite directions, so one of the two tips any value that lies on
    an edge, such as a ReLU's or a tie in `topk`. The random numbers drawn are added to `draws`.
    """

    supports_higher_order_operators = True

    def __init__(self, seed: int, draws: list[Any]) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(abs(seed))
        self._sign, self._draws = 1 if seed > 0 else -1, draws

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        if _draws(func):
            self._draws.append(map_leaves(torch.clone, results))
        elif not _writes(func) and any(word.endswith(_SUMMING) for word in _words(func)):
            made = [each for each in leaves(results) if _is_dense_float(each) and each.numel()]
            most = max((each.numel() for each in leaves(args) if _is_dense_float(each)), default=1)
            terms = most / min((each.numel() for each in made), default=1)
            for tensor in made:
                self._shake(tensor, terms, centred="norm" in _words(func))
        return results

    def _shake(self, tensor: torch.Tensor, terms: float, *, centred: bool) -> None:
        wide = tensor.double()
        noise = torch.randn(tensor.shape, generator=self._generator).to(wide) * wide
        if tensor.itemsize < 4:
            noise *= _NARROW_SHAKE
        else:
            # The error of a mean that was subtracted is shared by all elements, so later sums
            # do not average it away.
            shared = wide.nan_to_num(0, 0, 0).abs().mean() if centred else 0
            noise = (noise + shared) * math.sqrt(min(max(terms, _FEWEST_TERMS), _MOST_TERMS))
        noise *= self._sign * torch.finfo(tensor.dtype).eps
        # A whole number may be a count, which is exact in any order.
        tensor.copy_(torch.where(wide == wide.round(), wide, wide + noise))


class InFloat64(TorchDispatchMode):
    """Every float is a float64, whatever the model asks for. Random ops repeat `draws`."""

    supports_higher_order_operators = True

    def __init__(self, draws: list[Any]) -> None:
        super().__init__()
        self._draws = deque(draws)

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _draws(func):  # Which numbers are drawn depends on the dtype.
            drawn = map_leaves(_widened, self._draws.popleft())
            return args[0].copy_(drawn) if _writes(func) else drawn
        written = args[:1] if _writes(func) else ()
        if written or not getattr(func, "is_view", False):
            args, kwargs = map_leaves(_widened, (args[len(written) :], kwargs or {}))
            results = func(*written, *args, **kwargs)
            return results if written else map_leaves(_widened, results)
        return func(*args, **(kwargs or {}))


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.double() if _is_float(value) else value


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _is_dense_float(value: Any) -> bool:
    return _is_float(value) and value.layout == torch.strided


def _words(operator: Any) -> list[str]:
    return operator.__name__.partition(".")[0].split("_")


def _writes(operator: Any) -> bool:
    return hasattr(operator, "_schema") and operator._schema.is_mutable


def _draws(operator: Any) -> bool:
    """Fused attention and recurrent layers have the tag for their dropout's sake."""
    tagged = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    return tagged and not {"attention", "rnn"}.intersection(_words(operator))
