"""Compare the checkout's shaders and dispatch counts with those of another revision."""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from onnxide_build.cache import cached
from onnxide_build.shell import ROOT, run


def recorded(root, folder):
    environment = os.environ | {"PYTHONPATH": str(root / "pkg")}
    command = [sys.executable, "-m", "tests.shaders.record", folder / "record.json"]
    subprocess.run(command, cwd=root, env=environment, check=True)


def of_revision(revision):
    commit = run("git", "rev-parse", f"{revision}^{{commit}}", cwd=ROOT).strip()

    def make(folder):
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "source.tar")
            run("git", "archive", "--output", archive, commit, cwd=ROOT)
            with tarfile.open(archive) as source:
                source.extractall(scratch, filter="data")
            recorded(Path(scratch), folder)

    return json.loads((cached("shaders", [commit], make) / "record.json").read_text())


def of_checkout():
    with tempfile.TemporaryDirectory() as scratch:
        recorded(ROOT, Path(scratch))
        return json.loads(Path(scratch, "record.json").read_text())


def show(name, old, new, *, text):
    before, after = Counter(old["dispatches"]), Counter(new["dispatches"])
    changes = [f"-{n} {label}" for label, n in (before - after).items()]
    changes += [f"+{n} {label}" for label, n in (after - before).items()]
    gone, come = (
        [code for code in a["shaders"] if code not in b["shaders"]]
        for a, b in ((old, new), (new, old))
    )
    counts = f"{before.total()} -> {after.total()} dispatches"
    print(f"{name}: {counts}, {len(come)} other shaders", *changes, sep=", ")
    if text:
        lines = ("\n".join(codes).splitlines() for codes in (gone, come))
        print(*difflib.unified_diff(*lines, n=1, lineterm=""), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="build.py shaders", description=__doc__)
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("--show", metavar="NAME", help="print the diff of the cases with this name")
    arguments = parser.parse_args()
    old, new = of_revision(arguments.revision), of_checkout()
    both = [name for name in new if name in old]
    keys = ("dispatches", "shaders")
    changed = [name for name in both if any(old[name][key] != new[name][key] for key in keys)]
    for name in changed:
        show(name, old[name], new[name], text=bool(arguments.show) and arguments.show in name)
    before, after = (sum(side[name]["seconds"] for name in both) for side in (old, new))
    print(f"{len(changed)} of {len(both)} differ; tracing took {before:.1f} s, now {after:.1f} s")
    return bool(changed)


sys.exit(main())
