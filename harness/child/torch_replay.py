"""Taking a model's steps again and again from its start, each time in another way."""

from __future__ import annotations

import copy
import random
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import torch
from torch.fx import GraphModule

from harness.child import torch_lines, torch_probes, torch_step
from harness.child.description import TorchModel
from harness.child.torch_objects import SavedState, placed, plain, tensors_in
from harness.child.torch_private import dynamo, modes, stages
from harness.child.torch_probes import LOG
from harness.child.torch_survey import Survey
from harness.child.watching import MODEL, Replay, Stage, Watched, WatchedPart, WatchPoint
from harness.collector import collector_paused


class TorchReplay(Replay):
    stages = tuple(Stage)

    def __init__(self, model: TorchModel, device: str) -> None:
        self._model, self._device = model, device
        self._trainers = [x for x in (model.optimizer, model.scheduler) if x is not None]
        savable = (each for each in self._trainers if hasattr(each, "state_dict"))
        self._saved = [(each, copy.deepcopy(each.state_dict())) for each in savable]
        self._attributes = [vars(module) for module in model.module.modules()]
        self._snapshots = [SavedState(self._attributes)]
        held = (value for attributes in self._attributes for value in attributes.values())
        self._generators = [(x, x.get_state()) for x in held if isinstance(x, torch.Generator)]
        self._own_inputs = replace(model).inputs_at
        self._inputs: dict[int, tuple[Any, ...]] = {}
        model.inputs = self._inputs_at
        #: By step, the random numbers of the last shaken run, for the float64 run to repeat.
        self._draws: dict[int, list[Any]] = defaultdict(list)
        self._is_random = False
        self._survey = Survey(model.module)
        self._run = ExitStack()
        self.rewind(Stage.INDUCTOR)

    def rewind(
        self, stage: Stage, *, shake: int = 0, float64: bool = False, survey: bool = False
    ) -> None:
        self._run.close()
        for snapshot in reversed(self._snapshots):
            snapshot.restore()
        for generator, state in self._generators:
            generator.set_state(state)
        for trainer, state in self._saved:
            trainer.load_state_dict(copy.deepcopy(state))
        self._stage, self._shake, self._float64, self._surveying = stage, shake, float64, survey
        self._step = 0
        self._lines: WatchPoint | None = None
        self._adopted: Mapping[str, Any] | None = None
        dynamo.forget_compiled()
        eager = stage == Stage.MODEL
        self._function = self._model.module if eager else torch_step.compiled(self._model)
        if float64:
            self._widen([self._attributes, [each.state_dict() for each, _ in self._saved]])

    def places(self) -> list[WatchPoint]:
        """Those of the last step that was surveyed."""
        return self._survey.places

    def watch(self, names: Sequence[str]) -> None:
        paths = {place.module: None for place in self._survey.places if place.name in names}
        self._run.enter_context(torch_probes.probing(self._survey, paths))

    def watch_lines(self, name: str, only: Sequence[str] | None) -> None:
        self._lines = next(place for place in self.places() if place.name == name)
        self._only_lines = only

    def follow(self, weights: Mapping[str, Any], gradients: Mapping[str, Any]) -> None:
        own = self._model.module.state_dict()
        for name, weight in placed(dict(weights), self._device).items():
            if name in own and own[name].shape == weight.shape:
                own[name].copy_(weight)
        self._adopted = placed(dict(gradients), self._device)

    def step(self, inputs: Any) -> Any:
        model = self._model
        step = torch_step.ModelStep(model, self._function, self._device)
        inputs = placed(inputs, self._device)
        if self._float64:
            self._widen(inputs)
        given = tensors_in(inputs)
        learning = {name: x for name, x in given.items() if x.is_leaf and x.requires_grad}
        for each in (*model.module.parameters(), *learning.values()):
            each.grad = None
        before = {name: each.detach().clone() for name, each in given.items()}
        random_state = self._random_state()
        LOG.clear()
        with self._compiler(), self._rounding():
            with self._observing():
                outputs = step.forward(inputs)
            LOG.forward = False
            step.backward(outputs)
        self._is_random |= random_state != self._random_state()
        self._of_model = {
            WatchedPart.INPUTS: before,
            WatchedPart.INPUT_GRADIENTS: _gradients(learning),
            WatchedPart.CHANGED_INPUTS: {k: x for k, x in given.items() if not _same(x, before[k])},
            WatchedPart.GRADIENTS: _gradients(dict(model.module.named_parameters())),
        }
        self._adopt_gradients()
        with self._compiler():  # An optimiser may compile its own step.
            for trainer in self._trainers:
                trainer.step()
        self._step += 1
        return plain(outputs)

    def watched(self) -> Watched:
        return {**torch_probes.by_place(self._survey, LOG.readings()), MODEL: self._of_model}

    def lines(self) -> list[dict[str, Any]]:
        return torch_lines.lines_in(self._lines, LOG.readings()) if self._lines else []

    def _inputs_at(self, step: int) -> Any:
        """Made once, because a function that makes them may have a state of its own."""
        if step not in self._inputs:
            inputs = placed(self._own_inputs(step), self._device)
            self._snapshots.append(SavedState(inputs))
            self._inputs[step] = inputs, torch.get_rng_state(), random.getstate()
        inputs, torchs, pythons = self._inputs[step]
        torch.set_rng_state(torchs)  # As making them left it.
        random.setstate(pythons)
        return inputs

    @contextmanager
    def _compiler(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._stage == Stage.MODEL:
                stack.enter_context(dynamo.switched_off())
            else:
                stack.enter_context(collector_paused())
                stack.enter_context(dynamo.without_silent_fallback())
                stack.enter_context(stages.compiling_up_to(self._stage, self._edit, LOG.next_turn))
                if self._is_random:
                    stack.enter_context(stages.drawing_as_eager_does())
            yield

    def _edit(self, traced: GraphModule) -> None:
        if self._lines:
            kind = type(self._survey.modules[self._lines.module])
            torch_lines.probe_lines(traced, kind, self._only_lines)
        torch_probes.number_probes(traced)

    def _rounding(self) -> ContextManager[Any]:
        draws = self._draws[self._step]
        if self._shake:
            draws.clear()
            return modes.Shaking(self._shake, draws)
        return modes.InFloat64(draws) if self._float64 else nullcontext()

    def _observing(self) -> ContextManager[Any]:
        if self._surveying:
            self._survey = Survey(self._model.module)
            return self._survey.taking()
        if self._lines and self._stage == Stage.MODEL:
            return torch_lines.EagerLines(self._survey.modules[self._lines.module])
        return nullcontext()

    def _adopt_gradients(self) -> None:
        """Put those that `follow` gave in place of the step's own."""
        if self._adopted is None:
            return
        for name, weight in self._model.module.named_parameters():
            gradient = self._adopted.get(name)
            if weight.grad is None or weight.grad.is_sparse:
                continue
            if gradient is not None and gradient.shape == weight.shape:
                weight.grad = gradient.to(weight.dtype)
            elif not weight.grad.any():  # A compiled graph gives zeros where eager gives none.
                weight.grad = None

    def _widen(self, holder: Any) -> None:
        """Until the next rewind. The tensors stay the same objects, as the optimiser needs."""
        for tensor in tensors_in(holder).values():
            if tensor.is_floating_point() and tensor.dtype != torch.float64:
                self._run.callback(_set_data, tensor, tensor.data)
                _set_data(tensor, tensor.data.double())

    def _random_state(self) -> bytes:
        source = torch.cuda if self._device == "cuda" else torch
        return source.get_rng_state().numpy().tobytes()


def _gradients(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copied, as an optimiser may clip them where they are."""
    return {name: x.grad.detach().clone() for name, x in tensors.items() if x.grad is not None}


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.layout != torch.strided:
        return True
    return one.shape == other.shape and torch.allclose(one, other, 0, 0, equal_nan=True)


def _set_data(tensor: torch.Tensor, data: torch.Tensor) -> None:
    if tensor.is_leaf:
        tensor.grad = None
    tensor.data = data
