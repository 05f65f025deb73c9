"""The command line that every tool has; see ../catalogue.py."""

import shutil
import sys
import tempfile
import traceback
from pathlib import Path


class RefusedError(Exception):
    """Its text is the whole reason."""


def serve(export):
    """Call `export(architecture, variant, folder)` for each name."""
    for name in sys.argv[2:]:
        _make(export, *name.split("/"))


def source_of(export, architecture, variant):
    """The folder of the export that another is converted from, made first if need be."""
    folder = _make(export, architecture, variant)
    if (folder / "refused.txt").exists():
        raise RefusedError((folder / "refused.txt").read_text(encoding="utf-8"))
    return folder


def _make(export, architecture, variant):
    """A folder appears whole or not at all."""
    folder = Path(sys.argv[1], architecture, variant)
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        work = Path(scratch) / "work"
        work.mkdir()
        try:
            export(architecture, variant, work)
        except (MemoryError, OSError):  # These say nothing of the tool, and may pass.
            raise
        except Exception as error:
            traceback.print_exc()
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            kind = "" if isinstance(error, RefusedError) else f"{type(error).__name__}: "
            reason = " ".join(f"{kind}{error}".split())
            (work / "refused.txt").write_text(reason, encoding="utf-8")
        work.rename(folder)
    return folder
