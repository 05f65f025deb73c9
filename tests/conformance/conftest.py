"""The closing summary of the node cases."""


def pytest_terminal_summary(terminalreporter):
    ran = [
        (outcome == "passed", dict(report.user_properties))
        for outcome in ("passed", "failed", "xfailed")
        for report in terminalreporter.stats.get(outcome, [])
        if getattr(report, "when", None) == "call" and "plain" in dict(report.user_properties)
    ]
    if not ran:
        return
    plain = [passed and not facts["fell_back"] for passed, facts in ran if facts["plain"]]
    terminalreporter.section("ONNX conformance")
    terminalreporter.line(f"{sum(passed for passed, _ in ran)} of {len(ran)} node cases pass.")
    terminalreporter.line(
        f"{sum(plain)} of the {len(plain)} with default-domain nodes and plain tensors"
        " pass with cpu_fallback=False."
    )
