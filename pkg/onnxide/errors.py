"""Every error that onnxide raises on purpose. JavaScript sees the same ones by `code`."""

from __future__ import annotations


class Error(Exception):
    """The base of all onnxide errors."""

    code = "error"


class LoadError(Error):
    """The model, or one of its data files, could not be fetched or read."""

    code = "load"


class ModelError(Error):
    """The model breaks the rules of ONNX, by itself or at the sizes that it was fed."""

    code = "model"


class UnsupportedError(Error):
    """The model needs an operator, a type or an opset that cannot run where it was asked to."""

    code = "unsupported"


class LimitError(Error):
    """The model passes a stated limit, or the GPU is out of memory."""

    code = "limit"


class InputError(Error):
    """A feed or an argument has the wrong name, type, shape or value."""

    code = "input"


class ClosedError(Error):
    """The session or tensor was closed."""

    code = "closed"


class DeviceError(Error):
    """WebGPU is missing, or reported a validation or compile error."""

    code = "device"


class DeviceLostError(DeviceError):
    """The GPU device went away."""

    code = "device-lost"


class InternalError(Error):
    """A bug in onnxide, not in the model. `__cause__` is what went wrong."""

    code = "internal"

    @classmethod
    def caused_by(cls, error: BaseException, where: str = "") -> InternalError:
        """The message names the line too, since a traceback does not cross to JavaScript."""
        trace, place = error.__traceback__, ""
        while trace:
            file = trace.tb_frame.f_code.co_filename.replace("\\", "/")
            if "/onnxide/" in file or not place:
                place = f" at {file.rpartition('/onnxide/')[2]}:{trace.tb_lineno}"
            trace = trace.tb_next
        made = cls(
            f"{where}this is a bug in onnxide, not in the model; please report it "
            f"({type(error).__name__}{place}: {error})"
        )
        made.__cause__ = error
        return made


REFUSALS = (ModelError, UnsupportedError, LimitError, InputError)
"""What a trace raises on purpose. Code that tries something else next catches only these."""

_KINDS: list[type[Error]] = [*Error.__subclasses__(), DeviceLostError]
_BY_CODE = {kind.code: kind for kind in _KINDS}


def from_code(code: str, message: str) -> Error:
    """Rebuild an error that crossed the bridge."""
    return _BY_CODE.get(code, Error)(message)
