"""A visitor to a site that serves the unpacked npm tarball, under a strict policy."""

import tarfile
from http import HTTPStatus

from onnxide_build.server import Handler, Server
from tests.loading.plans import arrays, plain

POLICY = {"Content-Security-Policy": "default-src 'self' 'wasm-unsafe-eval'; img-src data:"}

_SCRIPT = """
const ARRAYS = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array, bool: Uint8Array };
const each = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, convert(value)]));
const revive = ({ type, dims, data }) =>
  ({ type, dims, data: ARRAYS[type].from(data, type === "int64" ? BigInt : Number) });
window.run = async (session, feeds) =>
  each(await session.run(each(feeds, revive)), (x) => ({ ...x, data: Array.from(x.data, Number) }));
window.workers = [];
window.Worker = class extends Worker {
  constructor(...args) {
    super(...args);
    workers.push(this);
  }
};
window.outcome = (promise) => promise.then(() => null, (error) => [error.code, error.message]);
Object.assign(window, await import("./onnxide/onnxide.mjs"));
"""


class _Logging(Handler):
    def do_GET(self):
        self.server.requested.append(self.path)
        super().do_GET()

    do_HEAD = do_GET

    def begin(self, status: HTTPStatus, length, headers):
        if self.path.endswith((".onnx", ".data")):  # As a server that sends no validator.
            headers = {name: value for name, value in headers.items() if name != "ETag"}
        super().begin(status, length, headers)


def unpack(dist, folder):
    """The folder of the package, as npm would install it."""
    with tarfile.open(next(dist.glob("onnxide-*.tgz"))) as archive:
        archive.extractall(folder, filter="data")
    return folder / "package"


class Site(Server):
    def __init__(self, package, folder, headers=POLICY):
        super().__init__({"/": folder, "/onnxide": package}, headers=headers, handler=_Logging)
        self.folder = folder
        self.requested = []
        (folder / "index.html").write_text('<!doctype html><link rel="icon" href="data:,">')
        (folder / "main.js").write_text(_SCRIPT)

    def put(self, name, content):
        content = content if isinstance(content, bytes) else content.SerializeToString()
        (self.folder / name).write_bytes(content)

    def visit(self, context):
        self.requested.clear()
        return Visit(self, context.new_page())

    @property
    def served_python(self):
        """Whether the latest visit has fetched anything of Python."""
        return any("/assets/" in path for path in self.requested)


class Visit:
    def __init__(self, site, page):
        self.page, self.evaluate = page, page.evaluate
        page.goto(site.url)
        page.evaluate("import('./main.js').then(() => {})")

    def load(self, name, **options):
        script = "async ([name, options]) => void (window.session = await load(name, options))"
        self.evaluate(script, [name, options])

    def run(self, feeds):
        return arrays(self.evaluate("(feeds) => run(session, feeds)", plain(feeds)))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        # Plans are written behind the runs. Wait until the store has stopped changing.
        self.evaluate("""async () => {
            const store = await caches.open("onnxide-plans");
            const state = async () => (await store.keys()).map((key) => [key.url, ...key.headers]);
            for (let before, now; (now = `${await state()}`) !== before; before = now)
                await new Promise((resolve) => setTimeout(resolve, 150));
        }""")
        self.page.close()
