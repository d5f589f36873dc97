"""The run as JUnit and as Markdown."""

import xml.etree.ElementTree as ET

from harness.report.junit import junit
from harness.report.summary import summary
from tests.report.nights import NASTY, TORCH, Night, outcome, recorded


def test_replays_are_labelled_in_junit_and_markdown(tmp_path):
    old = recorded("2.6")
    night = Night(tmp_path, old, TORCH)
    night.result(old, "a", "failed", message="trouble")
    night.result(TORCH, "a")

    replayed, live = ET.fromstring(junit(outcome(night)))
    assert replayed.get("name") == "recorded-2.6 (replayed)"
    assert replayed.find("testcase").get("name").endswith("(replayed)")
    assert replayed.find(".//property[@name='replayed']").get("value") == "true"
    assert b"(replayed)" not in ET.tostring(live)
    assert "`a` on `recorded-2.6 (replayed)`" in summary(outcome(night))


def test_names_stay_text_in_junit_and_markdown(tmp_path):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "``x`` @all\n# [a](b)", "failed", message=NASTY)

    failure = ET.fromstring(junit(outcome(night))).find(".//failure")
    assert failure.text == NASTY.replace("\x1b", r"\x1b").replace("\0", r"\x00")
    assert "  - ``` ``x`` @all\\n# [a](b) ``` on `torch`\n" in summary(outcome(night))


def test_the_summary_of_a_disaster_is_still_short(tmp_path):
    night = Night(tmp_path, TORCH, planned=[f"lost{n}" for n in range(500)])
    for number in range(30):
        night.result(TORCH, f"case{number}", "failed", message=f"{number} " * 5000)

    text = summary(outcome(night))
    assert len(text) < 4000
    assert "and 20 more" in text and "and 490 more" in text
