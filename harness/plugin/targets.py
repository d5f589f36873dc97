"""The `target` fixture."""

from __future__ import annotations

from typing import Any, Mapping, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from harness.errors import HarnessError
from harness.plugin.context import Context

T = TypeVar("T")


class TargetFixture:
    def __init__(self, context: Context) -> None:
        self._context = context
        target = context.target
        self.name, self.compiler, self.device = target.name, target.compiler, target.device
        self.replayed = target.replayed

    @property
    def version(self) -> str:
        """The SDK's or torch's, as major.minor."""
        return self._context.origin.version

    def matches(self, versions: str) -> bool:
        """`target.matches(">=3.1,<3.4")`"""
        try:
            return self.version in SpecifierSet(versions)
        except InvalidSpecifier:
            raise HarnessError(f"{versions!r} is not a range such as '>=3.1,<3.4'") from None

    def pick(self, by_versions: Mapping[str, T]) -> T:
        """An expectation that depends on the version: `target.pick({"<3.1": 3, ">=3.1": 5})`."""
        __tracebackhide__ = True
        fitting = list(filter(self.matches, by_versions))
        if len(fitting) != 1:
            raise HarnessError(
                f"{self.compiler} {self.version} must fit exactly one of {list(by_versions)}, "
                f"and fits {fitting or 'none'}"
            )
        return by_versions[fitting[0]]

    def call(self, function: str, /, **parameters: Any) -> Any:
        """Call `"package.module:function"` in a fresh process of the target's own Python."""
        __tracebackhide__ = True
        context = self._context
        ipus = context.ipus if context.request.node.get_closest_marker("ipus") else 0
        return context.state.runner.call(context.target, function, parameters, ipus=ipus)

    def __repr__(self) -> str:
        return f"<target {self.name}{', replayed' * self.replayed}>"
