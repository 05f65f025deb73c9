"""Pictures and the page's own buffers, through Python. test_page.py has JavaScript's side."""

import base64
import struct
import zlib

import numpy as np
import pytest
from onnx import helper

import onnxide
from onnxide.errors import ClosedError, InputError
from tests.rig.models import make_model, node, oracle, random_array
from tests.rig.remote import device, raises

PHOTO = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
SMALL_PAGES = {"maxStorageBufferBindingSize": 1024}
in_browsers = pytest.mark.runtimes("chromium", "firefox")


def resized(pixels, height, width):
    """By onnxruntime's antialiased Resize, which is Pillow's bilinear filter."""
    feeds = {"x": pixels.transpose(2, 0, 1)[None] / np.float32(255)}
    resize = node("Resize", ["x", "", "", "sizes"], mode="linear", antialias=1, exclude_outside=1)
    return oracle(make_model(resize, feeds, {"sizes": np.int64([1, 3, height, width])}), feeds)["y"]


def png(pixels):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


async def from_image(source, limits=None, **options):
    return await (await (await device(limits)).from_image(source, **options)).numpy()


@pytest.mark.parametrize("size", [(45, 70), (9, 16), (100, 151), (7, 99), (1, 2)])
def test_resizing_filters(gpu, size):
    found = gpu.call(from_image, PHOTO, height=size[0], width=size[1])
    np.testing.assert_allclose(found, resized(PHOTO, *size), atol=1e-4, strict=True)


def test_fits(gpu):
    cover = gpu.call(from_image, PHOTO, width=30, height=45, fit="cover")
    np.testing.assert_allclose(cover, resized(PHOTO[:, 20:50], 45, 30), atol=1e-5)
    contain = gpu.call(from_image, PHOTO, width=14, height=14, fit="contain", mean=0.5)
    bars = np.pad(resized(PHOTO, 9, 14), [(0, 0), (0, 0), (2, 3), (0, 0)])
    np.testing.assert_allclose(contain, bars - 0.5, atol=1e-4)
    assert gpu.call(from_image, PHOTO[..., 0], width=28).shape == (1, 3, 18, 28)


