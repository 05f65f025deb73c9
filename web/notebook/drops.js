// Files and folders that are dropped on the page.

import { messageOf } from "./dom.js";
import { toast } from "./notices.js";

/**
 * Call `onFiles` for files dropped anywhere on the page, and show a target while they hover.
 * @param {(files: File[]) => unknown} onFiles The name of a file from a folder is its path.
 */
export function acceptDrops(onFiles) {
  let depth = 0;
  /**
   * @param {"dragenter" | "dragleave" | "dragover" | "drop"} type
   * @param {(transfer: DataTransfer) => void} handle
   */
  const listen = (type, handle) => {
    /** @param {DragEvent} event */
    const listener = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation(); // An editor would paste the file's bytes as text.
      handle(event.dataTransfer);
      document.body.classList.toggle("dropping", depth > 0);
    };
    window.addEventListener(type, listener, { capture: true });
  };
  listen("dragenter", () => depth++);
  listen("dragleave", () => (depth = Math.max(depth - 1, 0)));
  listen("dragover", (transfer) => (transfer.dropEffect = "copy"));
  listen("drop", (transfer) => {
    depth = 0;
    const found = [...transfer.items].map(async (item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesUnder(entry) : (item.getAsFile() ?? []);
    });
    Promise.all(found).then(
      (files) => onFiles(files.flat()),
      (error) => toast(`That folder could not be read: ${messageOf(error)}`),
    );
  });
}

/**
 * @param {any} entry A file's or a folder's.
 * @returns {Promise<File[]>}
 */
async function filesUnder(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [new File([file], entry.fullPath.slice(1), { type: file.type })];
  }
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return files.flat();
    for (const inner of some) if (!inner.name.startsWith(".")) files.push(await filesUnder(inner));
  }
}
