"""Code that was written for Jupyter: magics, packages and `__main__`."""

import importlib
import io
import re
import zipfile
from pathlib import Path

import matplotlib.image
from playwright.sync_api import expect

import onnxide
from onnxide_build.wheels import compiled_wheel


def wheel(name, source, *requires):
    file, info = io.BytesIO(), f"{name}-1.0.dist-info"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return file.getvalue()


def test_cells_run_in_a_real_main(person):
    person.run(
        "from __future__ import annotations\nimport dataclasses, pickle, typing, unittest\n"
        "@dataclasses.dataclass\nclass Point:\n    x: int\n    all: typing.ClassVar[int] = 0\n"
        "class Test(unittest.TestCase):\n    def test(self): self.assertTrue(Point(1).x)"
    )
    expect(person.run("pickle.loads(pickle.dumps(Point(3)))")).to_have_text("Point(x=3)")
    expect(person.run("unittest.main(exit=False);")).to_contain_text(
        re.compile("Ran 1 test.*OK", re.S)
    )


def test_timing_magics(person):
    wall = r"Wall time: [\d.]+ [mµn]?s\s*"
    loop = r"[\d.]+ [mµn]?s ± .* per loop \(mean ± std. dev. of 2 runs, 3 loops each\)\s*"
    cases = {
        "%matplotlib inline\nimport asyncio\ncalls = []": "",
        "%time 6 * 7  # comment": f"{wall}42",
        "%time x = await asyncio.sleep(0, 5)\ny = %time x + 1\ny": f"{wall * 2}6",
        "def f(n):\n    %time m = n + 1\n    return m\nf(1)": f"{wall}2",
        "%time for i in range(4): x += i\nx": f"{wall}11",
        "%%time\nz = 2\nz": f"{wall}2",
        "%timeit -n 3 -r2 calls.append(await asyncio.sleep(0))\nlen(calls)": f"{loop}6",
        "%%timeit -n3 -r 2 w = 1\ncalls.append(w)": loop,
        '"""\n%time\n!ls""", (7\n%z)': re.escape(r"('\n%time\n!ls', 1)"),
    }
    person.open_cells("Timing", *cases)
    person.run_all()
    expected = [re.compile(f"^{pattern}$") for pattern in cases.values()]
    expect(person.cells.locator(".outputs")).to_have_text(expected)
    expect(person.run("%%time\n\n1 / 0")).to_contain_text("line 3")


def test_what_cannot_be_had_gets_one_sentence(person):
    for source, advice in {
        "%load_ext autoreload": "no %load_ext: delete this line.",
        "%%bash\necho it's": "no shell to run %%bash",
        "if True:\n    files = !ls -l 'a": 'use `os.listdir("files")`.',
        "!wget http://a.test/b": "notebook.read(url)",
        "import torch.nn": "export the model to ONNX elsewhere",
        "import sklearn": "Run `%pip install scikit-learn` first.",
        "import tkinter": "lacks this part of the standard library",
        "!pip install -q torch": "torch does not run in a browser",
        "%pip uninstall numpy": "Write `%pip install NAME...`",
        "%pip install absent-1.0-py3-none-any.whl": "not among your files",
    }.items():
        outputs = person.run(source)
        expect(outputs.locator(".error p")).to_contain_text(advice)
        assert outputs.inner_text().count("File ") <= 1


def test_pip_installs_from_a_dropped_file_and_from_an_index(person, hub, tmp_path):
    person.drop({"dropped-1.0-py3-none-any.whl": wheel("dropped", "A = 1", "numpy")})
    outputs = person.run(
        "%pip install dropped-1.0-py3-none-any.whl onnxide\nimport dropped\ndropped.A"
    )
    expect(outputs).to_have_text(re.compile(r"^Installed dropped 1.0\s*1$"))

    wheels = {
        "top-1.0-py3-none-any.whl": wheel("top", "from under import B", "under"),
        "under-1.0-py3-none-any.whl": wheel("under", "B = 2"),
        "native-1.0-cp314-cp314-manylinux_2_28_x86_64.whl": wheel("native", ""),
    }
    hub.mounts["/simple"] = tmp_path
    for file, content in wheels.items():
        folder = tmp_path / file.partition("-")[0]
        folder.mkdir()
        (folder / file).write_bytes(content)
        (folder / "index.html").write_text(
            f'<a href="{hub.url}/simple/{folder.name}/{file}">{file}</a>'
        )
    install = f"!pip install -q -i {hub.url}/simple/"
    outputs = person.run(f"{install} \\\n  'top>=1'\nimport top\ntop.B")
    expect(outputs).to_have_text(re.compile(r"^Installed top 1.0, under 1.0\s*2$"))
    expect(person.run(f"{install} native")).to_contain_text("native has no wheel in pure Python")
    expect(person.run(f"{install} absent")).to_contain_text("absent was not found")


def test_pip_installs_a_webassembly_wheel(person):
    person.drop({(path := compiled_wheel()).name: path.read_bytes()})
    outputs = person.run(
        f"%pip install {path.name}\nimport contourpy\n"
        "contourpy.contour_generator(z=[[0, 0], [2, 2]]).lines(1)[0][:, 1].tolist()"
    )
    expect(outputs.locator(".result")).to_have_text("[0.5, 0.5]")


def test_pip_asks_pyodides_index_for_matplotlib_but_not_for_numpy(person):
    asked = []

    def refuse(route):
        asked.append(route.request.url.rpartition("/")[2].partition("-")[0])
        route.abort()

    person.page.context.route("https://cdn.jsdelivr.net/pyodide/**", refuse)
    outputs = person.run("%pip install matplotlib")
    expect(outputs.locator(".error p")).to_contain_text("matplotlib could not be downloaded")
    assert {"matplotlib", "pillow"} <= set(asked)
    assert "numpy" not in asked


def test_each_figure_is_shown_once(monkeypatch):
    """On the host: PyPI has no WebAssembly wheel of matplotlib for a test to install."""
    from matplotlib import pyplot

    monkeypatch.syspath_prepend(Path(onnxide.__file__).parents[2] / "web/notebook/python")
    figures, pictures = importlib.import_module("_notebook.figures"), []
    monkeypatch.setattr(
        "builtins.display", lambda x: pictures.append(figures.png(x)), raising=False
    )
    pyplot.switch_backend("module://_notebook.figures")
    for colour in ("red", "blue"):
        pyplot.figure(figsize=(1, 1), facecolor=colour).add_subplot()
    pyplot.show()
    figures.show()
    corners = [matplotlib.image.imread(io.BytesIO(png))[0, 0, :3].tolist() for png in pictures]
    assert corners == [[1, 0, 0], [0, 0, 1]]
