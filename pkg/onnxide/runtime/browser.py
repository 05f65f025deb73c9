"""What the browser offers, and what it has kept."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnxide.errors import DeviceError
from onnxide.runtime import bridge, transport


class Support(NamedTuple):
    ok: bool
    reason: str | None
    """If not: the cause, and what the visitor can do."""
    adapter: dict[str, Any] | None

    def __bool__(self) -> bool:
        return self.ok


class CachedFile(NamedTuple):
    url: str
    """Without its query."""
    bytes: int
    last_used: float
    """As `time.time()` gives it."""


async def support() -> Support:
    """Whether models can run here. It downloads nothing."""
    try:
        await transport.connect()
        reply, _ = await bridge.call("support", {})
    except DeviceError as error:
        return Support(False, str(error), None)
    return Support(**reply)


async def cached_files() -> list[CachedFile]:
    """The files that `cache=True` has kept, most recently used first."""
    await transport.connect()
    files, _ = await bridge.call("cachedFiles", {})
    return [CachedFile(file["url"], file["bytes"], file["lastUsed"] / 1000) for file in files]


async def clear_cache(url: str | None = None) -> None:
    """Remove the kept file of one URL, or else all kept files and compiled plans."""
    await transport.connect()
    await bridge.call("clearCache", {"url": None if url is None else str(url)})
