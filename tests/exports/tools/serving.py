"""The command line that every tool has; see ../catalogue.py."""

import shutil
import sys
import tempfile
import traceback
from pathlib import Path


def serve(export):
    """Call `export(architecture, variant, folder)` for each name. A folder appears whole or not."""
    home, *names = sys.argv[1:]
    Path(home).mkdir(parents=True, exist_ok=True)
    for name in names:
        with tempfile.TemporaryDirectory(prefix=".", dir=home) as scratch:
            work = Path(scratch) / "work"
            work.mkdir()
            try:
                export(*name.split("/"), work)
            except (MemoryError, OSError):  # These say nothing of the tool, and may pass.
                raise
            except Exception as error:
                traceback.print_exc()
                shutil.rmtree(work, ignore_errors=True)
                work.mkdir()
                reason = " ".join(f"{type(error).__name__}: {error}".split())
                (work / "refused.txt").write_text(reason, encoding="utf-8")
            folder = Path(home) / name
            folder.parent.mkdir(exist_ok=True)
            work.rename(folder)
