"""What the Poplar adapters decide without an SDK."""

import pytest

from harness.child.adapter import ModelError
from harness.child.poplar_adapter import kind_from_message, renamed_state

#: As the builds of SDK 2.6 and 3.1 name them.
OLD, NEW = "model.body.bias", "body.bias"


def state(weight):
    moments = {f"{kind}___{weight}": kind for kind in ("Accl1", "Accl2", "Step")}
    rates = {f"learningRate___specific___{weight}": 0.1}
    return {"ipu_state": moments, "ipu_param": rates, "param_groups": []}


@pytest.mark.parametrize(
    ("saved", "compiled"),
    [(OLD, NEW), (NEW, OLD), (NEW, NEW), (f"model.{OLD}", OLD), (OLD, f"model.{OLD}")],
)
def test_optimiser_state_takes_the_names_of_the_sdk_that_resumes(saved, compiled):
    tensors = [compiled, f"Accl1___{compiled}__t9", *state(compiled)["ipu_state"]]
    assert renamed_state(state(saved), tensors, [NEW, OLD]) == state(compiled)


def test_state_that_lacks_a_tensor_is_refused_by_name():
    with pytest.raises(ModelError, match=r"lacks Accl1___head\.bias"):
        renamed_state(
            state(NEW), [*state(NEW)["ipu_state"], "Accl1___head.bias"], [NEW, "head.bias"]
        )


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Tile 0 receives more data than it has total memory in exchange", "out_of_memory"),
        ("Failed to acquire 1 IPU(s)\nNo IPU detected in the system.", "machine"),
        ("Failed to acquire 8 IPU(s)\nNo device found on the system with 8 IPUs", "machine"),
        ("Failed to acquire 1 IPU(s)", "busy"),
        ("Unknown pattern", None),
    ],
)
def test_errors_are_told_by_their_words(message, kind):
    assert kind_from_message(Exception(message)) == kind
