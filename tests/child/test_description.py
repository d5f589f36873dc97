from pathlib import Path

import numpy as np
import pytest

from harness import PopartModel, TorchModel

ROWS = np.ones((2, 3))


def test_inputs_are_fixed_or_drawn_for_each_step():
    assert TorchModel(None, ("x",)).inputs_at(5) == ("x",)
    assert TorchModel(None, lambda step: [step]).inputs_at(5) == [5]
    assert PopartModel(b"", ["y"], lambda step: {"x": step}).inputs_at(5) == {"x": 5}


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: TorchModel(None, ROWS).inputs_at(0), "list or tuple .* not a ndarray"),
        (lambda: TorchModel(None, lambda _: {"x": ROWS}).inputs_at(0), "not a dict"),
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
