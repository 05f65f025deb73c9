"""The table of docs/models.md."""

import re

from tests.exports import table

REPORT = """<testsuite>
<testcase classname="tests.exports.test_optimum" name="test_export[optimum_onnx/t5/fp32]"/>
<testcase classname="tests.exports.test_optimum" name="test_export[optimum_onnx/t5/fp16]">
  <failure/></testcase>
<testcase classname="tests.exports.test_optimum" name="test_export[optimum_onnx/t5/q8]">
  <skipped/></testcase>
<testcase classname="tests.generation.test_exports" name="test_tokens[optimum_onnx/t5/q4]"/>
</testsuite>"""


def test_only_what_passed_is_ticked(tmp_path):
    (tmp_path / "report.xml").write_text(REPORT)
    text = table.table(table.outcomes([tmp_path / "report.xml"]))
    assert "| T5 | optimum | ✓ |  | fails | no file |  |  | not run |" in text
    assert text.count("✓") == 1


def test_the_page_has_a_cell_for_every_export():
    page = re.sub("✓|fails|no file", "not run", table.PAGE.read_text(encoding="utf-8"))
    assert table.START + table.table({}) + table.END in page
