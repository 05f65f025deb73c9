// Subgroup matrices, an experimental feature that reaches a GPU's matrix units.

export const SUBGROUP_MATRIX = "chromium-experimental-subgroup-matrix";

/**
 * The [M, N, K] of fragments that multiply float16 and sum in float32, or null. The feature's
 * syntax still changes, so a small shader first checks that this browser speaks ours.
 * @param {GPUAdapter} adapter @param {GPUDevice} gpu
 * @returns {Promise<number[] | null>}
 */
export async function findFragment(adapter, gpu) {
  const { subgroupMatrixConfigs, subgroupMinSize, subgroupMaxSize } = /** @type {any} */ (
    adapter.info
  );
  const needed = [SUBGROUP_MATRIX, "shader-f16", "subgroups"];
  if (!needed.every((name) => gpu.features.has(name)) || subgroupMinSize !== subgroupMaxSize)
    return null;
  /** @type {{componentType: string, resultComponentType: string, M: number, N: number, K: number}[]} */
  const configs = Array.from(subgroupMatrixConfigs ?? []);
  const square = configs.filter(
    (each) =>
      each.componentType === "f16" &&
      each.resultComponentType === "f32" &&
      each.M === each.N &&
      each.N === each.K,
  );
  const size = Math.max(
    0,
    ...square.map(({ M }) => M).filter((M) => M <= 16 && M * M >= 8 * subgroupMinSize),
  );
  if (!size) return null;
  gpu.pushErrorScope("validation");
  gpu.createShaderModule({
    code: `enable f16; enable subgroups; enable chromium_experimental_subgroup_matrix;
      diagnostic(off, chromium.subgroup_matrix_uniformity);
      var<workgroup> data: array<vec4<f16>, 256>;
      @compute @workgroup_size(${subgroupMinSize}) fn main(@builtin(subgroup_id) id: u32) {
        let left = subgroupMatrixLoad<subgroup_matrix_left<f16, ${size}, ${size}>, row_major>(&data, id, 4u);
      }`,
  });
  return (await gpu.popErrorScope()) ? null : [size, size, size];
}
