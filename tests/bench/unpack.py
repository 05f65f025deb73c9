"""The offline host's half of a pack: unpack it, build onnxide from this checkout, run a command.

The benchmark needs only NumPy there, and jinja2 and ml_dtypes to export the plan of `cold`. Tests
also need pytest, pytest-xdist and onnxruntime.
"""

import gzip
import os
import shutil
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from onnxide_build.archives import read_zip, write_zip
from onnxide_build.assets import write_own_archive
from onnxide_build.cache import cache_root, digest, fresh
from onnxide_build.shell import ROOT, WEB, run, say
from onnxide_build.wheels import OWN_SOURCES
from tests.bench.weights import refill_folder


def own_archive_name():
    """A pack's compiled onnxide serves only while the checkout's sources are the same."""
    return f"onnxide-{digest(filter(Path.exists, OWN_SOURCES.values()))}.tgz"


def refill_cases(cases, home):
    """Redraw what these cases need. Gives the folders of models and of jobs."""
    wanted = {f"jobs/{case.name}" for case in cases}
    wanted |= {f"models/{case.model}" for case in cases if isinstance(case.model, str)}

    def refill(name):
        fresh(home / name, "", lambda folder: refill_folder(home / "hollow" / name, folder))

    list(ThreadPoolExecutor().map(refill, wanted))
    return home / "models", home / "jobs"


def _unpack(pack, home):
    def extract(path):
        with tarfile.open(path, "r|xz") as archive:
            archive.extractall(home, filter="data")
        if path.name == "assets.tar.xz":
            list(ThreadPoolExecutor().map(deflate, (home / "stored").iterdir()))

    def deflate(path):
        asset = home / "product" / "assets" / path.name
        if path.suffix == ".zip":
            write_zip(asset, read_zip(path))
        else:
            data = path.read_bytes()
            asset.write_bytes(gzip.compress(data, 6) if path.suffix == ".tgz" else data)

    for shared in ("product/assets", "node_modules"):
        (home / shared).mkdir(parents=True)
    list(ThreadPoolExecutor().map(extract, pack.glob("*.tar.xz")))


def _build(pack, home):
    product, web = home / "product", home / "web"
    if (compiled := pack / own_archive_name()).exists():
        shutil.copyfile(compiled, product / "assets" / "onnxide.tgz")
    else:
        say("onnxide has changed since the pack: as source, it starts and traces more slowly")
        write_own_archive(product / "assets" / "onnxide.tgz", compiled=False)
    shutil.rmtree(web, ignore_errors=True)
    shutil.copytree(WEB, web, ignore=shutil.ignore_patterns("node_modules"))
    run("node", "bundle.mjs", product, cwd=web)
    if (web / "plan" / "index.js").exists():
        esbuild = home / "node_modules" / "@esbuild" / "linux-x64" / "bin" / "esbuild"
        options = ["--bundle", "--minify", "--format=esm", f"--outfile={product / 'plan.mjs'}"]
        run(esbuild, "plan/index.js", *options, cwd=web)


def _prepend(variable, *folders):
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.getenv(variable)]))


def main(pack, verb, *arguments):
    start, pack = time.monotonic(), Path(pack).resolve()
    key = digest(sorted(pack.glob("*.tar.xz")))
    home = fresh(cache_root() / "unpacked", key, lambda folder: _unpack(pack, folder))
    _prepend("PATH", home / "bin")
    _prepend("LD_LIBRARY_PATH", home / "lib")
    _prepend("PYTHONPATH", ROOT, home / "site")
    os.environ["ONNXIDE_NODE"] = str(home / "bin" / "node")
    os.environ["ONNXIDE_NODE_MODULES"] = str(home / "node_modules")
    os.environ["ONNXIDE_BUILD"] = str(home / "product")
    _build(pack, home)
    say(f"ready in {time.monotonic() - start:.1f} s")
    python = [sys.executable, "-u", "-m"]
    processes = str(max(os.cpu_count() - 2, 0))
    command = {
        "bench": [*python, "tests.bench", "--unpacked", str(home), "--time-limit", "90"],
        "pytest": [*python, "pytest", "--runtime", "direct", "-q", "-n", processes],
        "exec": [],
    }[verb] + list(arguments)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
