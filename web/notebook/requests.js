// What a running cell can ask of the page. The other end is python/notebook.py.

import { CornerDownLeft, Upload } from "lucide";
import { button, chooseFiles, download, element, icon } from "./dom.js";
import { toast } from "./notices.js";

/**
 * @typedef {object} Context
 * @property {HTMLElement} place Where a question appears.
 * @property {import("./files.js").Files} files
 * @property {AbortSignal} signal Aborts when the cell ends.
 */

/** @type {Record<string, (details: any, context: Context) => Promise<unknown>>} */
export const requests = {
  text: ({ label }, context) =>
    question(context, (resolve) => {
      const input = element("input", { type: "text", ariaLabel: label || "Input" });
      const send = element("button", { className: "icon-only", ariaLabel: "Send" });
      send.append(icon(CornerDownLeft));
      const form = element("form", { className: "ask-text" }, label, input, send);
      form.onsubmit = (event) => {
        event.preventDefault();
        resolve(input.value);
      };
      return form;
    }),

  async file({ label, accept }, context) {
    const { files, place } = context;
    const wants = (/** @type {File} */ file) => place.isConnected && matches(file, accept);
    const taker = { wants, take: (/** @type {File} */ _file) => {} };
    /** @param {File[]} chosen */
    const onChosen = async (chosen) => {
      const file = (await files.add(chosen)).find(wants);
      if (file) taker.take(file);
      else toast(`This cell asks for a file of type ${accept}.`);
    };
    files.takers.add(taker);
    return question(context, (resolve) => {
      taker.take = (file) => resolve(file.name);
      const choose = () => chooseFiles({ accept }, onChosen);
      const chooser = button("Choose a file", Upload, choose, "outlined");
      return element("div", { className: "ask-file" }, element("span", {}, label), chooser);
    }).finally(() => files.takers.delete(taker));
  },

  download: async ({ name, content }) => download(name, content),

  // Workers have no audio decoder.
  async audio({ content, rate }) {
    const decoded = await new OfflineAudioContext(1, 1, rate).decodeAudioData(content.buffer);
    const mixer = new OfflineAudioContext(1, decoded.length, rate);
    const source = new AudioBufferSourceNode(mixer, { buffer: decoded });
    source.connect(mixer.destination);
    source.start();
    return (await mixer.startRendering()).getChannelData(0);
  },
};

/**
 * Show a form under the cell until it is answered or the cell ends.
 * @param {Context} context
 * @param {(resolve: (answer: string) => void) => HTMLElement} build
 */
async function question({ place, signal }, build) {
  signal.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers();
  const form = build(resolve);
  signal.addEventListener("abort", () => reject(signal.reason));
  place.append(form);
  // Never take the keyboard from someone who is typing.
  if (!document.activeElement?.closest(".cm-editor, input, dialog")) {
    form.querySelector(/** @type {"input"} */ ("input, button"))?.focus();
  }
  return promise.finally(() => form.remove());
}

/**
 * @param {File} file
 * @param {string} accept As in `<input accept>`.
 */
function matches(file, accept) {
  return accept.split(",").some((entry) => {
    const pattern = entry.trim().toLowerCase();
    if (pattern.startsWith(".")) return file.name.toLowerCase().endsWith(pattern);
    return file.type.startsWith(pattern.replace("*", ""));
  });
}
