import doctest
import re
from pathlib import Path

from harness.numerics import WeightMap
from harness.numerics.tensors import DEFAULT_TOLERANCES

PAGE = Path(__file__).resolve().parents[2] / "docs" / "numerics.md"


def test_the_example_prints_what_is_shown():
    failed, attempted = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert (failed, attempted) == (0, 3)


def test_the_map_can_be_read(tmp_path):
    (text,) = re.findall(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (tmp_path / "map.toml").write_text(text)
    assert len(WeightMap.read(tmp_path / "map.toml").rules) == 1


def test_the_table_gives_the_default_tolerances():
    rows = re.findall(r"^\| (b?float.*?) \| (\S+) \| (\S+) \|$", PAGE.read_text("utf-8"), re.M)
    shown = {x: (float(rtol), float(atol)) for names, rtol, atol in rows for x in names.split(", ")}
    assert shown == DEFAULT_TOLERANCES
