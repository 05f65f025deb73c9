import pytest

from onnxide.runtime.transport.pyodide.link import link
from onnxide_build.archives import read_folder
from onnxide_build.shell import WEB

FOLDERS = ("bridge", "common", "executor", "generate", "loader")


def published(folder, entry):
    texts = []

    def publish(text):
        texts.append(text)
        return f"module:{len(texts) - 1}"

    assert link(folder, entry, publish) == f"module:{len(texts) - 1}"
    return texts


def test_imports_are_rewritten_and_shared(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "leaf.js").write_text('export const path = "./leaf.js";')
    (tmp_path / "lib" / "middle.js").write_text('export * from "../leaf.js";')
    (tmp_path / "main.js").write_text(
        'import {\n  path,\n} from "./lib/middle.js";\nimport "./leaf.js";\n'
        '/** @import { Type } from "./absent.js" */'
    )
    leaf, middle, main = published(tmp_path, "main.js")
    assert '"./leaf.js"' in leaf
    assert middle.startswith('export * from "module:0";')
    assert '} from "module:1";\nimport "module:0";' in main


def test_a_late_import_is_linked_unless_it_may_fail(tmp_path):
    optional = 'await import("./absent.js").catch(explain);'
    (tmp_path / "a.js").write_text(f'const {{ b }} = await import("./b.js");\n{optional}\n')
    (tmp_path / "b.js").write_text("export const b = 1;")
    _, text = published(tmp_path, "a.js")
    assert text.startswith(f"const {{ b }} = $late0;\n{optional}\nimport * as $late0 from ")


def test_a_cycle_is_named(tmp_path):
    (tmp_path / "a.js").write_text('import "./b.js";')
    (tmp_path / "b.js").write_text('import "./a.js";')
    with pytest.raises(ImportError, match="a.js -> b.js -> a.js"):
        published(tmp_path, "a.js")


def test_the_executor_needs_only_folders_that_the_wheel_has():
    names = [
        text.rpartition("sourceURL=")[2] for text in published(WEB, "bridge/transport/pyodide.js")
    ]
    assert {name.split("/")[1] for name in names} <= set(FOLDERS)


@pytest.mark.runtimes("node")  # test_wheel.py covers browsers.
def test_node_imports_the_linked_executor(gpu):
    async def import_from(files):
        from onnxide.runtime.transport.pyodide import link

        for name, data in files.items():
            path = link._WEB.parent / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return (await link.import_bridge()).repeatRun(1, 1, 1)

    files = {}
    for folder in FOLDERS:
        files |= read_folder(WEB / folder, f"web/{folder}")
    assert gpu.call(import_from, files) == -1, "it has no such session"
