import { toast } from "./notices.js";
import * as store from "./store.js";

/** The files that the user has dropped, which Python sees in `files/`. Fires "change". */
export class Files extends EventTarget {
  /** @type {Map<string, File>} */
  #files = new Map();
  /** @type {((file: File) => boolean) | undefined} Offers a file to a cell that waits for one. */
  taker;

  get all() {
    return [...this.#files.values()].sort((a, b) => a.name.localeCompare(b.name));
  }

  async restore() {
    // Autosave reports storage that does not work.
    for (const file of await store.listFiles().catch(() => [])) this.#files.set(file.name, file);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {File[]} files */
  add(files) {
    for (const file of files) {
      this.#files.set(file.name, file);
      store.writeFile(file).catch(() => {
        toast(`The browser could not keep ${file.name}. It is here until you reload.`);
      });
    }
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} name */
  async remove(name) {
    await store.deleteFile(name).catch(() => {});
    this.#files.delete(name);
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * Call `onFiles` for files dropped anywhere on the page, and show a target while they hover.
 * @param {(files: File[]) => unknown} onFiles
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
    const isFolder = [...transfer.items].map((item) => item.webkitGetAsEntry()?.isDirectory);
    const items = [...transfer.items].filter((_, index) => !isFolder[index]);
    if (isFolder.includes(true)) toast("Drop the files inside a folder, not the folder.");
    onFiles(items.flatMap((item) => item.getAsFile() ?? []));
  });
}
