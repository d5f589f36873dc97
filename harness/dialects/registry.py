"""Every dialect, by name."""

from __future__ import annotations

from harness.dialects.fx.dialect import Fx
from harness.dialects.inductor.dialect import Inductor
from harness.dialects.popart.dialect import Popart
from harness.ir.dialect import Dialect

#: A loose file is read by the first that recognises it.
DIALECTS: dict[str, Dialect] = {each.name: each for each in (Fx(), Inductor(), Popart())}
