"""The uniform packer lays fields out as WGSL does."""

import numpy as np
import pytest

from onnxide.codegen.uniforms import Uniforms
from tests.rig.remote import device


def offsets(*types):
    """The byte at which each field starts, found by marking its first component."""
    uniforms = Uniforms()
    for mark, wgsl_type in enumerate(types, 1):
        if isinstance(wgsl_type, tuple):
            uniforms.add_array("field", wgsl_type[0], [mark] + [0] * (wgsl_type[1] - 1))
        else:
            count = int(wgsl_type[3]) if wgsl_type.startswith("vec") else 1
            uniforms.add("field", wgsl_type, mark, *[0] * (count - 1))
    return (np.flatnonzero(np.array(uniforms.words, "<u4").view("<u2")) * 2).tolist()


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (["f16", "f16", "f16", "u32"], [0, 2, 4, 8]),
        (["f16", "vec2<f16>", "f16", "vec4<f16>"], [0, 4, 8, 16]),
        (["u32", "vec3<f16>", "f16", "f16"], [0, 8, 14, 16]),
        (["f16", "vec2<u32>", "vec3<f32>", "f16"], [0, 8, 16, 28]),
        (["f16", ("f16", 9), "f16"], [0, 16, 48]),
        ([("f16", 8), ("i32", 5), "f16"], [0, 16, 48]),
    ],
)
def test_offsets(types, expected):
    assert offsets(*types) == expected


def test_a_vector_needs_all_its_components():
    with pytest.raises(TypeError, match="cannot be made of 2 components"):
        Uniforms().add("field", "vec3<f16>", 1, 2)


def mixed_struct(scalar):
    """Fields of every form, and for each component the WGSL that reads it and its value."""
    uniforms, reads = Uniforms(), []

    def fresh(count):
        values = np.arange(len(reads), len(reads) + count) + 0.5
        halves = scalar == "f16"
        return values.astype("f2" if halves else "f4").view("u2" if halves else "u4").tolist()

    for count in (1, 9, 3, 1, 2, 5, 1, 4, 1, 8, 2, 1, 3, 1, 6):
        if count > 4:
            name = uniforms.add_array("field", scalar, fresh(count))
            for i in range(count):
                row = f"[{i // 8}][{i // 4 % 2}]" if scalar == "f16" else f"[{i // 4}]"
                reads.append(f"{name}{row}[{i % 4}]")
        elif count > 1:
            name = uniforms.add("field", f"vec{count}<{scalar}>", *fresh(count))
            reads += [f"{name}[{i}]" for i in range(count)]
        else:
            reads.append(uniforms.add("field", scalar, *fresh(1)))
    return uniforms, reads


async def read_uniforms(code, words, count):
    from pyodide.code import run_js
    from pyodide.ffi import to_js

    dispatch = run_js("""async (code, words, count) => {
        const adapter = await navigator.gpu.requestAdapter();
        const requiredFeatures = code.startsWith("enable f16") ? ["shader-f16"] : [];
        const device = await adapter.requestDevice({ requiredFeatures });
        const [UNIFORM, STORAGE, FROM, TO, MAP] = [64, 128, 4, 8, 1];
        const size = 4 * count;
        const input = device.createBuffer({ size: 4096, usage: UNIFORM | TO });
        const output = device.createBuffer({ size, usage: STORAGE | FROM });
        const staging = device.createBuffer({ size, usage: MAP | TO });
        device.queue.writeBuffer(input, 0, new Uint32Array(words));
        const compute = { module: device.createShaderModule({ code }) };
        const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute });
        const entries = [input, output].map((resource, binding) => ({ binding, resource }));
        const layout = pipeline.getBindGroupLayout(0);
        const encoder = device.createCommandEncoder();
        const pass = encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
        pass.dispatchWorkgroups(1);
        pass.end();
        encoder.copyBufferToBuffer(output, 0, staging, 0, size);
        device.queue.submit([encoder.finish()]);
        await staging.mapAsync(MAP);
        const values = [...new Float32Array(staging.getMappedRange())];
        device.destroy();
        return values;
    }""")
    return list(await dispatch(code, to_js(words), count))


async def has_f16():
    return "shader-f16" in (await device()).features


@pytest.mark.runtimes("chromium", "node")
@pytest.mark.parametrize("scalar", ["f32", "f16"])
def test_a_shader_finds_every_component(gpu, scalar):
    if scalar == "f16" and not gpu.call(has_f16):
        pytest.skip("the adapter has no shader-f16")
    uniforms, reads = mixed_struct(scalar)
    fields = ", ".join(f"{name}: {wgsl_type}" for name, wgsl_type in uniforms.fields.items())
    stores = " ".join(f"found[{i}] = f32({read});" for i, read in enumerate(reads))
    code = f"""{"enable f16;" if scalar == "f16" else ""}
        struct Uniforms {{ {fields} }}
        @group(0) @binding(0) var<uniform> u: Uniforms;
        @group(0) @binding(1) var<storage, read_write> found: array<f32>;
        @compute @workgroup_size(1) fn main() {{ {stores} }}"""
    found = gpu.call(read_uniforms, code, uniforms.words, len(reads))
    assert found == [i + 0.5 for i in range(len(reads))]
