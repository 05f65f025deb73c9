"""The user's cache of downloads and tools, shared by all checkouts.

An entry is named after a hash of everything that went into it, so it is never out of date.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_root() -> Path:
    if chosen := os.environ.get("ONNXIDE_CACHE"):
        return Path(chosen).resolve()
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "onnxide"


def files_under(folder: Path) -> list[Path]:
    """Every source file below `folder`, in a fixed order."""
    found = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return sorted(path for path in found if path.is_file())


def digest(inputs: Iterable[str | Path]) -> str:
    """A short hash of strings, and of the names and contents of files and folders."""
    state = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            state.update(item.encode() + b"\0")
            continue
        for path in files_under(item) if item.is_dir() else [item]:
            state.update(path.relative_to(item.parent).as_posix().encode() + b"\0")
            state.update(hashlib.sha256(path.read_bytes()).digest())
    return state.hexdigest()[:16]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes out of `path`, by a lock file beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        if sys.platform == "win32":
            import msvcrt

            while True:
                try:
                    msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
                    break
                except OSError:  # It gives up after ten seconds.
                    continue
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fresh(
    folder: Path, key: str, make: Callable[[Path], object], stamp: Path | None = None
) -> Path:
    """Have `make` fill an empty `folder`, unless it has already done so for this `key`."""
    stamp = stamp or Path(f"{folder}.done")
    with locked(stamp.with_suffix("")):
        if not (folder.is_dir() and stamp.is_file() and stamp.read_text() == key):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.write_text(key)
    return folder


def _entry(name: str, inputs: Iterable[str | Path]) -> Path:
    return cache_root() / f"{name}-{digest(inputs)}"


def is_cached(name: str, inputs: Iterable[str | Path]) -> bool:
    return Path(f"{_entry(name, inputs)}.done").is_file()


def cached(name: str, inputs: Iterable[str | Path], make: Callable[[Path], object]) -> Path:
    """The cache's folder for these inputs, filled by `make` the first time."""
    return fresh(_entry(name, inputs), name, make)
