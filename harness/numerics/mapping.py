"""How one model's weights correspond to another's, in both directions."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, List, Optional, Sequence, Union

import msgspec
import numpy as np

from harness.errors import HarnessError
from harness.numerics.names import patterns
from harness.numerics.pairing import translate, without
from harness.numerics.readers import read_weights
from harness.numerics.results import Comparison, TensorResult
from harness.numerics.rules import Rule, inverse
from harness.numerics.tensors import describe

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1


@dataclass(frozen=True, init=False)
class WeightMap:
    """Rules between models A and B. A weight that no rule names keeps its name.

    Args:
        rules: A weight may be in several, as a tied one is. A rule with a `*` takes only what no
            earlier rule took.
        only_a, only_b: The weights that have no partner.

    Example:
        >>> mapping = WeightMap(Rule("W", "weight", transpose=True), only_a="*/adam_m")
        >>> mapping.reversed().convert({"weight": np.ones((2, 3))})["W"].shape
        (3, 2)
    """

    rules: tuple[Rule, ...]
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]

    def __init__(
        self, *rules: Rule, only_a: str | Sequence[str] = (), only_b: str | Sequence[str] = ()
    ) -> None:
        for rule in rules:
            if not isinstance(rule, Rule):
                raise HarnessError(f"a WeightMap is made of Rule objects, not {type(rule)}")
        vars(self).update(
            rules=rules,
            only_a=tuple(pattern.text for pattern in patterns(only_a)),
            only_b=tuple(pattern.text for pattern in patterns(only_b)),
        )

    @classmethod
    def read(cls, path: str | PathLike[str]) -> WeightMap:
        """The map in the TOML file at `path`, as docs/numerics.md describes it.

        Raises:
            HarnessError: The file cannot be read, or is no such map.
        """
        try:
            table = _table(Path(path).read_bytes())
            if isinstance(table.get("format"), int) and table["format"] > FORMAT:
                raise HarnessError(f"format {table['format']} needs a newer ir-harness")
            written = msgspec.convert(table, _MapFile)
            rules = [Rule(**msgspec.structs.asdict(rule)) for rule in written.rule]
        except OSError as error:
            raise HarnessError(f"{path}: {error.strerror}") from None
        except (HarnessError, ValueError, msgspec.ValidationError) as error:
            raise HarnessError(f"{path}: {error}") from None
        return cls(*rules, only_a=written.only_a, only_b=written.only_b)

    def reversed(self) -> WeightMap:
        """The same correspondence, with A and B exchanged."""
        return WeightMap(*map(inverse, self.rules), only_a=self.only_b, only_b=self.only_a)

    def convert(self, a: Any, *, into: Any = None) -> dict[str, np.ndarray]:
        """A copy of A's weights as B holds them, in numpy arrays by name.

        Args:
            a: Anything that `read_weights` reads.
            into: B's present weights. The result then has exactly their names, shapes and dtypes,
                and those named by `only_b` keep their present values.

        Raises:
            HarnessError: A weight does not fit its rule, or has no partner in `into`.
        """
        translation = translate(without(read_weights(a), self.only_a), self.rules)
        problems, weights = translation.problems, translation.weights
        if into is not None:
            present = read_weights(into)
            wanted = without(present, self.only_b)
            problems += translation.unmatched(wanted)
            for name, old in wanted.items():
                if name in weights and weights[name].shape != old.shape:
                    note = f"{describe(weights[name])} cannot replace {describe(old)}"
                    problems.append(TensorResult(translation.label(name), False, note))
            weights = {k: weights.get(k, old).astype(old.dtype) for k, old in present.items()}
        if problems:
            failure = Comparison(tuple(problems), tuple(translation.idle_rules))
            raise HarnessError(f"the weights do not fit: {failure}")
        if not translation.weights:
            raise HarnessError("there are no weights to convert")
        return {name: np.array(array, order="C") for name, array in weights.items()}


class _RuleTable(msgspec.Struct, forbid_unknown_fields=True):
    a: Union[str, List[str]]
    b: Union[str, List[str]]
    transpose: Union[bool, List[int]] = False
    axis: int = 0
    sizes: Optional[List[int]] = None


class _MapFile(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    format: int = FORMAT
    rule: List[_RuleTable] = []
    only_a: Union[str, List[str]] = []
    only_b: Union[str, List[str]] = []


def _table(data: bytes) -> dict[str, Any]:
    # Windows' shell redirects to UTF-16, and its editors may add a byte-order mark.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The cause may be invisible, such as a pasted no-break space.
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].rstrip("\r") if number else ""
        raise HarnessError(f"{error}: {line[:80]!r}" if line else str(error)) from None
    if not table:
        raise HarnessError("the map is empty")
    return table
