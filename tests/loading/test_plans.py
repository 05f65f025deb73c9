"""Saved plans: written by a session or on plain CPython, and run with no Python."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import onnxide
from onnxide.__main__ import main
from onnxide.errors import Error, InputError, LoadError, UnsupportedError
from onnxide.plan.file import _share, file_head
from tests.loading import plans
from tests.loading.plans import branching, branching_feeds, encoder, export, tokens, unpack
from tests.loading.samples import move_out
from tests.rig.models import assert_close, make_model, node, oracle, random_array

SIZES = [tokens(2, 16), tokens(1, 5), tokens(3, 33), tokens(1, 1), tokens(2, 0)]
BRANCHES = [
    branching_feeds([1, 0, 2, 0, 3], 4),
    branching_feeds([-1, -2, 0], 7),
    branching_feeds([0, 0], 0),
]

pytestmark = pytest.mark.runtimes("chromium")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return export(tmp_path_factory.mktemp("encoder"), encoder())


async def run_and_save(model, runs, run_options=None, **options):
    async with await onnxide.load(model) as session:
        for feeds in runs:
            await session.run(feeds, **(run_options or {}))
        return await session.save(**options)


def check(page, host, plan, model, runs):
    found = page.run(host.put("model.plan", plan), *runs)
    assert_close(found, [oracle(model, feeds) for feeds in runs])


def test_the_executor_is_small(dist):
    assert len(gzip.compress((dist / "plan.mjs").read_bytes())) <= 30_000


def test_an_exported_plan_runs_at_new_sizes(page, host, saved):
    check(page, host, saved, encoder(), SIZES)


def test_a_gpu_takes_its_own_programs_and_shares_the_weights(page, host, saved):
    def run_as(software):
        outputs, codes = page.evaluate(
            """async (url, feeds, isFallbackAdapter) => {
                const device = await (await navigator.gpu.requestAdapter()).requestDevice();
                Object.defineProperty(device, "adapterInfo", { value: { isFallbackAdapter } });
                const [codes, create] = [[], device.createShaderModule.bind(device)];
                device.createShaderModule = (shader) => (codes.push(shader.code), create(shader));
                const session = await loadPlan(url, { device });
                return [toPlain(await session.run(toFeeds(feeds))), codes];
            }""",
            host.put("model.plan", saved),
            plans.plain(SIZES[1]),
            software,
        )
        assert_close(plans.arrays(outputs), oracle(encoder(), SIZES[1]))
        return set(codes)

    description, data = unpack(saved)
    for_gpu, for_software = plans.shaders(description), plans.shaders(description["software"])
    assert run_as(software=False) <= for_gpu
    assert run_as(software=True) <= for_software
    assert len(data) == sum(length for _, length in description["data"])


def test_constants_that_only_a_software_adapter_needs_follow_the_rest():
    constants = [np.uint8([1, 2]), np.uint8([3])]
    wanted = {-1: np.uint8([3]), -2: np.uint8([4, 5]), -3: np.uint8([1, 2]), -4: np.uint8([4, 5])}
    assert _share(wanted, constants) == [[-1, 1, 2], [-2, 2, 3], [-3, 2, 0], [-4, 2, 3]]
    assert np.concatenate(constants).tolist() == [1, 2, 3, 4, 5]


def test_export_reads_external_data(tmp_path, saved):
    model = encoder()
    (tmp_path / "weights.data").write_bytes(move_out(model))
    assert len(unpack(export(tmp_path, model))[1]) == len(unpack(saved)[1])


def test_export_guesses_the_channels_of_a_picture(page, host, tmp_path):
    feeds, weights = {"x": random_array((1, 3, 9, 7))}, {"w": random_array((4, 3, 3, 3))}
    free = {"x": ["batch_size", "num_channels", "height", "width"]}
    model = make_model(node("Conv", "x w"), feeds, weights, free=free)
    check(page, host, export(tmp_path, model), model, [feeds])


@pytest.mark.parametrize("runs", [[], [tokens(1, 13)]], ids=["never run", "run once"])
def test_a_session_saves_a_portable_plan(gpu, page, host, runs):
    plan = gpu.call(run_and_save, encoder(), runs)
    needs = unpack(plan)[0]["device"]
    assert (needs["features"], needs["limits"]["maxStorageBuffersPerShaderStage"]) == ([], 8)
    check(page, host, plan, encoder(), SIZES)


def test_a_session_saves_to_a_path_for_its_own_device(gpu, page, host):
    async def save_to_path(model):
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            await run_and_save(model, [], path=f"{folder}/own.plan", portable=False)
            return Path(folder, "own.plan").read_bytes()

    check(page, host, gpu.call(save_to_path, encoder()), encoder(), SIZES[:2])


def test_weights_that_a_run_has_repacked_and_freed_are_saved(gpu, page, host):
    async def save_and_count_freed(model, feeds):
        async with await onnxide.load(model) as session:
            await session.run(feeds)
            freed = [session._compiler.replacement(weight) for weight in range(3)]
            return await session.save(), len(list(filter(None, freed)))

    feeds = {"x": random_array((1, 16, 5, 5))}
    weights = {"kernel": random_array((64, 16, 3, 3), seed=1) / 12}
    weights |= {name: random_array((576, 8), seed=ord(name)) / 24 for name in "qk"}
    nodes = [node("Conv", "x kernel", "c"), node("Flatten", "c", "flat")]
    nodes += [node("MatMul", f"flat {name}", f"{name}_out") for name in "qk"]
    model = make_model(nodes, feeds, weights)
    plan, freed = gpu.call(save_and_count_freed, model, feeds)
    assert freed > 0
    check(page, host, plan, model, [feeds])


def test_branches_loops_and_sizes_from_data(gpu, page, host, tmp_path):
    check(page, host, export(tmp_path, branching()), branching(), BRANCHES)
    check(page, host, gpu.call(run_and_save, branching(), BRANCHES[:1]), branching(), BRANCHES)


def test_values_that_shape_the_program_come_from_runs_or_examples(gpu, page, host, tmp_path):
    runs = [{"x": random_array((3, 4, 5)), "axes": np.int64([axis])} for axis in (2, -3)]
    model = make_model(node("ReduceSum", "x axes"), runs[0])
    check(page, host, gpu.call(run_and_save, model, runs), model, runs)
    np.savez(tmp_path / "feeds.npz", **runs[0])
    plan = export(tmp_path, model, "--example", tmp_path / "feeds.npz")
    check(page, host, plan, model, runs[:1])
    with pytest.raises(UnsupportedError, match="does not cover"):
        check(page, host, plan, model, runs[1:])


def test_a_cache_stays_on_the_gpu(page, host, tmp_path):
    feeds = {"past": np.zeros((1, 2, 0, 4), np.float32), "new": random_array((1, 2, 1, 4))}
    free = {"past": [1, 2, "past", 4], "new": [1, 2, "new", 4]}
    model = make_model(node("Concat", "past new", "present", axis=2), feeds, free=free)
    found = page.evaluate(
        """async (url, feeds) => {
            const session = await loadPlan(url);
            const given = toFeeds(feeds);
            for (let step = 0; step < 5; step++)
                given.past = (await session.run(given, { keep: ["present"] })).present;
            return toPlain({ present: { ...given.past, data: await given.past.getData() } });
        }""",
        host.put("model.plan", export(tmp_path, model, "--keep", "pres*")),
        plans.plain(feeds),
    )
    assert_close(plans.arrays(found), {"present": np.tile(feeds["new"], (1, 1, 5, 1))})


def test_pipelines_compile_while_weights_download_and_it_can_be_cancelled(page, host, saved):
    host.stall_after = len(saved) - 1000
    with pytest.raises(Error, match="cancelled"):
        page.evaluate(
            """async (url) => {
                const device = await (await navigator.gpu.requestAdapter()).requestDevice();
                const controller = new AbortController();
                const create = device.createComputePipelineAsync.bind(device);
                device.createComputePipelineAsync = (descriptor) => {
                    setTimeout(() => controller.abort(), 50);
                    return create(descriptor);
                };
                await loadPlan(url, { device, signal: controller.signal });
            }""",
            host.put("model.plan", saved),
        )
    assert host.hung_up.wait(30)


def test_bytes_progress_and_the_interface(page, host, saved):
    found = page.evaluate(
        """async (url) => {
            const seen = [];
            const bytes = await (await fetch(url)).arrayBuffer();
            const { inputs, close } = await loadPlan(bytes, { onProgress: (...x) => seen.push(x) });
            close();
            return [inputs.map(({ name, type, dims }) => [name, type, dims]), seen.at(-1)];
        }""",
        host.put("model.plan", saved),
    )
    assert found == [[["ids", "int64", ["batch", "length"]]], [len(saved)] * 2]


def test_it_recovers_from_device_loss(page, host, saved):
    found = page.evaluate(
        """async (url, feeds) => {
            const { prototype } = GPUDevice;
            const { createBuffer } = prototype;
            let device;
            prototype.createBuffer = function (descriptor) {
                device = this;
                return createBuffer.call(this, descriptor);
            };
            const session = await loadPlan(url);
            prototype.createBuffer = createBuffer;
            device.destroy();
            await device.lost;
            return toPlain(await session.run(toFeeds(feeds)));
        }""",
        host.put("model.plan", saved),
        plans.plain(SIZES[0]),
    )
    assert_close(plans.arrays(found), oracle(encoder(), SIZES[0]))


def test_what_a_plan_does_not_cover(page, host, saved):
    url = host.put("model.plan", saved)
    with pytest.raises(UnsupportedError, match="does not cover this choice"):
        page.run(url, SIZES[0], outputs=["logits"])
    with pytest.raises(InputError, match="'ids' expects int64"):
        page.run(url, {"ids": np.int32([[1]])})
    with pytest.raises(InputError, match="Gather"):
        page.run(url, {"ids": np.int64([[100]])})
    with pytest.raises(UnsupportedError, match=r"does not cover these inputs: int64\[1, 700000\]"):
        page.evaluate(
            """async (url) => (await loadPlan(url)).run({
                ids: { type: "int64", dims: [1, 700000], data: new BigInt64Array(700000) },
            })""",
            url,
        )


def test_a_device_that_falls_short(page, host, tmp_path):
    flags = ["--limit", "maxStorageBuffersPerShaderStage=9", "--feature", "shader-f16"]
    with pytest.raises(UnsupportedError, match=r"shader-f16, a maxStorage\w+ of 9 \(it has 8\)"):
        page.evaluate(
            """async (url) => {
                const device = await (await navigator.gpu.requestAdapter()).requestDevice();
                await loadPlan(url, { device });
            }""",
            host.put("model.plan", export(tmp_path, encoder(), *flags)),
        )


def test_files_that_are_no_plan(page, host, saved):
    for content, words in [
        (b"", "is empty"),
        (b"<!doctype html><title>Not found</title>", "HTML page"),
        (encoder().SerializeToString(), "ONNX model.*onnxide export"),
        (saved[:10], "truncated"),
        (saved[:100], "truncated"),
        (saved[:-1], "truncated"),
        (saved[:100] + bytes(8) + saved[108:], "damaged"),
    ]:
        with pytest.raises(LoadError, match=words):
            page.run(host.put("model.plan", content))
    with pytest.raises(UnsupportedError, match="version 3.*update onnxide"):
        page.run(host.put("model.plan", saved[:8] + struct.pack("<I", 3) + saved[12:]))


def test_damaged_weights_are_found(page, host, tmp_path):
    """There are three blocks, and a weight that starts in the middle of one."""
    feeds = {"x": np.float32([[1, 2]])}
    weights = {name: random_array((2, 600_001), seed=ord(name)) for name in "ab"}
    nodes = [node("Add", "a b", "sum"), node("MatMul", "x sum", "all"), node("ReduceMax", "all")]
    model = make_model(nodes, feeds, weights)
    plan = export(tmp_path, model)
    check(page, host, plan, model, [feeds])
    for at in (len(plan) - len(unpack(plan)[1]), len(plan) // 2, len(plan) - 1):
        with pytest.raises(LoadError, match="is damaged"):
            page.run(host.put("model.plan", plan[:at] + bytes([plan[at] ^ 1]) + plan[at + 1 :]))


def test_a_session_and_its_tensors_work_behind_proxies(page, host, tmp_path):
    model = make_model(node("Neg", "x"), {"x": np.float32([1, 2])})
    found = page.evaluate(
        """async (url) => {
            const session = new Proxy(await loadPlan(url), {});
            const x = { type: "float32", dims: [2], data: [1, 2] };
            const once = new Proxy((await session.run({ x }, { keep: ["y"] })).y, {});
            const twice = (await session.run({ x: once }, { keep: ["y"] })).y;
            const values = [...(await once.getData()), ...(await twice.getData())];
            once.close();
            return values;
        }""",
        host.put("model.plan", export(tmp_path, model, "--keep", "y")),
    )
    assert found == [-1, -2, 1, 2]


def test_a_plan_of_version_1_still_runs(page, host):
    """Users keep their plans. If this fails, raise the version; do not rewrite the fixture."""
    fixture = json.loads((Path(__file__).parent / "plan-version-1.json").read_text())
    plan = file_head(fixture["description"], version=1) + bytes.fromhex(fixture["data"])
    check(page, host, plan, branching(), BRANCHES)


def test_the_cpu_fallback_cannot_be_saved(gpu, tmp_path, capsys):
    feeds = {"x": np.array(["a"], object)}
    model = make_model(node("StringConcat", "x x", name="join"), feeds)
    with pytest.raises(UnsupportedError, match="(?s)cannot be saved.*join"):
        gpu.call(run_and_save, model, [feeds])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert main(["export", str(tmp_path / "model.onnx")]) == 1
    assert "join" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--size", "width=3"], "no free dimension 'width'; it has ['batch', 'length']"),
        (["--keep", "present*"], "no output matches"),
        (["-o", "no/such/folder/model.plan"], "cannot write"),
    ],
)
def test_wrong_flags(tmp_path, capsys, flags, words):
    (tmp_path / "model.onnx").write_bytes(encoder().SerializeToString())
    assert main(["export", str(tmp_path / "model.onnx"), *flags]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.models
def test_minilm(page, tmp_path, site):
    from onnxide_bench.models.catalogue import MODELS
    from onnxide_bench.models.feeds import sentences

    path = MODELS["minilm"].path()
    assert main(["export", str(path), "-o", str(site / "minilm.plan")]) == 0
    runs = [sentences(1, 13), sentences(2, 9, [9, 4])]
    expected = [oracle(path, feeds) for feeds in runs]
    assert_close(page.run("minilm.plan", *runs), expected, atol=1e-4)
