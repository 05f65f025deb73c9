"""A stand-in for `ml_dtypes`, which `onnx` imports and which PyPI lacks for WebAssembly.

Each type is a record with one field, named after the type, that holds the element's bits. Such
an array has the real package's memory layout, so it can be fed, returned, indexed and reshaped.
NumPy refuses to compute with it, and to convert between it and numbers in either direction.
"""

import ctypes

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API

__version__ = "0.5.4+stand.in"


class _Prototype(ctypes.Structure):
    """`PyArray_DescrProto` of NumPy's C interface."""

    _fields_ = (
        ("references", ctypes.c_ssize_t),
        ("object_type", ctypes.py_object),
        ("scalar_type", ctypes.py_object),
        ("kind_code_order_flags", ctypes.c_char * 4),
        ("number_size_alignment", ctypes.c_int * 3),
        ("subarray_fields_names", ctypes.c_void_p * 3),
        ("functions", ctypes.c_void_p),
        ("metadata", ctypes.c_void_p * 2),
        ("hash", ctypes.c_ssize_t),
    )


def _register_without_casts():
    """NumPy casts between all types of its own, so only a new one can refuse."""
    scalar = type("needs_the_real_ml_dtypes", (np.generic,), {})
    pointer, anything = ctypes.c_void_p, ctypes.py_object
    unwrap = ctypes.PYFUNCTYPE(pointer, anything, pointer)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = ctypes.cast(unwrap(_ARRAY_API, None), ctypes.POINTER(pointer))
    functions_of = ctypes.PYFUNCTYPE(pointer, anything)(table[365])  # _PyDataType_GetArrFuncs
    register = ctypes.PYFUNCTYPE(ctypes.c_int, pointer)(table[192])  # PyArray_RegisterDataType
    prototype = _Prototype(1, np.dtype, scalar, b"V?|", (0, 1, 1))
    prototype.functions, prototype.hash = functions_of(np.dtype(np.uint8)), -1
    register(ctypes.addressof(prototype))
    return np.dtype(scalar)


def _bits(name, storage=np.uint8):
    # A record takes a number by giving it to each field, and would mistake it for bits. Two fields
    # of no size refuse: one a lone number, and the other an array, even of another such type.
    refusals = [("needs_the_real_ml_dtypes", "V0"), ("to_convert", _register_without_casts(), (0,))]
    return np.dtype([(name, [("bits", storage), *refusals])])


bfloat16 = _bits("bfloat16", np.uint16)
float8_e4m3fn = _bits("float8_e4m3fn")
float8_e4m3fnuz = _bits("float8_e4m3fnuz")
float8_e5m2 = _bits("float8_e5m2")
float8_e5m2fnuz = _bits("float8_e5m2fnuz")
float8_e8m0fnu = _bits("float8_e8m0fnu")
float6_e2m3fn = _bits("float6_e2m3fn")
float6_e3m2fn = _bits("float6_e3m2fn")
float4_e2m1fn = _bits("float4_e2m1fn")
int4 = _bits("int4")
uint4 = _bits("uint4")
int2 = _bits("int2")
uint2 = _bits("uint2")


def _native(dtype):
    """Callers ask for limits just before they cast to the type, which would go wrong silently."""
    if names := np.dtype(dtype).names:
        raise NotImplementedError(f"the stand-in for ml_dtypes cannot compute with {names[0]}")
    return dtype


def finfo(dtype):
    return np.finfo(_native(dtype))


def iinfo(dtype):
    return np.iinfo(_native(dtype))
