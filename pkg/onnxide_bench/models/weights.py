"""Files without their large arrays, which are redrawn from their own quantiles on arrival.

A hollow file is the original with those bytes cut out, so refilling gives the same size and layout
and needs no protobuf. Refilling only copies values, so every machine gets the same bits.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from onnxide_bench.models.feeds import Array

LEAST_ELEMENTS = 1025
_PERIOD = 1_000_003  # A prime, so that no two rows of a matrix repeat each other.
_DRAWN_TYPES = {"float32", "float16", "int8", "uint8"}


def hollow(data: bytes, arrays: Iterable[tuple[int, Array]], target: Path) -> None:
    """Write `data` without `arrays`, a list of (offset, array), to `target` and its .holes."""
    holes, position = [], 0
    with open(target, "wb") as file:
        for offset, array in sorted(arrays, key=lambda pair: pair[0]):
            if offset < position or not worth_drawing(array):
                continue
            file.write(data[position:offset])
            # Bytes may hold two packed values, and need the finer steps for the lower one.
            count = 256 if array.itemsize == 1 else 64
            values = np.sort(array.reshape(-1)[:: array.size // 100_000 | 1])
            places = (np.arange(count) + 0.5) * values.size / count
            file.write(values[places.astype(int)].tobytes())
            holes.append((offset - position, array.itemsize, count, array.size))
            position = offset + array.nbytes
        file.write(data[position:])
    target.with_name(f"{target.name}.holes").write_text(json.dumps(holes))


def worth_drawing(array: Array) -> bool:
    return array.size >= LEAST_ELEMENTS and array.dtype.name in _DRAWN_TYPES


def refill_folder(source: Path, target: Path) -> None:
    """Copy a folder, refilling its hollow files."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if (holes := source / f"{path.name}.holes").exists():
            _refill(path, json.loads(holes.read_text()), target / path.name)
        elif path.suffix != ".holes":
            shutil.copy(path, target)


def _refill(source: Path, holes: list[list[int]], target: Path) -> None:
    # RandomState, because NumPy promises never to change its stream.
    random = np.random.RandomState(len(holes))
    picks = random.randint(0, 256, 2 * _PERIOD, np.uint8)
    with open(source, "rb") as hollowed, open(target, "wb") as file:
        for gap, itemsize, count, size in holes:
            file.write(hollowed.read(gap))
            quantiles = np.frombuffer(hollowed.read(count * itemsize), f"u{itemsize}")
            start = random.randint(_PERIOD)
            period = np.tile(quantiles, 256 // count)[picks[start : start + min(size, _PERIOD)]]
            for done in range(0, size, _PERIOD):
                file.write(period[: size - done].data)
        file.write(hollowed.read())


def hollow_model(path: Path, folder: Path) -> None:
    """Hollow a model file and its data files, with a voice's settings, into `folder`."""
    import onnx

    files = {path.name: path.read_bytes()}
    arrays: dict[str, list[tuple[int, Array]]] = {path.name: []}
    cursor = 0
    for tensor in _tensors(onnx.load(path, load_external_data=False)):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if tensor.data_type in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4):
            dtype = np.dtype(np.uint8)
        if tensor.external_data:
            place = onnx.external_data_helper.ExternalDataInfo(tensor)
            if place.location not in files:
                files[place.location] = (path.parent / place.location).read_bytes()
            offset, count = place.offset or 0, (place.length or 0) // dtype.itemsize
            array = np.frombuffer(files[place.location], dtype, count, offset)
            arrays.setdefault(place.location, []).append((offset, array))
            continue
        raw = tensor.raw_data or np.array(tensor.float_data, np.float32).tobytes()
        if worth_drawing(array := np.frombuffer(raw, dtype)):
            offset = files[path.name].index(raw, cursor)
            arrays[path.name].append((offset, array))
            cursor = offset + len(raw)
    for name, data in files.items():
        hollow(data, arrays[name], folder / name)
    for companion in path.parent.glob("*.onnx.json"):
        shutil.copy(companion, folder)


def _tensors(message: Any) -> Iterator[Any]:
    """Every tensor inside a protobuf message, in the order of the file."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(item)
