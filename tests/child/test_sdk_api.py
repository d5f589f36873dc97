"""Every SDK name and keyword in our source exists in each SDK's listing of its API.

Our own names are snake_case, so any camelCase attribute in a file that imports an SDK is the SDK's.
"""

import ast
import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("popart", "poptorch")
SESSIONS = ["popart.InferenceSession", "popart.TrainingSession"]
#: What a variable or attribute of this name holds, by the package that its file uses.
HOLDS = {
    "popart": {
        "session": SESSIONS,
        "device_info": ["popart.DeviceInfo"],
        "options": ["popart.SessionOptions"],
        "patterns": ["popart.Patterns"],
        "onnx": ["popart.AiOnnxOpset10"],
        "aiOnnx": ["popart.AiOnnxOpset10"],
        "graphcore": ["popart.AiGraphcoreOpset1"],
        "executionPhaseSettings": ["popart.ExecutionPhaseSettings"],
        "weightTensorLocationSettings": ["popart.TensorLocationSettings"],
    },
    "poptorch": {
        "executor": ["poptorch.PoplarExecutor"],
        "options": ["poptorch.Options"],
        "Training": ["poptorch.Options.Training"],
        "Precision": ["poptorch.Options.Precision"],
        "Popart": ["poptorch.Options._Popart"],
    },
}
#: The listings cannot show these: a Builder forwards them to C++, and bindings have no
#: signatures. Each is in PopART's bindings from 2.6 to 3.4.
UNLISTED = {
    *("addInitializedInputTensor", "addInputTensor", "addInputTensorFromParentGraph"),
    *("addOutputTensor", "aiGraphcore", "aiOnnx", "executionPhase", "getModelProto", "nameScope"),
    *("pipelineStage", "setGraphName", "setSerializeMatMul", "virtualGraph"),
    *("Adam(mode)", "l1loss(reduction)"),
    "createOrSet(random_seed)",  # The key that `randomSeed` sets.
    "enumerateDevices(numIpus)",
    *("getSessionOptions", "getTensor", "_compile", "_utils", "_training", "_optimizer"),
    *("_dict_optimizer", "_user_model"),
    *("getNumIpusPerReplica", "getNumLocalReplicas", "getNumTotalReplicas"),  # Of popdist.
    # PopTorch's options are attributes by way of a dict. `test_live_anchors` reads them all.
    *("replication_factor", "device_iterations", "options", "get", "_impl", "unwrapIfWrapped"),
    "getDevices",  # Of gcipuinfo.
}


class Checker:
    def __init__(self, api, source):
        self.api, self.tree = api, ast.parse(source)
        used = [p for p in PACKAGES if re.search(rf"import {p}\b|\b{p}_net\b|\b{p}\.\w", source)]
        self.holds = {name: kinds for p in used for name, kinds in HOLDS[p].items()}
        self.checked = 0
        self.problems = []
        for node in ast.walk(self.tree) if used else ():
            if isinstance(node, ast.Attribute):
                self.check_name(node)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                self.check_keywords(node)

    def kinds_of(self, node):
        """The listed modules or classes that this expression can be, where we can tell."""
        if isinstance(node, ast.Call):
            return self.kinds_of(node.func)
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        if isinstance(node, ast.Name) and name in PACKAGES:
            return [name]
        if isinstance(node, ast.Attribute):
            inner = [f"{kind}.{name}" for kind in self.kinds_of(node.value)]
            if inner and all(kind in self.api for kind in inner):
                return inner
        return self.holds.get(name.lstrip("_"), [])

    def owners_of(self, node):
        kinds = self.kinds_of(node.value)
        if kinds or not re.fullmatch(r"_?[a-z][a-z0-9]*[A-Z]\w*", node.attr):
            return kinds
        return [kind for kind in self.api if node.attr in self.api[kind]][:1] or ["the SDK"]

    def check_name(self, node):
        if node.attr in UNLISTED or node.attr in ("__file__", "__version__"):
            return
        for owner in self.owners_of(node):
            self.checked += 1
            listed = node.attr in self.api.get(owner, ()) or f"{owner}.{node.attr}" in self.api
            if not listed:
                self.problems.append(f"{owner} has no {node.attr}")

    def check_keywords(self, call):
        name = call.func.attr
        for owner in self.owners_of(call.func):
            members = self.api.get(owner, {})
            signature = members.get(name) or self.api.get(f"{owner}.{name}", {}).get("__init__")
            for keyword in filter(None, (each.arg for each in call.keywords)):
                self.checked += 1
                accepted = re.search(rf"[(\s]{keyword}[:=,)]", signature or "")
                if not accepted and f"{name}({keyword})" not in UNLISTED:
                    self.problems.append(f"{owner}.{name} takes no {keyword}")


@pytest.fixture(params=["2.6", "3.1", "3.4"])
def api(request, shared):
    return json.loads((shared / "api" / f"{request.param}.json").read_text())


def test_our_source_uses_only_what_the_sdk_has(api):
    paths = sorted([*ROOT.glob("harness/child/*.py"), *ROOT.glob("cases/**/*.py")])
    found = {str(p.relative_to(ROOT)): Checker(api, p.read_text("utf-8")) for p in paths}
    assert {path: each.problems for path, each in found.items() if each.problems} == {}
    for adapter in ("popart", "poptorch"):
        assert found[f"harness/child/{adapter}_adapter.py"].checked > 20


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("popart.L1Loss(x)", "popart has no L1Loss"),
        ("popart.IrSerializationFormat.XML", "popart.IrSerializationFormat has no XML"),
        ("popart.DeviceManager().acquire()", "popart.DeviceManager has no acquire"),
        ("import popart; self._session.getGraphReport()", "has no getGraphReport"),
        ("import popart; session.prepareDevice(load=True)", "prepareDevice takes no load"),
        ("popart.TrainingSession(losses=[])", "popart.TrainingSession takes no losses"),
        ("import poptorch; options.anchorMode(1)", "poptorch.Options has no anchorMode"),
        ("import poptorch; options.Training.accumulate(1)", "Training has no accumulate"),
        ("import poptorch; anything.fitToDevice()", "the SDK has no fitToDevice"),
        ("poptorch.trainingModel(m, opts=o)", "poptorch.trainingModel takes no opts"),
    ],
)
def test_a_wrong_name_is_noticed(api, source, problem):
    assert any(problem in found for found in Checker(api, source).problems)
