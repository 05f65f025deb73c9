"""onnxruntime's exception classes. What is raised is both one of these and onnxide's own error."""

from __future__ import annotations

from functools import cache
from typing import Any

from onnxide import errors


# fmt: off
class DeviceReset(Exception): ...
class EngineError(Exception): ...
class EPFail(Exception): ...
class Fail(Exception): ...
class InvalidArgument(Exception): ...
class InvalidGraph(Exception): ...
class InvalidProtobuf(Exception): ...
class ModelLoadCanceled(Exception): ...
class ModelLoaded(Exception): ...
class ModelRequiresCompilation(Exception): ...
class NoModel(Exception): ...
class NoSuchFile(Exception): ...
class NotFound(Exception): ...
class NotImplemented(Exception): ...
class RuntimeException(Exception): ...
# fmt: on

Kinds = dict[str, type[Exception]]
"""By the `code` of onnxide's error. All others are `Fail`."""

RUNNING: Kinds = {
    "input": InvalidArgument,
    "unsupported": NotImplemented,
    "device": EPFail,
    "device-lost": EPFail,
    "internal": RuntimeException,
}
LOADING: Kinds = RUNNING | {"input": TypeError, "load": InvalidProtobuf, "model": InvalidGraph}


def translated(error: errors.Error, kinds: Kinds) -> Exception:
    if type(error).__module__ == __name__:  # It is one of both kinds already.
        return error
    return both(kinds.get(error.code, Fail), type(error), str(error))


def both(theirs: type[Exception], ours: type[errors.Error], message: str) -> Exception:
    return _combined(theirs, ours)(message)  # type: ignore[arg-type]


def invalid(message: str, kind: type[Exception] = InvalidArgument) -> Exception:
    return both(kind, errors.InputError, message)


@cache
def _combined(theirs: type[Exception], ours: type[errors.Error]) -> type[Exception]:
    def reduce(error: Exception) -> tuple[Any, ...]:
        return both, (theirs, ours, str(error))

    return type(theirs.__name__, (theirs, ours), {"__reduce__": reduce, "__module__": __name__})
