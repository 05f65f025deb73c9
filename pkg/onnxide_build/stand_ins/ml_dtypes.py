"""A stand-in for `ml_dtypes`, which `onnx` imports and which PyPI lacks for WebAssembly.

Each type is a record with one field, named after the type, that holds the element's bits. Such
an array has the real package's memory layout, so it can be fed, returned, indexed and reshaped.
NumPy refuses to compute with it, to convert it to numbers, and to build it from a list of numbers.
No layout can refuse `numbers.astype(that_type)`, which stores the numbers as bits.
"""

import numpy as np

__version__ = "0.5.4+stand.in"


def _bits(name, storage=np.uint8):
    # NumPy would convert a lone number in a record, and so mistake bits for a value.
    return np.dtype([(name, [("bits", storage), ("needs_the_real_ml_dtypes", "V0")])])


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
