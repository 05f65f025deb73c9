"""Compressed parts of the offline pack. Compressing takes minutes, so each part is cached."""

import hashlib
import lzma
import tarfile

from tests.models.sources import cached


def archive(name, files, executable=False):
    """The path of a .tar.xz of `files`, which maps a name inside the archive to a file."""
    digest = hashlib.sha256()
    for inner, path in sorted(files.items()):
        digest.update(inner.encode() + hashlib.sha256(path.read_bytes()).digest())

    def make(folder):
        # The branch filter makes x86 machine code about a tenth smaller.
        filters = [{"id": lzma.FILTER_X86}] if executable else []
        filters.append({"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 25})
        with (
            lzma.open(folder / "part.tar.xz", "wb", filters=filters) as stream,
            tarfile.open(fileobj=stream, mode="w", dereference=True) as tar,
        ):
            for inner, path in sorted(files.items()):
                tar.add(path, inner)

    return cached(f".pack-{name}-{digest.hexdigest()[:16]}", make) / "part.tar.xz"
