"""The notebook's benchmark, at a size that a software adapter finishes."""

import re

import pytest

from onnxide_build.shell import WEB


async def run_cells(source):
    import ast
    import contextlib
    import io

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        await eval(compile(source, "cells", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {})
    return printed.getvalue()


@pytest.mark.slow
def test_it_prints_a_time_for_each_case(gpu):
    text = (WEB / "notebook/examples/benchmark.md").read_text(encoding="utf-8")
    source = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    source = source.replace("SIZE = 1024", "SIZE = 64").replace("SECONDS = 1", "SECONDS = 0")
    rows = re.findall(r"\| (\d+) \| ([\d.]+) \|", gpu.call(run_cells, source))
    assert len(rows) == 7
    assert all(float(warm) > 0 for _, warm in rows)
