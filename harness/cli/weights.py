"""`harness weights`."""

from __future__ import annotations

import json
import os
from typing import Any

import click


@click.command("weights")
@click.argument("a")
@click.argument("b")
@click.option("--map", "map_file", metavar="FILE", help="Rules from A's names to B's, in TOML.")
@click.option("--reverse", is_flag=True, help="The map's rules go from B to A.")
@click.option("--only-a", multiple=True, metavar="NAME", help="Has no partner in B. May hold *.")
@click.option("--only-b", multiple=True, metavar="NAME", help="Has no partner in A. May hold *.")
@click.option("--rtol", type=float, help="Relative tolerance.  [default: by dtype]")
@click.option("--atol", type=float, help="Absolute tolerance.  [default: by dtype]")
@click.option("--margin", type=float, help="Limit the squared relative error instead.")
@click.option("--check-dtype/--no-check-dtype", default=True, help="Dtypes must be the same.")
@click.option("--allow-nonfinite", is_flag=True, help="Pass NaN or infinity that both sides hold.")
@click.option("--all", "show_all", is_flag=True, help="List every weight.")
@click.option("--json", "as_json", is_flag=True, help="Print every result as JSON.")
def command(
    a: str,
    b: str,
    map_file: str | None,
    reverse: bool,
    only_a: tuple[str, ...],
    only_b: tuple[str, ...],
    show_all: bool,
    as_json: bool,
    **tolerance: Any,
) -> None:
    """Compare two models' weights. A is what is expected.

    Each is ONNX, safetensors, .npz, a torch state dict, a TensorFlow checkpoint or a frozen graph.
    Exits 1 when a weight differs or has no partner.
    """
    from harness.numerics import WeightMap, compare_weights

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    mapping = WeightMap() if map_file is None else WeightMap.read(map_file)
    if reverse:
        mapping = mapping.reversed()
    only_a, only_b = mapping.only_a + only_a, mapping.only_b + only_b
    mapping = WeightMap(*mapping.rules, only_a=only_a, only_b=only_b)
    comparison = compare_weights(a, b, mapping, **tolerance)
    if as_json:
        click.echo(json.dumps(comparison.to_json(), indent=2))
    else:
        if show_all:
            for result in comparison.results:
                click.echo(f"{'ok    ' if result.passed else 'FAILED'} {result}")
        click.echo(comparison)
    if not comparison:
        raise SystemExit(1)
