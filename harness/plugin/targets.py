"""The `target` fixture."""

from __future__ import annotations

from typing import Any, Mapping, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from harness.errors import HarnessError
from harness.plugin.context import Context

T = TypeVar("T")


class TargetFixture:
    """Where the test is running: its `name`, `compiler`, `device`, and whether `replayed`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        target = context.target
        self.name, self.compiler, self.device = target.name, target.compiler, target.device
        self.replayed = target.replayed
        #: How many replicas poprun starts, over all instances.
        self.replicas = target.replicas

    @property
    def version(self) -> str:
        """The SDK's or torch's, as major.minor."""
        return self._context.origin.version

    def matches(self, versions: str) -> bool:
        """Whether the compiler's version is in the range `versions`.

        Raises:
            HarnessError: That is not a range.

        Example:
            >>> assert target.matches(">=2.0,<9")
        """
        try:
            return self.version in SpecifierSet(versions)
        except InvalidSpecifier:
            raise HarnessError(f"{versions!r} is not a range such as '>=3.1,<3.4'") from None

    def pick(self, by_versions: Mapping[str, T]) -> T:
        """The value of the one range in `by_versions` that the compiler's version is in.

        Raises:
            HarnessError: It is in none, or in several.

        Example:
            >>> copies = target.pick({"<3.4": 9, ">=3.4": 12})
        """
        __tracebackhide__ = True
        fitting = list(filter(self.matches, by_versions))
        if len(fitting) != 1:
            raise HarnessError(
                f"{self.compiler} {self.version} must fit exactly one of {list(by_versions)}, "
                f"and fits {fitting or 'none'}"
            )
        return by_versions[fitting[0]]

    def call(self, function: str, /, **parameters: Any) -> Any:
        """Call a function in a fresh process of the target's Python. Skips on a recording.

        Args:
            function: As "package.module:function".
            parameters: Its keyword arguments.

        Returns:
            What it returned, with tensors as numpy arrays.

        Raises:
            HarnessError: It raised an error, or its process died.

        Example:
            >>> outputs = target.call("cases.net:reference", steps=2)
        """
        __tracebackhide__ = True
        context = self._context
        ipus = context.ipus if context.request.node.get_closest_marker("ipus") else 0
        return context.state.runner.call(context.target, function, parameters, ipus=ipus)

    def __repr__(self) -> str:
        return f"<target {self.name}{', replayed' * self.replayed}>"
