"""Functions that test_live_sdk.py runs inside an SDK's Python."""

import numpy as np

from harness import PopartModel, TorchModel
from harness.child.adapter import Device


def popart_product(dtype="float32", replicas=1):
    import popart

    builder = popart.Builder()
    kind = {"float32": "FLOAT", "float16": "FLOAT16"}[dtype]
    x = builder.addInputTensor(popart.TensorInfo(kind, [2, 3]), "x")
    weight = builder.addInitializedInputTensor(np.arange(-7, 8, dtype=dtype).reshape(3, 5), "w")
    options = popart.SessionOptions()
    options.enableReplicatedGraphs = replicas > 1
    options.replicatedGraphCount = replicas
    inputs = {x: np.ones((3, replicas, 2, 3), dtype)}
    outputs = [builder.aiOnnx.matmul([x, weight])]
    return PopartModel(builder, outputs, inputs, options=options, device_iterations=3)


def poptorch_linear(own_device=False):
    import poptorch
    import torch

    options = poptorch.Options().deviceIterations(3)
    if own_device:
        options.useIpuId(0).logCycleCount(True).enableExecutableCaching("cache")
        poptorch.DataLoader(options, torch.zeros(3, 1))  # This freezes them.
    return TorchModel(torch.nn.Linear(3, 5), [torch.ones(6, 3)], options=options)


def popart_custom_op(libraries):
    import popart

    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, 3]), "x")
    outputs = builder.customOp("Triple", 1, "example", [x], {})
    return PopartModel(builder, outputs, {x: np.ones((2, 3), "float32")}, libraries=libraries)


def poptorch_custom_op(libraries):
    import poptorch
    import torch

    class Triple(torch.nn.Module):
        def forward(self, x):
            return poptorch.custom_op([x], "Triple", "example", 1, example_outputs=[x])[0]

    return TorchModel(Triple(), [torch.ones(2, 3)], libraries=libraries)


def popart_session():
    """As a test of the user's own would make it."""
    import popart

    model = popart_product()
    flow = popart.DataFlow(1, {model.outputs[0]: popart.AnchorReturnType("All")})
    device = popart.DeviceManager().createOfflineIPUDevice({})
    popart.InferenceSession(model.builder.getModelProto(), flow, device)


def poptorch_wrong_shape():
    import torch

    class Picky(torch.nn.Module):
        def forward(self, x):
            raise ValueError(f"cannot take {list(x.shape)}")

    return TorchModel(Picky(), [torch.ones(2, 3)])


def kinds_of_the_sdks_own_errors():
    """Both libraries can throw each of their errors on request, for their own tests."""
    import popart  # noqa: F401  It puts its core on the path.
    import popart_core
    from poptorch import poptorch_core

    from harness.child.poplar_adapter import failure_kind

    def kind(throw, argument):
        try:
            throw(argument)
        except Exception as error:
            return failure_kind(error)
        return "nothing was raised"

    errors = poptorch_core.TestErrorType
    return {
        "popart": [
            kind(popart_core._throw_recoverable_runtime_error, "reset"),
            kind(popart_core._throw_unrecoverable_runtime_error, "broken"),
            kind(popart_core._throw_popart_error, "bad graph"),
        ],
        "poptorch": [
            kind(poptorch_core._throwTestError, error)
            for error in (
                errors.PoplarRecoverableFullReset,
                errors.PoplarUnrecoverable,
                errors.Popart,
            )
        ],
    }


def samples_per_step():
    from harness.child.popart_adapter import PopartAdapter
    from harness.child.poptorch_adapter import PoptorchAdapter

    device = Device("offline", "ipu2")
    adapters = [
        PopartAdapter(popart_product(replicas=2), device),
        PoptorchAdapter(poptorch_linear(), device),
    ]
    for adapter in adapters:
        adapter.compile_executable(None)
    return [adapter.samples_per_step() for adapter in adapters]


def ipus_of_the_device(ipus):
    from harness.child.popart_adapter import PopartAdapter

    model = popart_product()
    model.ipus = ipus
    return PopartAdapter(model, Device("offline", "ipu2"))._offline_device().numIpus


def poptorch_two_losses(loss):
    import poptorch
    import torch

    class TwoLosses(torch.nn.Linear):
        def forward(self, x, scale):
            y = super().forward(x) * scale
            return {"rectified": y.relu().sum(), "plain": y.sum()}

    module = TwoLosses(3, 5)
    inputs = {"scale": torch.ones(2, 5), "x": torch.ones(2, 3)}
    optimizer = poptorch.optim.SGD(module.parameters(), 0.1, 0.9, use_combined_accum=False)
    return TorchModel(module, inputs, optimizer=optimizer, loss=loss)


