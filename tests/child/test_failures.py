import pytest

from harness.child.description import COMPILER_VARIABLE
from harness.child.failures import describe_failure
from harness.errors import HarnessError


@pytest.mark.parametrize(
    ("compiler", "module", "kind"),
    [
        ("poplar", "poptorch", "unusable"),
        ("poplar", "torch", "unusable"),
        ("poplar", "transformers", "model"),
        ("torch", "poptorch", "model"),
    ],
)
def test_a_missing_framework_is_the_targets_fault(monkeypatch, compiler, module, kind):
    monkeypatch.setenv(COMPILER_VARIABLE, compiler)
    error = ModuleNotFoundError(f"No module named {module!r}", name=module)
    failure = describe_failure(error, "build", None)
    assert failure["kind"] == kind
    assert module in failure["text"]


def inputs_at():
    raise KeyError(0)


def wrapped():
    raise HarnessError("this torch is unknown, and failed") from RuntimeError()


def raises(error):
    def function():
        raise error

    return function


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (inputs_at, "model"),
        (raises(HarnessError("the weights do not fit")), "model"),
        (raises(TypeError("incompatible constructor arguments")), "model"),
        (raises(RuntimeError("no lowering")), "compile"),
        (wrapped, "compile"),
    ],
)
def test_a_wrong_description_is_not_the_compilers_fault(function, kind):
    with pytest.raises(Exception) as caught:
        function()
    assert describe_failure(caught.value, "structure", None)["kind"] == kind
