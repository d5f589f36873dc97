"""One self-contained HTML file: a template, our styles and scripts, and packed data."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from harness import __version__
from harness.diff.listing import cost_text
from harness.report.bundle import bundle
from harness.report.causes import rating
from harness.report.matrix import STATES, used_states
from harness.text import plural, printable

if TYPE_CHECKING:
    import jinja2

_HERE = Path(__file__).parent
_STYLES = ("base", "tables", "case", "drawings")
#: It runs before the body is read, so that views which start hidden are never laid out.
_SCRIPT_FRAME = """'use strict';
document.documentElement.classList.add('scripted');
addEventListener('DOMContentLoaded', () => {
SCRIPTS});
"""


class PackedData:
    """Data that the page unpacks only when a view needs it, so that it opens at once."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def add(self, value: Any) -> str:
        """Compress a JSON value and give its key. Equal values share one."""
        text = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
        key = hashlib.sha256(text).hexdigest()[:16]
        if key not in self.values:
            self.values[key] = base64.b64encode(zlib.compress(text)).decode()
        return key


def render(template: str, *, index: dict[str, Any], packed: PackedData, **values: Any) -> str:
    """`index` is what the scripts know from the start; `values` go to the template."""
    script = _SCRIPT_FRAME.replace("SCRIPTS", bundle(_HERE / "assets" / "main.js"))
    page = _environment().get_template(template)
    return page.render(
        style=_styles(*_STYLES),
        dark_style=_styles("dark"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        packed=packed.values,
        index={**index, "states": STATES},
        **values,
    )


def link(**place: str) -> str:
    """The address of a view within the page."""
    given = {key: value for key, value in place.items() if value}
    return "#" + urlencode(given, quote_via=quote, errors="replace")


def _styles(*names: str) -> str:
    return "\n".join((_HERE / "assets" / f"{name}.css").read_text("utf-8") for name in names)


def _shown(value: Any) -> Any:
    """A control character in a name is spelt out. Markup is our own, and stays."""
    return printable(value) if type(value) is str else value


@lru_cache(maxsize=None)
def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        STATES=STATES,
        cost_text=cost_text,
        VERSION=__version__,
        link=link,
        plural=plural,
        rating=rating,
        used_states=used_states,
    )
    return environment
