"""The object behind the `gpu` fixture."""

import sys
from pathlib import Path
from urllib.parse import quote

from tests.rig import remote, wire


class RemoteTraceback(Exception):
    """Where an error came from, shown as its cause."""


class Gpu:
    def __init__(self, runtime, time_limit=300):
        self._runtime = runtime
        self.runtime = runtime.kind
        self.time_limit = time_limit

    def call(self, function, /, *args, **kwargs):
        """Run `function`, async or not, where onnxide runs. Return its result or raise its error.

        The modules, constants and other test functions that it names go along with it.
        """
        __tracebackhide__ = True
        reply = self._runtime.exchange(wire.dumps((function, args, kwargs)), self.time_limit)
        result, failure, printed = wire.loads(reply)
        sys.stdout.write(printed)
        if failure:
            error, trace = failure
            raise error from RemoteTraceback(f"in the {self.runtime} runtime\n{trace}")
        return result

    def run(self, model, feeds, *, limits=None, features=None, outputs=None, **load_options):
        """Load `model`, run it once and close it. The CPU fallback is off unless asked for."""
        __tracebackhide__ = True
        load_options.setdefault("cpu_fallback", False)
        model = self.url(model) if isinstance(model, Path) else model
        return self.call(remote.run, model, feeds, limits, features, outputs, load_options)

    def url(self, path):
        """The URL of a folder, with no final slash, or of a file, whose neighbours come along."""
        path = Path(path).absolute()
        folder = path if path.is_dir() else path.parent
        server = self._runtime.server
        prefixes = {mounted: prefix for prefix, mounted in server.mounts.items()}
        prefix = prefixes.get(folder, f"/files/{len(server.mounts)}")
        server.mounts[prefix] = folder
        return server.url + prefix + ("" if path == folder else f"/{quote(path.name)}")

    def take_errors(self):
        """Claim the WebGPU validation errors so far, for a test that provokes them."""
        return self._runtime.take_errors()

    def restart(self):
        """Make the next call start a fresh runtime, for a test that spoils this one."""
        self._runtime.stop()
