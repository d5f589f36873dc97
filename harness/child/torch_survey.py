"""Which modules an eager forward pass calls, and which of their tensors can be probed."""

from __future__ import annotations

import dataclasses
from collections import Counter, OrderedDict, defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Iterator

import torch

from harness.child import torch_sources
from harness.child.torch_private import dynamo
from harness.child.torch_private.nodes import times_written
from harness.child.torch_private.stages import only_inlined, storage_of
from harness.child.watching import WatchPoint, place_name

#: What a probe does at a slot: look inside, pass on a copy, or write the copy back.
ENTER, COPY, WRITE_BACK = "enter", "copy", "write back"


@only_inlined
def members(value: Any) -> dict[Any, Any]:
    """A container's items by key, if `rebuilt` can make it again from them. Otherwise empty."""
    if type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return dict(enumerate(value))
    if type(value) in (dict, OrderedDict):
        return dict(value)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


@only_inlined
def rebuilt(value: Any, items: dict[Any, Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(items.values())
    if type(value) in (dict, OrderedDict):
        return type(value)(items)
    return type(value)(*items.values()) if isinstance(value, tuple) else type(value)(**items)


@dataclass
class _Seen:
    """A tensor or a container, as it was when a module took it or gave it."""

    label: str
    call: int
    value: Any
    state: Any
    action: str = COPY
    #: It shares its memory with something that the module's caller or the model also holds.
    aliased: bool = False

    @property
    def changed(self) -> bool:
        return _state(self.value) != self.state


class Survey:
    """A label names a slot, as "layers.0|inputs/0/1": the second item of the first argument."""

    def __init__(self, root: torch.nn.Module) -> None:
        self.modules: dict[str, torch.nn.Module] = {}
        for name, module in root.named_modules():
            self.modules[dynamo.without_wrappers(name)] = module  # Not its wrapper, if it has one.
        self.places: list[WatchPoint] = []
        #: For each module, what a probe does at each label.
        self.plans: dict[str, dict[str, str]] = defaultdict(dict)
        #: For each label, the calls that have a tensor there.
        self.calls: dict[str, list[int]] = defaultdict(list)
        self._root = root
        self._held = {storage_of(x) for x in (*root.parameters(), *root.buffers()) if _plain(x)}
        self._counts: Counter[str] = Counter()
        self._open: list[tuple[WatchPoint, list[_Seen]]] = []
        self._seen: list[_Seen] = []

    @contextmanager
    def taking(self) -> Iterator[None]:
        """Enter it around one eager forward pass."""
        self._begin("", self.modules[""], (), {})
        with ExitStack() as hooks:
            for path, module in self.modules.items():
                if path and not isinstance(module, torch.jit.ScriptModule):
                    begin, end = partial(self._begin, path), partial(self._end, path)
                    hooks.enter_context(
                        module.register_forward_pre_hook(begin, prepend=True, with_kwargs=True)
                    )
                    hooks.enter_context(module.register_forward_hook(end, always_call=True))
            yield
        self._end("", None, (), None)
        self._plan()
        self._assign_weights()

    def _begin(self, path: str, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        call = self._counts[path]
        self._counts[path] += 1
        source = torch_sources.definition(module)
        if path and not source:
            source = torch_sources.running_line()
        place = WatchPoint(
            name=place_name(path, call),
            parent=self._open[-1][0].name if self._open else None,
            module=path,
            call=call,
            kind=type(module).__name__,
            source=torch_sources.spelt(source),
        )
        given = {**dict(enumerate(args)), **kwargs}
        self._open.append((place, list(_slots(given, f"{path}|inputs", call))))

    def _end(self, path: str, _: Any, __: Any, result: Any) -> None:
        place, inputs = self._open.pop()
        result = (result,) if isinstance(result, torch.Tensor) else result
        outputs = list(_slots(result, f"{path}|outputs", place.call))
        taken, given = (
            {storage_of(x.value) for x in xs if _plain(x.value)} for xs in (inputs, outputs)
        )
        for each in inputs:
            if _plain(each.value):
                each.aliased = storage_of(each.value) in given
                each.action = WRITE_BACK if each.changed else COPY
            elif each.changed:  # The caller must see what the module put into it.
                each.action = ""
        for each in outputs:
            each.aliased = _plain(each.value) and storage_of(each.value) in taken | self._held
        place.shapes = [list(each.value.shape) for each in outputs if _plain(each.value)]
        self._seen += [*inputs, *outputs]
        self.places.append(place)

    def _plan(self) -> None:
        """A copy must not stand in for a tensor whose later change others would have seen."""
        unsafe = {
            each.label
            for each in self._seen
            if not each.action or (each.action == COPY and each.aliased and each.changed)
        }
        for each in self._seen:
            plan = self.plans[each.label.partition("|")[0]]
            if each.label not in unsafe and plan.get(each.label) != WRITE_BACK:
                plan[each.label] = each.action
                if _plain(each.value):
                    self.calls[each.label].append(each.call)
        self._seen.clear()

    def _assign_weights(self) -> None:
        """Give each weight to its module or, if that is never called, to the nearest that is."""
        owned: dict[str, list[str]] = defaultdict(list)
        first_names: dict[int, str] = {}
        for name, weight in self._root.state_dict(keep_vars=True).items():
            owner = dynamo.without_wrappers(name)
            while owner not in self._counts:
                owner = owner.rpartition(".")[0]
            # A tied weight's gradient goes by its first name.
            owned[owner] += {name: None, first_names.setdefault(id(weight), name): None}
        for place in self.places:
            place.weights = owned[place.module]


def _slots(value: Any, label: str, call: int) -> Iterator[_Seen]:
    if _plain(value):
        yield _Seen(label, call, value, _state(value))
    elif inner := members(value):
        if dataclasses.is_dataclass(value) and not all(x.init for x in dataclasses.fields(value)):
            return
        within = [
            x for key, member in inner.items() for x in _slots(member, f"{label}/{key}", call)
        ]
        if within:  # One with no tensor in it, such as a model's configuration, is left as it is.
            yield from (_Seen(label, call, value, _state(value), ENTER), *within)


def _state(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return times_written(value)
    return [(key, id(member)) for key, member in members(value).items()]


def _plain(value: Any) -> bool:
    kinds = (torch.Tensor, torch.nn.Parameter)
    return type(value) in kinds and value.layout == torch.strided and not value.is_nested
