from __future__ import annotations

import json
import re
from typing import Any, Iterator

import click

from harness.cli.levels import level_option
from harness.dialects.popart.values import value_of
from harness.errors import HarnessError
from harness.ir import Op
from harness.ir.levels import level_of
from harness.ir.model import Pass
from harness.ir.printing import op_line
from harness.query import Matches, Ops, QueryableProgram, library, queryable
from harness.query.answers import Found
from harness.settings import find_settings
from harness.store.loading import read_program
from harness.text import printable, suggestion

#: The program's methods that can be asked for by name, each with the options that it takes.
_FACTS = {"stashes": ("ipu", "stage"), "copies": ()}
_WORDS = (*library.__all__, *_FACTS, "checkpoints")


@click.command("find", epilog=f"Patterns: {', '.join(library.__all__)}.")
@click.argument("file")
@click.argument("what", nargs=-1)
@level_option
@click.option("--exact", is_flag=True, help="A type does not cover its in-place variants.")
@click.option("--family", multiple=True, help="Such as matmul, view or optimizer.")
@click.option("--name", multiple=True, help="An op's whole name. * is a wildcard.")
@click.option("--scope", multiple=True, help="A module path, and all inside it.")
@click.option("--ipu", multiple=True, type=int)
@click.option("--stage", multiple=True, type=int)
@click.option("--phase", multiple=True, type=int)
@click.option("--during", multiple=True, type=click.Choice([each.value for each in Pass]))
@click.option("--dtype", multiple=True, help="The result's, such as float16.")
@click.option("--shape", help="The result's, such as 1,*,32 or ...,32.")
@click.option("--reads", multiple=True, metavar="TENSOR")
@click.option("--writes", multiple=True, metavar="TENSOR")
@click.option("--attribute", "attributes", multiple=True, metavar="NAME=VALUE")
@click.option("--value", type=float, help="A number that the op reads as a constant.")
@click.option("--source", multiple=True, help="The function that was called, such as layer_norm.")
@click.option("--computes", multiple=True, metavar="TYPE", help="An op that the kernel came from.")
@click.option("--custom-op", multiple=True, metavar="TYPE", help="Declare an op type of your own.")
@click.option("--expect", type=click.IntRange(0), help="Exit 1 unless there are this many.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    file: str,
    what: tuple[str, ...],
    level: str | None,
    custom_op: tuple[str, ...],
    expect: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find ops by type, a library pattern, or stashes, checkpoints or copies.

    Options narrow the answer; repeating one allows either value. Exits 1 if nothing is found.
    """
    conditions = _conditions(options)
    program = queryable(read_program(file), custom_ops=[*custom_op, *find_settings().custom_ops])
    found = _ask(level_of(program, level), what, conditions)
    if as_json:
        records = [_record(found, item) for item in found.items]
        click.echo(json.dumps({"format": 1, "count": len(found), "found": records}, indent=2))
    else:
        click.echo("\n".join(_lines(found, expect)))
    as_expected = bool(found) if expect is None else len(found) == expect
    if not as_expected:
        raise SystemExit(1)


def _conditions(options: dict[str, Any]) -> dict[str, Any]:
    given = {
        key: value
        for key, value in options.items()
        if value != () and value is not None and value is not False
    }
    conditions = {
        key: value[0] if isinstance(value, tuple) and len(value) == 1 else value
        for key, value in given.items()
    }
    if "shape" in given:
        conditions["shape"] = tuple(map(_size, re.findall(r"[^\s,x()\[\]]+", given["shape"])))
    if "attributes" in given:
        conditions["attributes"] = dict(map(_attribute, given["attributes"]))
    return conditions


def _size(text: str) -> Any:
    wildcards = {"*": None, "...": ...}
    if text not in wildcards and not text.isdecimal():
        raise HarnessError(f"--shape looks like 1,*,32 or ...,32, and {text!r} is not a size")
    return wildcards[text] if text in wildcards else int(text)


def _attribute(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise HarnessError(f"--attribute looks like axis=0, not {text!r}")
    return name, value_of(value.replace(",", " ") if value.startswith("[") else value)


def _ask(
    program: QueryableProgram, what: tuple[str, ...], conditions: dict[str, Any]
) -> Found[Any]:
    word = next((word for word in what if word in _WORDS), None)
    if word is None:
        for name in what:
            # Op types are capitalised or dotted, so this was more likely meant as one of ours.
            hint = suggestion(name, _WORDS) if re.fullmatch("[a-z_ -]+", name) else ""
            if hint and name not in map(str.lower, program._type_names):
                raise HarnessError(f"There is no pattern or op type {name!r}.{hint}")
        return program.select(*what, **conditions)
    if len(what) > 1:
        raise HarnessError(f"Ask for {word} alone, not together with other types or patterns")
    if word == "checkpoints":
        return program.checkpoints().select(**conditions)
    if word not in _FACTS:
        return program.find(word, **conditions)
    for key in conditions:
        if key not in _FACTS[word]:
            raise HarnessError(
                f"--{key.replace('attributes', 'attribute')} does not apply to {word}"
            )
    return getattr(program, word)(**conditions)  # type: ignore[no-any-return]


def _record(found: Found[Any], item: Any) -> dict[str, Any]:
    record = {name: read(item) for name, read in found._fields().items()}
    if isinstance(found, Matches):
        return {**record, "ops": [op.index for op in item.ops]}
    return {"index": item.index, **record} if isinstance(item, Op) else record


def _lines(found: Found[Any], expect: int | None) -> Iterator[str]:
    for item in found.items:
        if isinstance(found, Matches):
            yield from [*map(op_line, item.ops), ""]
        elif isinstance(found, Ops):
            yield op_line(item)
        else:
            yield printable(": ".join(found._describe(item)))
    yield printable(found._heading())
    if len(found) < (1 if expect is None else expect):
        yield from map(printable, found._advice(None))
    if expect not in (None, len(found)):
        yield f"Expected {expect:,}."
