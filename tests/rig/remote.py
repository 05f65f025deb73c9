"""The half of the rig that lives where onnxide runs."""

import inspect
import io
import re
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import SimpleNamespace

from tests.rig import bugs, wire

_devices = {}


async def answer(request):
    """Call the function in `request`. Return its result or its error, and what it printed."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            function, args, kwargs = wire.loads(request)
            try:
                result = function(*args, **kwargs)
                if inspect.isawaitable(result):
                    result = await result
            finally:
                bugs.refuse()
        return wire.dumps((result, None, printed.getvalue()))
    except BaseException as error:
        return wire.dumps((None, _portable(error), printed.getvalue()))


def _portable(error):
    """`error` if the host can rebuild it, else a stand-in, and its traceback."""
    trace = "".join(traceback.format_exception(error))
    try:
        if not isinstance(error, Exception) or type(error).__module__.startswith("pyodide"):
            raise TypeError("the host has no such error")
        error = wire.loads(wire.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    return error, trace


async def device(limits=None, features=None):
    """A device with these limits and features, kept so that its pipelines stay warm."""
    import onnxide

    key = repr((limits, features))
    if key not in _devices or _devices[key].lost:
        wanted = {"limits": limits, "features": features}
        given = {name: value for name, value in wanted.items() if value is not None}
        _devices[key] = await onnxide.request_device(**given)
    return _devices[key]


async def run(model, feeds, limits, features, outputs, options):
    import onnxide

    if limits is not None or features is not None:
        options["device"] = await device(limits, features)
    async with await onnxide.load(model, **options) as session:
        return await session.run(feeds, outputs=outputs)


@contextmanager
def raises(kind, match=""):
    """`pytest.raises` for functions that run in the runtime, which has no pytest."""
    caught = SimpleNamespace(value=None)
    try:
        yield caught
    except kind as error:
        assert re.search(match, str(error)), f"{str(error)!r} does not match {match!r}"
        caught.value = error
        if kind is bugs.InternalError:  # The test planted it.
            bugs.take()
    else:
        raise AssertionError(f"no {kind} was raised")
