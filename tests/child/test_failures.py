import pytest

from harness.child.description import COMPILER_VARIABLE
from harness.child.failures import describe_failure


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
