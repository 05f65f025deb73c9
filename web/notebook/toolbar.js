// The title, Python's state, and the commands that act on a whole notebook.

import {
  Download,
  Ellipsis,
  Eraser,
  FolderOpen,
  Keyboard,
  Play,
  RotateCcw,
  Square,
  SunMoon,
  Trash2,
  Undo2,
} from "lucide";
import { button, byId, chooseFiles, element } from "./dom.js";
import { showDialog } from "./dialogs.js";
import { preferences } from "./preferences.js";
import { findExample } from "./workspace.js";

const STATES = {
  starting: "Starting Python",
  ready: "Ready",
  running: "Running",
  waiting: "Waiting for you",
  failed: "Python stopped",
};

/**
 * @param {import("./workspace.js").Workspace} workspace
 * @param {import("./kernel.js").Kernel} kernel
 */
export function setUpToolbar(workspace, kernel) {
  const menu = byId("menu");
  const stop = button("Stop", Square, () => kernel.stop(), "collapsible");
  const more = button("More", Ellipsis, () => {}, "icon-only");
  more.popoverTargetElement = menu;
  byId("actions").append(
    button("Run all", Play, () => workspace.current?.runAll(), "primary collapsible"),
    stop,
    button("Restart", RotateCcw, () => kernel.start(), "collapsible"),
    more,
  );

  const openFile = () => chooseFiles({ accept: ".ipynb" }, (files) => workspace.receive(files));
  const reset = button("Reset example", Undo2, () => workspace.discard());
  const remove = button("Delete notebook", Trash2, () => workspace.discard(), "danger");
  menu.append(
    button("Open .ipynb", FolderOpen, openFile),
    button("Save as .ipynb", Download, () => workspace.download()),
    element("hr"),
    button("Clear outputs", Eraser, () => workspace.current?.clearOutputs()),
    reset,
    remove,
    element("hr"),
    button("Switch light and dark", SunMoon, toggleTheme),
    button("Keyboard shortcuts", Keyboard, () => showDialog("shortcuts-dialog")),
  );
  menu.addEventListener("click", () => menu.hidePopover(), { capture: true });
  document.documentElement.dataset.theme = preferences.get("theme") ?? "";

  const title = /** @type {HTMLInputElement} */ (byId("title"));
  title.oninput = () => workspace.rename(title.value);
  title.onchange = () => title.blur();
  workspace.addEventListener("change", () => {
    if (!workspace.current) return;
    const { id, notebook } = workspace.current.autosave;
    if (document.activeElement !== title) title.value = notebook.title;
    document.title = `${notebook.title} · onnxide`;
    remove.hidden = title.readOnly = Boolean(findExample(id));
    reset.hidden = !remove.hidden;
  });

  kernel.addEventListener("change", () => {
    const status = byId("status");
    if (status.dataset.state !== kernel.state) {
      status.dataset.state = kernel.state;
      status.replaceChildren(element("span", {}, STATES[kernel.state]));
    }
    stop.disabled = !kernel.isBusy;
  });
}

/** Choosing what the system already has goes back to following the system. */
function toggleTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  preferences.set("theme", dataset.theme);
}
