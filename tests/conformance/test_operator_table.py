from tests.conformance.operator_table import PAGE, render


def test_the_operator_table_is_current():
    advice = "run `python -m tests.conformance.operator_table`"
    assert PAGE.read_text(encoding="utf-8") == render(), advice
