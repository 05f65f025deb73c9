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

  file: ({ label, accept }, context) =>
    question(context, (resolve) => {
      const { files, place } = context;
      /** @param {File} file */
      const take = (file) => {
        const wanted = place.isConnected && place.hasChildNodes() && matches(file, accept);
        if (wanted) resolve(file.name);
        return wanted;
      };
      files.taker = take;
      const choose = () =>
        chooseFiles({ accept }, (chosen) => {
          files.add(chosen);
          if (!chosen.some(take)) toast(`This cell asks for a file of type ${accept}.`);
        });
      const chooser = button("Choose a file", Upload, choose, "outlined");
      return element("div", { className: "ask-file" }, element("span", {}, label), chooser);
    }),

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
