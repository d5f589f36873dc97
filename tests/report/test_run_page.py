import pytest

from harness.report import write_reports
from tests.recordings import recording_text
from tests.report.nights import Night, recorded


@pytest.mark.parametrize("damaged", ["2.6", "3.1", "3.4"])
def test_a_lost_blob_is_named_and_costs_only_its_own_drawings(tmp_path, damaged):
    """The three captures are equal, so any one of them could stand for the others."""
    targets = [recorded(sdk) for sdk in ("2.6", "3.1", "3.4")]
    night = Night(tmp_path, *targets)
    for target in targets:
        night.capture(target, "mlp", recording_text("3.4", "mlp-sgd"))
        night.result(target, "mlp")
    (blob,) = tmp_path.glob(f"captures/recorded-{damaged}/mlp/*.gz")
    blob.unlink()

    verdicts = sorted(signed.verdict for signed in write_reports(night.run))
    assert verdicts == ["look", "look", "unchanged"]
    page = (tmp_path / "index.html").read_text("utf-8")
    assert f"the IR from recorded-{damaged} (replayed) is not shown" in page
