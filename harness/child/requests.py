"""What a child can be asked. Each public method is a request."""

from __future__ import annotations

import gc
import random
import sys
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence

from harness.child import poplar_memory, timing, wire
from harness.child.adapter import Adapter, Device, ModelError, Unsupported
from harness.child.description import PopartModel, TorchModel, compiler
from harness.child.watching import Replay, Stage
from harness.collector import collector_paused

_ADAPTERS = {
    ("poplar", PopartModel): "harness.child.popart_adapter:PopartAdapter",
    ("poplar", TorchModel): "harness.child.poptorch_adapter:PoptorchAdapter",
    ("torch", TorchModel): "harness.child.torch_adapter:TorchAdapter",
}


class Requests:
    def __init__(self) -> None:
        self.adapter: Adapter | None = None
        self._function = ""
        self._returned: Any = None
        self._seed = 0
        self._step = self._first_step = 0

    def origin(self, device: Mapping[str, Any]) -> Any:
        return _find(f"harness.child.{compiler()}_origin:describe")(Device(**device))

    def call(self, function: str, parameters: Mapping[str, Any] | None = None) -> Any:
        target = _find(function)
        _seed_libraries(self._seed)
        return target(**(parameters or {}))

    def build(
        self, function: str, parameters: Mapping[str, Any], device: Mapping[str, Any], seed: int
    ) -> None:
        """Call the case's function. It gives a description, IR text of its own, or a loader."""
        self._function, self._seed = function, seed
        if compiler() == "poplar":
            _find("harness.child.popart_capture:watch")("popart")
        describe = _find(function)
        with _watching_draws(), _seeding_new_generators(seed):
            seeded = _seed_libraries(seed)
            model = describe(**parameters)
        if _seed_libraries(seed) != seeded:  # It imported one itself, too late to be seeded.
            with _watching_draws(), _seeding_new_generators(seed):
                model = describe(**parameters)
        self._returned = model
        if isinstance(model, (PopartModel, TorchModel)):
            self.adapter = _adapter_for(model, function)(model, Device(**device))

    def structure(self) -> dict[str, Any]:
        start = perf_counter()
        with collector_paused():
            ir = (
                self._returned
                if isinstance(self._returned, str)
                else self._model.compile_structure()
            )
            gc.freeze()  # The child is about to end, so a collection would be time wasted.
        return {"ir": ir.encode(), "seconds": perf_counter() - start}

    def compile(self, cache: str | None = None) -> dict[str, Any]:
        start = perf_counter()
        cached = self._model.compile_executable(cache)
        return {"cached": cached, "seconds": perf_counter() - start}

    def recompiles(self) -> list[dict[str, Any]] | None:
        return self._model.recompiles()

    def weights(self) -> dict[str, Any]:
        return self._model.weights()

    def buffers(self) -> list[str]:
        """Those of the weights that no gradient changes, where the model says so."""
        model = self._model.model
        return list(dict(model.module.named_buffers())) if isinstance(model, TorchModel) else []

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self._model.load_weights(weights)

    def save_state(self) -> bytes:
        with TemporaryDirectory() as folder:
            path = Path(folder, "state")
            self._model.save_state(str(path))
            return wire.pack({"step": self._step, "state": path.read_bytes()})

    def load_state(self, state: bytes) -> None:
        saved = wire.unpack(state)
        with TemporaryDirectory() as folder:
            path = Path(folder, "state")
            path.write_bytes(saved["state"])
            self._model.load_state(str(path))
        self._step = saved["step"]

    def run(self, steps: int = 1, inputs: Sequence[Any] | None = None) -> list[Any]:
        outputs = []
        for index in range(steps):
            # Each step has its own seed, so a resumed run draws what an unbroken one would.
            _seed_libraries(hash((self._seed, self._step)))
            given = self._model.model.inputs_at(self._step) if inputs is None else inputs[index]
            # Copied now, because a compiler may write each step into the same buffers.
            outputs.append(wire.unpack(wire.pack(self._model.step(given)), wire.as_torch))
            self._step += 1
        return outputs

    def stages(self) -> Sequence[Stage]:
        """Begin to watch the model. With any stages, it can be replayed from the present step."""
        self._first_step = self._step
        return self._model.watcher().stages

    def places(self) -> list[dict[str, Any]]:
        return [vars(place) for place in self._model.watcher().places()]

    def watch(self, names: Sequence[str]) -> None:
        self._model.watcher().watch(names)

    def watched(self) -> dict[str, Any]:
        watcher = self._model.watcher()
        lines = watcher.lines() if isinstance(watcher, Replay) else []
        return {"values": watcher.watched(), "lines": lines}

    def rewind(self, stage: str, **how: Any) -> None:
        self._step = self._first_step
        self._replay.rewind(Stage(stage), **how)

    def follow(self, weights: Mapping[str, Any], gradients: Mapping[str, Any]) -> None:
        self._replay.follow(weights, gradients)

    def watch_lines(self, name: str, only: Sequence[str] | None) -> None:
        self._replay.watch_lines(name, only)

    def time(self, **arguments: Any) -> dict[str, Any]:
        return timing.time_steps(self._model, **arguments)

    def time_loader(self, **arguments: Any) -> dict[str, Any]:
        return timing.time_loader(self._returned, **arguments)

    def count_cycles(self) -> int | None:
        return self._model.count_cycles()

    def tile_memory(self) -> dict[str, Any]:
        return poplar_memory.tile_memory(self._model)

    def detach(self) -> None:
        if self.adapter:
            self.adapter.detach()

    @property
    def _replay(self) -> Replay:
        watcher = self._model.watcher()
        if not isinstance(watcher, Replay):
            raise Unsupported("this compiler cannot take a model's steps again")
        return watcher

    @property
    def _model(self) -> Adapter:
        if self.adapter:
            return self.adapter
        if isinstance(self._returned, str):
            raise Unsupported(f"{self._function} gives IR text, which cannot be run")
        raise ModelError(
            f"{self._function} returned {type(self._returned).__name__}. A model function "
            "returns a harness.TorchModel, a harness.PopartModel, or IR text."
        )


def _find(function: str) -> Callable[..., Any]:
    module, _, name = function.partition(":")
    found: Any = sys.modules.get(module) or _import(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _import(module: str) -> Any:
    """A framework's objects live on, and scanning them for garbage is a fifth of its import."""
    with collector_paused():
        imported = import_module(module)
        gc.freeze()
    return imported


def _adapter_for(model: Any, function: str) -> Callable[..., Adapter]:
    for (name, kind), adapter in _ADAPTERS.items():
        if name == compiler() and isinstance(model, kind):
            return _find(adapter)
    raise Unsupported(f"{function} gives a PopART model, which only a Poplar SDK compiles")


def _watching_draws() -> ContextManager[None]:
    if compiler() == "torch" and "torch" in sys.modules:
        return _find("harness.child.torch_values:DRAWS.watching")()
    return nullcontext()


@contextmanager
def _seeding_new_generators(seed: int) -> Iterator[None]:
    """Within it, `numpy.random.default_rng()` is seeded from `seed`, and not by the system."""
    source: Any = "numpy" in sys.modules and import_module("numpy.random.bit_generator")
    if not hasattr(source, "randbits"):
        yield
        return
    system, source.randbits = source.randbits, random.Random(seed).getrandbits
    try:
        yield
    finally:
        source.randbits = system


def _seed_libraries(seed: int) -> list[str]:
    """Seed those already imported, and name them. We import none: order matters to PopART."""
    seed %= 2**32
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    return [name for name in ("numpy", "torch") if name in sys.modules]
