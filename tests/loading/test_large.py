"""Weights that the WebAssembly heap could not hold."""

import numpy as np
import pytest
from onnx import TensorProto

import onnxide
from tests.loading.samples import point_at
from tests.rig.models import assert_close, make_model, node, random_array

WIDTH = 4096
ROWS = 8192  # 128 MiB a table.


def write_tables(folder, tables, rows):
    """A model that adds up rows of each table, and a sparse file where only those rows are set."""
    feeds = {"rows": np.int64([0, rows // 2 + 1, rows - 1])}
    nodes = [node("Gather", f"table{index} rows", f"part{index}") for index in range(tables)]
    for index in range(1, tables):
        before = f"sum{index - 1}" if index > 1 else "part0"
        nodes.append(node("Add", f"{before} part{index}", f"sum{index}"))
    model = make_model(nodes, feeds)
    expected = np.zeros((3, WIDTH), np.float32)
    with open(folder / "weights.data", "wb") as file:
        for index in range(tables):
            start = index * rows * WIDTH * 4
            table = model.graph.initializer.add(name=f"table{index}", dims=[rows, WIDTH])
            table.data_type = TensorProto.FLOAT
            point_at(table, "weights.data", start, rows * WIDTH * 4)
            values = random_array((3, WIDTH), seed=index)
            expected += values
            for row, value in zip(feeds["rows"].tolist(), values):
                file.seek(start + row * WIDTH * 4)
                file.write(value.tobytes())
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return feeds, {f"sum{tables - 1}": expected}


async def run_and_measure(url, feeds):
    import pyodide_js

    before = pyodide_js._module.HEAPU8.length
    async with await onnxide.load(url, cpu_fallback=False) as session:
        return await session.run(feeds), pyodide_js._module.HEAPU8.length - before


@pytest.mark.runtimes("chromium", "node")
@pytest.mark.parametrize(
    "tables", [2, pytest.param(24, marks=pytest.mark.models)], ids=["256 MiB", "3 GiB"]
)
def test_weights_stay_out_of_the_heap(gpu, tmp_path, tables):
    feeds, expected = write_tables(tmp_path, tables, ROWS)
    found, growth = gpu.call(run_and_measure, gpu.url(tmp_path / "model.onnx"), feeds)
    assert_close(found, expected)
    assert growth < 64 << 20