@pytest.mark.parametrize("limits", [None, SMALL_PAGES], ids=["whole", "paged"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("kind", ["float32", "float16", "uint8", "int32"])
def test_types_and_layouts(gpu, kind, layout, limits):
    pixels = PHOTO[:21, :23]
    scale = {"mean": np.float32([0.5, 0.25, 0]), "std": (0.5, 1, 2)} if "float" in kind else {}
    expected = (pixels / 255 - scale["mean"]) / scale["std"] if scale else pixels
    expected = (expected.transpose(2, 0, 1) if layout == "nchw" else expected)[None].astype(kind)
    found = gpu.call(from_image, pixels, limits, type=kind, layout=layout, **scale)
    np.testing.assert_allclose(
        found, expected, atol=1e-3 if kind == "float16" else 1e-6, strict=True
    )


@in_browsers
def test_a_picture_past_the_largest_texture_or_shrunk_to_a_dot(gpu):
    stripes = np.zeros((2, 20_000, 3), np.uint8)
    stripes[:, :10_000:2] = 255
    for width in (400, 4):
        found = gpu.call(from_image, stripes, width=width, height=1)
        np.testing.assert_allclose(found, resized(stripes, 1, width), atol=0.02)


SOURCES = """async (kind, url) => {
    const image = Object.assign(new Image(), { src: url });
    if (kind === "loading image") return image;
    await image.decode();
    const { width, height } = image;
    const canvas = kind === "OffscreenCanvas"
        ? new OffscreenCanvas(width, height)
        : Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    if (kind === "ImageData") return context.getImageData(0, 0, width, height);
    if (kind === "ImageBitmap") return createImageBitmap(image);
    if (kind === "VideoFrame") return new VideoFrame(canvas, { timestamp: 0 });
    if (kind === "Blob") return (await fetch(url)).blob();
    return kind === "image" ? image : canvas;
}"""
KINDS = "image,loading image,canvas,OffscreenCanvas,ImageData,ImageBitmap,VideoFrame,Blob,bytes"


@in_browsers
@pytest.mark.parametrize("kind", KINDS.split(","))
def test_sources(gpu, kind):
    async def convert(file):
        from pyodide.code import run_js

        url = f"data:image/png;base64,{base64.b64encode(file).decode()}"
        source = file if kind == "bytes" else await run_js(SOURCES)(kind, url)
        return await from_image(source, type=np.uint8, layout="nhwc")

    np.testing.assert_array_equal(gpu.call(convert, png(PHOTO))[0], PHOTO)


async def kept(array, grown=None, limits=None):
    """`array` on the GPU. With `grown`, by a Concat on that axis."""
    where = await device(limits)
    tensor = await where.tensor(array)
    if grown is None:
        return tensor
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    # A cache that grows is stored with its growing axis outermost.
    nodes = [helper.make_node("Concat", ["past", "new"], ["y"], axis=grown)]
    shape = ["n" if axis == grown else extent for axis, extent in enumerate(array.shape)]
    inputs = [helper.make_tensor_value_info(name, kind, shape) for name in ("past", "new")]
    inputs[1].type.tensor_type.shape.dim[grown].dim_param = "m"
    graph = helper.make_graph(nodes, "", inputs, [helper.make_tensor_value_info("y", kind, None)])
    past, new = np.split(array, [2], grown)
    async with await onnxide.load(helper.make_model(graph), device=where) as session:
        feeds = {"past": await where.tensor(past), "new": new}
        return (await session.run(feeds, keep=["y"]))["y"]


async def drawn(array, context=None, grown=None, **options):
    import js

    canvas = js.document.createElement("canvas")
    if context:
        canvas.getContext(context)
    await (await kept(array, grown)).draw(canvas, **options)
    size = canvas.width, canvas.height
    copy = js.OffscreenCanvas.new(*size).getContext("2d")
    copy.drawImage(canvas, 0, 0)
    data = copy.getImageData(0, 0, *size).data.to_bytes()
    return np.frombuffer(data, np.uint8).reshape(size[1], size[0], 4)


RGBA = np.dstack([PHOTO, np.full(PHOTO.shape[:2], 255, np.uint8)])
GREY = RGBA[..., [0, 0, 0, 3]]
PLANES = PHOTO.transpose(2, 0, 1)[None]
HOLES = RGBA * (PHOTO[..., :1] > 99)
DRAWINGS = {
    "planes": (PLANES / np.float32(255), {}, RGBA),
    "grown": (PLANES / np.float32(255), {"grown": 3}, RGBA),
    "bytes": (PHOTO, {}, RGBA),
    "alpha": (HOLES, {}, HOLES),
    "2d canvas": (HOLES, {"context": "2d"}, HOLES),
    "halves": ((PLANES[:, :1] / 127.5 - 1).astype(np.float16), {"low": -1}, GREY),
    "labels": (PHOTO[..., 0].astype(np.int64) - 99, {"low": -99, "high": 156}, GREY),
    "clamped": (np.float32([[-5, 7]]), {}, np.uint8([[[0, 0, 0, 255], [255] * 4]])),
    "one pixel": (PLANES[..., :1, :1], {}, RGBA[:1, :1]),
    "layout": (PHOTO[:3, :5], {"layout": "nhwc"}, RGBA[:3, :5]),
}


@in_browsers
@pytest.mark.parametrize("name", DRAWINGS)
def test_draw(gpu, name):
    array, options, expected = DRAWINGS[name]
    np.testing.assert_array_equal(gpu.call(drawn, array, **options), expected)


@pytest.mark.runtimes("chromium", "firefox", "node")
@pytest.mark.parametrize("usage", ["copies", "storage"])
@pytest.mark.parametrize(
    ("kind", "grown", "limits"),
    [("float32", None, None), ("float32", 1, SMALL_PAGES), ("uint8", 2, None), ("int64", 1, None)],
)
def test_buffers_out_and_in(gpu, usage, kind, grown, limits):
    async def round_trip(array):
        import js

        where, flags = await device(limits), js.GPUBufferUsage
        usages = flags.STORAGE if usage == "storage" else flags.COPY_SRC | flags.COPY_DST
        buffer = where.gpu_device.createBuffer(size=4096, usage=usages)
        await (await kept(array, grown, limits)).copy_to(buffer)
        back = await where.tensor(type=kind, dims=array.shape, gpu_buffer=buffer)
        await (await where.tensor(np.zeros_like(array))).copy_to(buffer)  # `back` never changes.
        return await back.numpy()

    array = random_array((3, 11, 13), kind)
    np.testing.assert_array_equal(gpu.call(round_trip, array), array, strict=True)


def test_data_is_uploaded_once_and_fed_often(gpu):
    async def twice(model):
        async with await onnxide.load(model) as session:
            x = await session.device.tensor([1, 2, 3, 4], type=np.float32, dims=[2, 2])
            return [(await session.run({"x": x}))["y"].tolist() for _ in range(2)]

    model = make_model(node("Neg", "x"), {"x": random_array((2, 2))})
    assert gpu.call(twice, model) == [[[-1, -2], [-3, -4]]] * 2


@in_browsers
def test_mistakes_are_named_and_leak_nothing(gpu):
    async def mistakes():
        import js

        where = await onnxide.request_device()
        for source, options, words in [
            ("photo.png", {}, "not str"),
            (b"not a picture", {}, "could not be read"),
            (js.Object.new(), {}, "must be an image"),
            (js.document.createElement("video"), {}, "no frame yet"),
            (PHOTO[:0], {}, "empty"),
            (PHOTO, {"width": 2.5}, "width must be a whole number"),
            (PHOTO, {"fit": "crop"}, "fill, cover, contain"),
            (PHOTO, {"std": [1, 2]}, "red, green and blue"),
            (PHOTO, {"mean": 1, "type": "uint8"}, "float type"),
        ]:
            with raises(InputError, words):
                await where.from_image(source, **options)
        with raises(InputError, "dims do not fit"):
            await where.tensor(PHOTO, dims=[2])
        tensor, flags = await where.tensor(PHOTO[..., :2]), js.GPUBufferUsage
        with raises(InputError, r"\[45, 70, 2\] is not one picture"):
            await tensor.draw(js.OffscreenCanvas.new(1, 1))
        for size, usage, words in [(8, flags.STORAGE, "8 bytes"), (8000, flags.UNIFORM, "usage")]:
            with raises(InputError, words):
                await tensor.copy_to(where.gpu_device.createBuffer(size=size, usage=usage))
        tensor.close()
        with raises(ClosedError):
            await tensor.draw(js.OffscreenCanvas.new(1, 1))
        assert where.memory().live == 0

    gpu.call(mistakes)


PLAYING = """async () => {
    const scene = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
    const context = scene.getContext("2d");
    const painter = setInterval(() => {
        Object.assign(context, { fillStyle: "#c83264" }).fillRect(0, 0, 64, 24);
        Object.assign(context, { fillStyle: "#fff" }).fillRect(0, 24, 64, 24);
    }, 20);
    const video = Object.assign(document.createElement("video"), { muted: true });
    video.srcObject = scene.captureStream();
    await video.play();
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    clearInterval(painter);
    return video;
}"""


@in_browsers
def test_a_video(gpu):
    async def convert():
        from pyodide.code import run_js

        return await from_image(await run_js(PLAYING)(), type="uint8", layout="nhwc")

    found = gpu.call(convert)
    assert found.shape == (1, 48, 64, 3)
    np.testing.assert_allclose(found[0, [5, 40], 9], [[200, 50, 100], [255] * 3], atol=3)
