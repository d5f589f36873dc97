"""A case's id: made from its model function and parameters, never from a test's name."""

from __future__ import annotations

import ast
import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from harness.errors import HarnessError
from harness.store.entries import file_name
from harness.store.records import Case
from harness.store.source import Module, find_function, source_digest
from harness.text import suggestion

_PLAIN_WORD = re.compile(r"(?!(true|false|none)$)[a-z][a-z0-9_.]*")
_NUMBER = re.compile(r"-?[0-9.]+(e[-+]?[0-9]+)?")


def identify(root: Path, function: str, parameters: Mapping[str, Any]) -> Case:
    """Parameters at their default stay out of the id, so that adding one renames no baseline."""
    module, name = find_function(root, function)
    given = {key: _checked(key, value) for key, value in parameters.items()}
    defaults = _defaults(module, name, given)
    chosen = {k: v for k, v in given.items() if k not in defaults or _text(defaults[k]) != _text(v)}
    model = re.sub(r"^cases\.|\.model$", "", module.name)
    parts = [f"{model}.{name}", *(f"{key}={_spell(chosen[key])}" for key in sorted(chosen))]
    return Case(
        file_name("-".join(parts)),
        function,
        dict(sorted({**defaults, **given}.items())),
        source_digest(root, module, name),
    )


def _defaults(module: Module, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that are literals. Also refuses parameters that the function cannot take."""
    definition = module.bindings.get(name, [None])[-1]
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        return {}
    signature = definition.args
    padding = [None] * (len(signature.args) - len(signature.defaults))
    written = dict(
        zip(
            [argument.arg for argument in signature.args + signature.kwonlyargs],
            [*padding, *signature.defaults, *signature.kw_defaults],
        )
    )
    for key in given:
        if key not in written and not signature.kwarg:
            raise HarnessError(f"{name}() has no parameter {key!r}.{suggestion(key, written)}")
    defaults = {}
    for key, default in written.items():
        if default is not None:
            with suppress(ValueError, HarnessError):
                defaults[key] = _checked(key, ast.literal_eval(default))
        elif key not in given:
            raise HarnessError(f"{name}() needs the parameter {key!r}")
    return defaults


def _checked(key: str, value: Any) -> Any:
    try:
        json.dumps(value, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError):
        raise HarnessError(
            f"the parameter {key}={value!r} must be text, a finite number, a boolean, None, "
            "or a list or dict of those: it goes to another process, and into the case's id"
        ) from None
    return value


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _spell(value: Any) -> str:
    text = _text(value)
    if isinstance(value, str):
        if _PLAIN_WORD.fullmatch(value):
            return value
    elif isinstance(value, (list, tuple)) and len(value) > 1 and all(type(v) is int for v in value):
        return "_".join(map(str, value))
    elif value is None:
        return "none"
    elif isinstance(value, bool) or _NUMBER.fullmatch(text):
        return text
    readable = re.sub(r"[^a-z0-9.]+", "_", text.lower()).strip("_")[:24]
    return f"{readable}+{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def named_case(name: str) -> Case:
    """For a model that a test compiled by itself, and that has no model function."""
    if file_name(name) != name:
        raise HarnessError(f"a case's name is lower-case letters, digits and _.=+-, not {name!r}")
    return Case(name, "")
