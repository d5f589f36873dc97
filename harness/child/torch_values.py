"""The contents of constants and of buffers that are not trained, as the IR text holds them."""

from __future__ import annotations

import random
import sys
from contextlib import contextmanager
from typing import Any, Hashable, Iterator
from weakref import WeakKeyDictionary

import torch

from harness.child import values
from harness.child.torch_private.dispatch import Watching
from harness.child.torch_private.nodes import leaves

#: Python's and numpy's global generators are at this position when they have just been seeded.
_SEEDED_POSITION = 624


class Draws:
    """Which tensors hold random numbers. Another seed changes those, and that is no regression."""

    def __init__(self) -> None:
        self._random: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self._drew_unwatched = True
        self._generator_states: set[Hashable] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Enter it before seeding torch, so that it can tell whether anything was drawn earlier."""
        untouched = torch.Generator().manual_seed(torch.initial_seed()).get_state()
        self._drew_unwatched = not torch.equal(torch.get_rng_state(), untouched)
        with Watching(self._note):
            yield

    def is_random(self, tensor: torch.Tensor) -> bool | None:
        """None where it was made out of our sight, while numbers were being drawn."""
        unseen = None if self._drew_unwatched else False
        return next((self._random.get(each, unseen) for each in _storages(tensor)), None)

    def _note(self, operator: Any, arguments: Any, results: Any) -> None:
        drawn = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
        name = getattr(operator, "__name__", "").partition(".")[0]
        if name == "lift_fresh":  # From a list or an array: random if a draw came just before.
            before, self._generator_states = self._generator_states, _states_after_draws()
            drawn = bool(self._generator_states - before)
        elif not (name.startswith("new_") or name.endswith("_like")):  # These read no elements.
            drawn = drawn or any(self._random.get(each) for each in _storages(arguments))
        for storage in _storages(results):
            self._random[storage] = drawn


#: Of the model that this process built.
DRAWS = Draws()


def value_of(tensor: torch.Tensor) -> dict[str, Any]:
    dense = tensor.detach().to_dense().cpu()
    dense = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
    narrow = dense.is_floating_point() and dense.itemsize < 4  # numpy lacks most of these.
    return values.value_of((dense.float() if narrow else dense).numpy())


def _storages(nested: Any) -> list[Any]:
    plain = (torch.Tensor, torch.nn.Parameter)
    tensors = [each for each in leaves(nested) if type(each) in plain]
    return [each.untyped_storage() for each in tensors if each.layout == torch.strided]


def _states_after_draws() -> set[Hashable]:
    """The states of Python's and numpy's global generators, unless they have only been seeded."""
    *key, position = random.getstate()[1]
    states: set[tuple[Hashable, int]] = {(tuple(key), position)}
    if numpy := sys.modules.get("numpy"):
        _, key, position, *_ = numpy.random.get_state()
        states.add((bytes(key), position))
    return {(key, position) for key, position in states if position != _SEEDED_POSITION}
