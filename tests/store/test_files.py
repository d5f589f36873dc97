import os

from harness.store import TestResult
from harness.store.files import read_record, write_record, write_text

NOT_UTF8 = os.fsdecode(b"caf\xe9.jpg")


def test_text_that_is_not_utf8_is_stored_with_the_rest_kept(tmp_path):
    result = TestResult(test="t", target="", outcome="skipped", message=f"é ✓ {NOT_UTF8}")
    write_record(tmp_path / "result.json", result)
    write_text(tmp_path / "summary.md", result.message)
    assert read_record(tmp_path / "result.json", TestResult).message == "é ✓ caf?.jpg"
    assert (tmp_path / "summary.md").read_text("utf-8") == "é ✓ caf?.jpg"
