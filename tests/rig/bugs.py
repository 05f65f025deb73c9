"""Notices every crash of the compiler, even one that the code or the test then catches."""

from onnxide.errors import InternalError

_seen = []
_caused_by = InternalError.caused_by


def _noting(error, where=""):
    made = _caused_by(error, where)
    _seen.append(str(made))
    return made


InternalError.caused_by = staticmethod(_noting)


def take():
    """Claim the crashes so far, as a test that provokes one must."""
    found = _seen.copy()
    _seen.clear()
    return found


def refuse():
    if found := take():
        raise AssertionError(f"onnxide crashed: {found[0]}")
