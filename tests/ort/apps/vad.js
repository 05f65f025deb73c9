import { NonRealTimeVAD } from "@ricky0123/vad-web";

/**
 * How likely it is that each frame of a rising, pulsing tone is speech. It has a hiss, as recordings
 * do: the model takes the logarithm of its spectrum, and that of a silent band is all rounding.
 */
globalThis.perform = async () => {
  const detector = await NonRealTimeVAD.new({
    modelURL: "/vad/silero_vad_legacy.onnx",
    ortConfig: (ort) => (ort.env.wasm.wasmPaths = "/peer/"),
  });
  const sound = Float32Array.from(
    { length: 6 * 1536 },
    (_, i) => 0.3 * Math.sin(i / 400) * Math.sin(i / 15 + i * i * 1e-6) + 0.01 * Math.sin(i ** 3),
  );
  const chances = [];
  for (let start = 0; start < sound.length; start += 1536) {
    const frame = sound.slice(start, start + 1536);
    await detector.frameProcessor.process(frame, ({ probs }) => probs && chances.push(probs));
  }
  return chances;
};
