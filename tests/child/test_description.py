from collections import namedtuple
from dataclasses import make_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness import HarnessError, PopartModel, TorchModel

ROWS = np.ones((2, 3))
OPTIMIZER = SimpleNamespace(step=None)


def test_inputs_are_fixed_or_drawn_for_each_step():
    assert TorchModel(None, ("x",)).inputs_at(5) == ("x",)
    assert TorchModel(None, lambda step: [step]).inputs_at(5) == [5]
    assert PopartModel(b"", ["y"], lambda step: {"x": step}).inputs_at(5) == {"x": 5}


@pytest.mark.parametrize(
    "outputs",
    [
        {"loss": 1, "aux": 2},
        make_dataclass("Outputs", ["loss", "aux"])(1, 2),
        namedtuple("Outputs", ["loss", "aux"])(1, 2),
    ],
)
def test_the_loss_is_found_by_name_or_by_index(outputs):
    def found(loss):
        return TorchModel(None, [], OPTIMIZER, loss=loss).loss_in(outputs)

    assert [found(loss) for loss in (None, "aux", 0, -1)] == [1, 2, 1, 2]
    for absent in ("total", 2):
        with pytest.raises(HarnessError, match=r"names no output.*\['loss', 'aux'\]"):
            found(absent)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: TorchModel(None, ROWS).inputs_at(0), "list, tuple or dict .* not a ndarray"),
        (lambda: TorchModel(None, [], "sgd"), "optimizer is an object with a step.*not 'sgd'"),
        (lambda: TorchModel(None, [], loss="loss"), "a loss needs its optimizer"),
        (lambda: TorchModel(None, [], OPTIMIZER, loss=len), "loss is a name or an index"),
        (lambda: TorchModel(None, [], compile=True), "compile is a dict"),
        (lambda: TorchModel(None, [], autocast="torch.bfloat16"), "autocast is torch.bfloat16"),
        (lambda: PopartModel(b"", ["y"], {}, ipus="2"), "ipus is 1 or more, not '2'"),
        (lambda: PopartModel(b"", ["y"], {}, micro_batch=0), "micro_batch is 1 or more, not 0"),
        (lambda: TorchModel(None, [], libraries=Path("op.so")), r"write \['op.so'\]"),
        (lambda: TorchModel(None, [], scheduler=object()), "needs its optimizer"),
        (lambda: PopartModel(b"", ["y"], [ROWS]).inputs_at(0), "dict by tensor id, not a list"),
        (lambda: PopartModel(b"", "y", {}), r"write \['y'\]"),
        (lambda: PopartModel(b"", ["y"], {}, libraries="op.so"), r"write \['op.so'\]"),
        (lambda: PopartModel(b"", ["y"], {}, loss="y"), "both a loss and an optimizer"),
    ],
)
def test_a_mistaken_description_says_what_to_write(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()
