"""A capture of PopART's IR, with the settings and values that the IR leaves out.

They come from the options, the module, the optimiser and the ONNX model, which PopTorch is made to
export to a temporary file. What was folded into a weight becomes an attribute of the op that reads
it, as in `input 1 = Mul(weight, 0.5)`.

The SDK forgets some of what it is told, or has no call that gives it back: an optimiser's clip
norms and beta2, and a session's model and options. `watch` notes these as they are passed.
"""

from __future__ import annotations

import functools
import inspect
import json
import os
import re
import sys
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Callable, Iterator
from weakref import WeakKeyDictionary

from harness.child.onnx_model import read_nodes
from harness.child.popart_settings import clip_norms, popart_settings, poptorch_settings, stored
from harness.child.popart_values import join, untrained_initializers

FORMAT = 1
#: Training changes these buffers, so they count as weights.
_STATISTICS = re.compile(r"(^|\.)(running_mean|running_var|num_batches_tracked)$")

_CONSTANT = re.compile(r'"name":"((?:[^"]*/)?Constant:\d[\d/]*)","shape"')

#: By optimiser, the values that it was given.
_given: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
#: By PopART session, its ONNX model and its settings. By PopTorch model, its ONNX nodes.
_sources: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def document(compiled: Any, ir: str) -> str:
    """The capture of a PopTorch model or a PopART session, whose IR this is."""
    parts = _of_poptorch if hasattr(compiled, "_debugGetPopartIR") else _of_popart
    capture = {"ir_harness_popart": FORMAT, **parts(compiled, ir), "ir": ir}
    return json.dumps(capture, separators=(",", ":"), allow_nan=False)


def _of_popart(session: Any, ir: str) -> dict[str, Any]:
    if session not in _sources:
        return _of_unwatched(session, ir)
    model, settings = _sources[session]
    model = model if isinstance(model, bytes) else Path(model).read_bytes()
    return {**settings, **join(ir, read_nodes(model), untrained_initializers(model, ir))}


def _of_unwatched(session: Any, ir: str) -> dict[str, Any]:
    """Only an inference session shows its options and constants once it is built."""
    iterations = session.dataFlow.batchesPerStep()
    if isinstance(session, sys.modules["popart"].TrainingSession):
        now = {
            "accumulationFactor": session.accumulationFactor,
            "device_iterations": iterations,
            "replicatedGraphCount": session.replicationFactor,
        }
        return {**stored(now, dict.fromkeys(now, 1)), "some_settings": True}
    built, constants = session.getIr(), {}
    # By now weights are constants too, and only names tell them apart.
    for name in set(_CONSTANT.findall(ir)):
        with suppress(Exception):  # A name from a called graph, or a dtype that has no getter.
            tensor = built.getTensor(name)
            dtype = tensor.info.data_type().title().replace("Uint", "UInt")
            dtype += "32" * (dtype == "Float")
            # Half floats come as their bits.
            constants[name] = getattr(tensor, f"dataAs{dtype}")().view(dtype.lower())
    settings = popart_settings(built.getSessionOptions(), iterations)
    return {**settings, "some_settings": True, **join(ir, (), constants)}


def _of_poptorch(executor: Any, ir: str) -> dict[str, Any]:
    buffers = {
        # SDK 2.6 puts `model.` before the names of a training model's tensors.
        prefix + name: (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
        for name, buffer in executor._user_model.named_buffers()
        for tensor in [buffer.detach()]
        for prefix in ("", "model.")
        if not _STATISTICS.search(name)
    }
    return {**poptorch_settings(executor), **join(ir, _sources.get(executor, ()), buffers)}


@functools.lru_cache(maxsize=None)
def watch(package: str) -> None:
    """From now on, note what "popart" or "poptorch" is told. It is not imported: order matters."""
    action = {"popart": _watch_popart, "poptorch": _watch_poptorch}[package]
    if sys.modules.get(package):
        action(sys.modules[package])
    else:
        sys.meta_path.insert(0, _AfterImport(package, action))


class _AfterImport:
    def __init__(self, package: str, action: Callable[[Any], None]) -> None:
        self._package, self._action = package, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._package else None
        if spec and spec.loader:
            _after(spec.loader, "exec_module", self._action)
        return spec


def _after(owner: Any, method: str, action: Callable[..., Any]) -> None:
    """Call `action` with the same arguments, each time that the method returns."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def noting(*arguments: Any, **named: Any) -> Any:
        result = original(*arguments, **named)
        action(*arguments, **named)
        return result

    setattr(owner, method, noting)


def _watch_popart(popart: Any) -> None:
    if not hasattr(popart, "versionString"):  # PyPI's `popart` is unrelated.
        return
    for name in ("SGD", "ConstSGD", "Adam", "Adaptive"):
        _after(getattr(popart, name), "__init__", _note_optimizer)
    for name in ("SGD", "Adam", "Adaptive"):
        _after(getattr(popart, name), "insertSpecific", _note_specific)
    for name in ("InferenceSession", "TrainingSession"):
        _after(getattr(popart, name), "__init__", _note_session)


def _note_optimizer(optimizer: Any, *arguments: Any, **named: Any) -> None:
    arguments = (*arguments, *named.values())
    values = next((argument for argument in arguments if isinstance(argument, dict)), {})
    _given[optimizer] = {**values, **dict(clip_norms(arguments))}


def _note_specific(optimizer: Any, weight: str, values: dict[str, Any]) -> None:
    _given.get(optimizer, {}).update({f"{key}[{weight}]": pair for key, pair in values.items()})


def _note_session(session: Any, *arguments: Any, **named: Any) -> None:
    popart = sys.modules["popart"]
    kind = popart.TrainingSession
    kind = kind if isinstance(session, kind) else popart.InferenceSession
    bound = inspect.signature(kind.__init__).bind(session, *arguments, **named)
    bound.apply_defaults()
    given = bound.arguments
    optimizer = given.get("optimizer")
    settings = popart_settings(
        given["userOptions"],
        given["dataFlow"].batchesPerStep(),
        given["patterns"] or popart.Patterns(),
        optimizer,
        optimizer and _given.get(optimizer),
    )
    if optimizer and optimizer not in _given:
        settings["some_settings"] = True
    _sources[session] = given["fnModel"], settings


def _watch_poptorch(poptorch: Any) -> None:
    original = poptorch.PoplarExecutor._compile

    @functools.wraps(original)
    def exporting(executor: Any, *arguments: Any, **named: Any) -> Any:
        with exported() as path:
            result = original(executor, *arguments, **named)
            if path.is_file():
                _sources[executor] = read_nodes(path.read_bytes())
        return result

    poptorch.PoplarExecutor._compile = exporting


@contextmanager
def exported() -> Iterator[Path]:
    """Where PopTorch will write its ONNX model, unless the user has asked for it elsewhere."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        ours = {"POPTORCH_EXPORT_PROTO_FILE": str(path), "POPTORCH_EXPORT_PROTO_AS_BINARY": "1"}
        ours = {} if ours.keys() & os.environ.keys() else ours
        os.environ.update(ours)
        try:
            yield path
        finally:
            for name in ours:
                del os.environ[name]
