"""The two lists that excuse a case: `may_fall_back.txt` and `known_failures.txt`.

In both, a line that starts with "# " gives the reason for the names below it.
"""

from pathlib import Path


def _read(file):
    reasons, reason = {}, None
    for line in Path(__file__).with_name(file).read_text().splitlines():
        if line.startswith("# "):
            reason = f"{reason or ''} {line[2:]}".strip()
        elif not line:
            reason = None
        else:
            assert reason, f"{file} gives no reason for {line}"
            assert line not in reasons, f"{file} lists {line} twice"
            reasons[line] = reason
    return reasons


MAY_FALL_BACK = _read("may_fall_back.txt")
KNOWN_FAILURES = _read("known_failures.txt")
