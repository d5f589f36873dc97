"""Where results part, as two real failing checks recorded it.

`parted/` is a run against a commit in which a module's `x * 2.0` became `x * 2.02`, with one more
result from `benchmarks/divergence_cases.py`: a NaN that is planted in the backward pass.
"""

import shutil
from pathlib import Path

import pytest

from harness.report import write_reports
from harness.store import Run
from tests.report.browsing import texts

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parted") / "run"
    write_reports(Run(shutil.copytree(Path(__file__).with_name("parted"), folder)))
    return folder / "index.html"


def heights(page, *selectors):
    return [-page.locator(selector).first.bounding_box()["y"] for selector in selectors]


def test_the_culprit_leads_with_its_line_and_error_and_links_to_its_finding(visit, report):
    page = visit(report)
    page.click("#overview .cause a:has-text('Scale')")
    assert page.inner_text(".divergence .gist") == "The difference begins in 1 (Scale)"
    assert "cases/net.py:9\nreturn x * 2.02" in page.inner_text(".divergence dl")
    given, limit, gives = heights(page, ".culprit .given", ".culprit .rounding", ".culprit .gives")
    assert given < limit < gives
    page.click(".divergence summary")
    page.wait_for_selector(".call.culprit")
    assert texts(page, ".call.culprit .figure")[:2] == ["0", "1.0e-2"]
    page.click(".divergence dl a")
    assert page.inner_text(".finding.linked .says") == "other 2.0 -> 2.02 on aten.mul"


def test_a_nan_is_drawn_above_the_scale_in_its_own_pass(visit, report):
    page = visit(report, width=400)
    page.click("#overview .cause a:has-text('NaN')")
    assert page.inner_text(".divergence .gist").endswith("is made in body.2 (Linear)")
    assert "tracing" in texts(page, ".divergence dd")
    nan, top = heights(page, ".culprit .gives", ".divergence .grid")
    culprit, backward = (
        page.locator(part).bounding_box()["x"]
        for part in (".culprit .gives", ".divergence text:text('backward')")
    )
    assert nan > top and culprit > backward
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
