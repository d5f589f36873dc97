import pytest

from harness.errors import HarnessError
from harness.settings import find_settings


@pytest.mark.parametrize(
    "text, says",
    [
        ("[tool.ir-harness]\ntimeout = 0", "timeout must be a positive"),
        ("[tool.ir-harness]\ntimeout = nan", "timeout must be a positive"),
        ("[tool.ir-harness]\nretries = -1", "retries must be 0 or more"),
        ("[tool.ir-harness]\nretry-delay = inf", "retry-delay must be 0 or more"),
        ("[tool.ir-harness]\nipus = -4", "ipus must be 0 or more"),
        ("[tool.ir-harness]\nroot = '/'", "unknown field `root`"),
        ("[tool.ir-harness]\ncase = 'x'", "unknown field `case`"),
        ("[tool.ir_harness]\ncases = 'x'", "with a hyphen"),
        ("[tool]\nir-harness = 1", "must be a table"),
        ("[tool.ir-harness", "pyproject.toml: "),
    ],
)
def test_a_mistaken_setting_is_named(tmp_path, text, says):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(HarnessError, match=says):
        find_settings(tmp_path)


def test_the_nearest_project_with_our_table_is_the_root(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/pyproject.toml").write_text("tool = 1")
    (tmp_path / "pyproject.toml").write_text("[tool.ir-harness]\nbaselines = 'kept'")
    assert find_settings(tmp_path / "inner").baselines_folder == tmp_path.resolve() / "kept"
