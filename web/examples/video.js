// Frames from a video go through a model to a canvas, and never leave the GPU.

import { load, support } from "../onnxide.mjs";

/** @import { Session } from "onnxide" */

/** @param {string} selector */
const find = (selector) => document.querySelector(selector);
const [video, canvas, status] = ["video", "canvas", "#status"].map(find);

/** @param {Session} session */
async function showFrame(session) {
  const width = session.device.info.isFallbackAdapter ? 320 : 640;
  const picture = await session.device.fromImage(video, { width });
  // Closing a tensor hands its buffer to the next frame.
  const { drawing } = await session
    .run({ picture }, { keep: ["drawing"] })
    .finally(() => picture.close());
  await drawing.draw(canvas).finally(() => drawing.close());
}

/** @param {Session} session */
async function showFrames(session) {
  for (let frames = 1; ; frames++) {
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    const start = performance.now();
    try {
      await showFrame(session);
      say(`Frame ${frames}: ${(performance.now() - start).toFixed(1)} ms`);
    } catch (error) {
      fail(error);
    }
  }
}

/** @param {MediaStream | Blob} source */
async function play(source) {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  URL.revokeObjectURL(video.src);
  video.srcObject = source instanceof MediaStream ? source : null;
  if (source instanceof Blob) video.src = URL.createObjectURL(source);
  await video.play();
}

/** @param {string} text */
function say(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("failed", failed);
}

/** @param {Error} error */
const fail = (error) => say(error.message, true);

async function main() {
  const { ok, reason } = await support();
  if (!ok) return say(`This page cannot run here: ${reason}.`, true);
  const session = await load("ink.onnx");
  find("#camera").onclick = () =>
    navigator.mediaDevices.getUserMedia({ video: true }).then(play).catch(fail);
  find("#open").onclick = () => find("#file").click();
  find("#file").onchange = ({ target }) => target.files[0] && play(target.files[0]).catch(fail);
  find("#camera").disabled = find("#open").disabled = false;
  say("Ready");
  await showFrames(session);
}

main().catch(fail);
