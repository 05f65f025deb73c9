"""Pickling between the host and the runtime, which may be different versions of Python.

Bytecode does not carry over, so a function of the tests travels as its source, with the globals
that it names. Both sides import this file.
"""

import ast
import dis
import importlib
import inspect
import io
import linecache
import pickle
import sys
import types
from functools import cache
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]

# What the runtime has beyond the standard library. `direct` has more, but must not be laxer.
PACKAGES = {"google", "jinja2", "markupsafe", "ml_dtypes", "numpy", "onnx", "onnxide"}

loads = pickle.loads


def dumps(value):
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=5).dump(value)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        if isinstance(value, np.dtype) and (name := _extra_type_name(value)):
            return _extra_type, (name,)
        if isinstance(value, np.ndarray | np.generic) and _extra_type_name(value.dtype):
            return _array, (value.tobytes(), value.dtype, value.shape)
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (_importable(value.__name__),)
        if isinstance(value, types.FunctionType) and _is_test_code(value):
            source, names = _source(value.__code__)
            known = {**value.__globals__, **inspect.getclosurevars(value).nonlocals}
            used = {name: known[name] for name in names if name in known}
            where = (source, value.__code__.co_filename, value.__code__.co_name)
            # The globals go in afterwards, as state, because they may hold the function itself.
            state = (used, value.__defaults__, value.__kwdefaults__)
            return _function, where, state, None, None, _fill_function
        if hasattr(type(value), "SerializeToString"):
            return _message, (value.DESCRIPTOR.name, value.SerializeToString())
        return NotImplemented


def _importable(module):
    package = module.partition(".")[0]
    if package not in PACKAGES and package not in sys.stdlib_module_names:
        raise pickle.PicklingError(f"{module} does not exist where onnxide runs")
    return module


def _extra_type_name(dtype):
    """The name of a type from `ml_dtypes`, which the bundle's stand-in lays out differently."""
    if dtype.names and len(dtype.names) == 1 and "ml_dtypes" in sys.modules:
        return dtype.names[0] if hasattr(sys.modules["ml_dtypes"], dtype.names[0]) else None
    return dtype.name if dtype.type.__module__ == "ml_dtypes" else None


def _extra_type(name):
    return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))


def _array(data, dtype, shape):
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def _message(name, data):
    return getattr(importlib.import_module("onnx"), name).FromString(data)


def _is_test_code(function):
    if function.__module__ in (__name__, "tests.rig.remote"):
        return False
    if function.__module__.startswith("onnxide_bench."):
        return True
    return TESTS in Path(function.__code__.co_filename).resolve().parents


@cache
def _source(code):
    """The bare definition of a function, at its own line number, and the names that it uses."""
    if code.co_name == "<lambda>":
        raise pickle.PicklingError("a lambda cannot travel to the runtime: use `def`")
    lines, first = inspect.getsourcelines(code)
    text = "".join(lines)
    # Dedenting would change a string that spans lines.
    opening = "if True:" if text[0].isspace() else ""
    source = "\n" * (first - 2) + opening + "\n" + text if first > 1 else text
    definition = compile(_definition(source), code.co_filename, "exec")
    return source, sorted(_global_names(definition))


def _definition(source):
    """The source's one function, without what is evaluated at definition."""
    tree = ast.parse(source)
    kinds = ast.FunctionDef | ast.AsyncFunctionDef
    function = next(node for node in ast.walk(tree) if isinstance(node, kinds))
    function.decorator_list, function.returns = [], None
    function.args.defaults = []
    function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.Module([function], [])


def _global_names(code):
    reads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in reads}
    inner = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return names.union(*map(_global_names, inner))


def _function(source, filename, name):
    if not Path(filename).exists():  # So that tracebacks under Pyodide show the test's lines.
        lines = source.splitlines(keepends=True)
        known = linecache.cache.get(filename, (0, None, []))[2]
        merged = [*lines, *known[len(lines) :]]
        for number, line in enumerate(known[: len(lines)]):
            merged[number] = line if line.strip() else merged[number]
        linecache.cache[filename] = (0, None, merged, filename)
    namespace = {"__name__": "__test__"}
    exec(compile(_definition(source), filename, "exec"), namespace)
    return namespace[name]


def _fill_function(function, state):
    used, function.__defaults__, function.__kwdefaults__ = state
    function.__globals__.update(used)