def resumed_names(prefix):
    """The names under which PopTorch gets a state that was saved with this prefix."""
    from tempfile import NamedTemporaryFile

    from harness.child.poptorch_adapter import PoptorchAdapter

    adapter = PoptorchAdapter(poptorch_two_losses("plain"), Device("offline", "ipu2"))
    weights = adapter.weights()
    moments = {f"Accl1___{prefix}{name}": weight for name, weight in weights.items()}
    optimizer = {**adapter.model.optimizer.state_dict(), "ipu_state": moments, "ipu_param": {}}
    with NamedTemporaryFile() as file:
        state = {"weights": weights, "optimizer": optimizer, "scheduler": None, "random": {}}
        adapter.write_state(file.name, state)
        adapter.load_state(file.name)
    adapter.compile_executable(None)
    return sorted(adapter.model.optimizer.state_dict()["ipu_state"])


def popart_repeated():
    """Three equal layers that outlining shares, each with its own factor, and then a loop."""
    import popart

    builder = popart.Builder(opsets={"ai.onnx": 11, "ai.graphcore": 1})
    onnx, info = builder.aiOnnx, popart.TensorInfo("FLOAT", [4, 4, 4])
    y = x = builder.addInputTensor(info)
    for factor in (2, 3, 4):
        y = onnx.mul([onnx.transpose([y], [1, 0, 2]), onnx.constant(np.float32([factor]))])
        y = onnx.matmul([y, y])
    body = builder.createSubgraphBuilder()
    body.setGraphName("body")
    body.addInputTensor(popart.TensorInfo("INT64", []))
    going, carried = body.addInputTensor(popart.TensorInfo("BOOL", [])), body.addInputTensor(info)
    body.addOutputTensor(going)
    body.addOutputTensor(body.aiOnnx.mul([carried, body.aiOnnx.constant(np.float32([5]))]))
    trips, go = onnx.constant(np.array(2, np.int64)), onnx.constant(np.array(True))
    (y,) = onnx.loop([trips, go, y], 1, body)
    return PopartModel(builder, [y], {x: np.ones((4, 4, 4), np.float32)})


def unwatched_capture():
    """Of a session that was built before the harness knew of it."""
    import popart

    from harness.child.popart_capture import document

    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT16", [2]))
    y = builder.aiOnnx.mul([x, builder.aiOnnx.constant(np.float16([-1000]))])
    flow = popart.DataFlow(3, {y: popart.AnchorReturnType("All")})
    device = popart.DeviceManager().createOfflineIPUDevice({})
    session = popart.InferenceSession(builder.getModelProto(), flow, device)
    return document(session, session._serializeIr(popart.IrSerializationFormat.JSON))


def has_pva():
    from importlib.util import find_spec

    return find_spec("pva") is not None


def poptorch_side_output():
    """`side` leads to no loss, and the blocks are begun within `forward`."""
    import poptorch
    import torch

    class Branching(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.main, self.side = torch.nn.Linear(3, 5), torch.nn.Linear(5, 2)

        def forward(self, x):
            with poptorch.Block("only", ipu_id=0):
                x = self.main(x)
                return self.side(x), poptorch.identity_loss(x, "sum")

    module = Branching()
    optimizer = poptorch.optim.SGD(module.parameters(), lr=0.1, loss_scaling=4.0)
    return TorchModel(module, [torch.ones(6, 3)], optimizer)


def anchored(function, parameters):
    """Compile with every place watched. No value is read: zeros stand in, to show the slots."""
    from harness.child.requests import Requests

    requests = Requests()
    requests.build(function, parameters, {"kind": "offline", "architecture": "ipu2"}, 0)
    places = requests.places()
    requests.watch([place["name"] for place in places])
    ir, adapter = requests.structure()["ir"], requests.adapter
    anchors = adapter._anchors
    if adapter.framework == "PopART":  # It makes the arrays itself, even with no device.
        session = adapter._new_session(adapter._offline_device(), cache=None)
        adapter._arrays = session.initAnchorArrays()
    else:
        shapes, joined = anchors._graph.shapes, anchors._batches.joined
        adapter.anchored = lambda name: np.zeros(joined(shapes[name.replace("Gradient___", "")]))
    read = requests.watched()["values"]
    gradients = {name: each.shape for name, each in read[""].pop("gradients").items()}
    parts = {place: sorted(each) for place, each in read.items() if each}
    weights = {name: tuple(each.shape) for name, each in requests.weights().items()}
    return places, anchors.tensors, ir, parts, gradients, weights
