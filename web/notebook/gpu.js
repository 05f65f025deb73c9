// Says which GPU the page has, or why it has none.

import { byId, element } from "./dom.js";
import { banner } from "./notices.js";

const STILL_WORKS = "Python cells still run; models do not.";

export async function reportGpu() {
  const adapter = await navigator.gpu
    ?.requestAdapter({ powerPreference: "high-performance" })
    .catch(() => null);
  if (adapter) return describe(adapter);
  const [heading, advice] = explainAbsence();
  banner("gpu", heading, `${advice} ${STILL_WORKS}`);
  byId("gpu").dataset.kind = "none";
  byId("gpu-name").textContent = "No GPU";
  byId("gpu-kind").textContent = "WebGPU is not available";
  byId("gpu-details").replaceChildren(element("p", {}, `${heading}. ${advice}`));
}

function explainAbsence() {
  if (!window.isSecureContext) {
    return [
      "WebGPU needs a secure page",
      "Browsers offer it only over HTTPS and on localhost. Open this page at one of those.",
    ];
  }
  if (!navigator.gpu) {
    return [
      "This browser has no WebGPU",
      "Open this page in a current Chrome, Edge, Safari or Firefox. In Firefox on Linux, turn on " +
        "dom.webgpu.enabled in about:config.",
    ];
  }
  return [
    "WebGPU found no graphics adapter",
    "Turn on graphics acceleration in the browser's settings and update the graphics driver. In " +
      "Chrome on Linux, also turn on chrome://flags/#enable-unsafe-webgpu.",
  ];
}

/** @param {GPUAdapter} adapter */
function describe({ info, features, limits }) {
  const name = info.description || `${info.vendor} ${info.architecture}`.trim() || "Unnamed GPU";
  const software = info.isFallbackAdapter;
  byId("gpu").dataset.kind = software ? "software" : "hardware";
  byId("gpu-name").textContent = name;
  byId("gpu-kind").textContent = software ? "Software adapter: slow" : "WebGPU";
  const mebibytes = (/** @type {number} */ bytes) => `${Math.round(bytes / 2 ** 20)} MiB`;
  const facts = {
    Adapter: software ? `${name}, emulated on the CPU` : name,
    "Largest buffer": mebibytes(limits.maxBufferSize),
    "Largest binding": mebibytes(limits.maxStorageBufferBindingSize),
    "Buffers in a shader": String(limits.maxStorageBuffersPerShaderStage),
    "Workgroup memory": `${limits.maxComputeWorkgroupStorageSize / 1024} KiB`,
  };
  const rows = Object.entries(facts).flatMap(([term, value]) => [
    element("dt", {}, term),
    element("dd", {}, value),
  ]);
  const chips = [...features].sort().map((feature) => element("li", {}, feature));
  byId("gpu-details").replaceChildren(
    element("dl", {}, ...rows),
    element("h3", {}, "Features"),
    element("ul", { className: "chips" }, ...chips),
  );
}
