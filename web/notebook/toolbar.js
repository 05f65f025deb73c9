// The title, Python's state, and the commands that act on a whole notebook.

import {
  Download,
  Ellipsis,
  Eraser,
  FolderOpen,
  Keyboard,
  Play,
  Redo2,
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

/** @type {Record<string, string>} */
const STATES = {
  starting: "Starting Python",
  ready: "Ready",
  running: "Running",
  elsewhere: "Busy in another notebook",
  waiting: "Waiting for you",
  failed: "Python stopped",
};

/**
 * @param {import("./workspace.js").Workspace} workspace
 * @param {import("./kernel.js").Kernel} kernel
 * @param {(files: File[]) => unknown} receive
 */
export function setUpToolbar(workspace, kernel, receive) {
  const scope = () => workspace.current?.scope ?? "";
  const menu = byId("menu");
  const stop = button("Stop", Square, () => kernel.stop(scope()), "collapsible");
  const more = button("More", Ellipsis, () => {}, "icon-only");
  more.popoverTargetElement = menu;
  byId("actions").append(
    button("Run all", Play, () => workspace.runAll(), "primary collapsible"),
    stop,
    button("Restart", RotateCcw, () => kernel.start(), "collapsible"),
    more,
  );

  const openFile = () => chooseFiles({ accept: ".ipynb" }, receive);
  const reset = button("Reset example", RotateCcw, () => workspace.discard());
  const remove = button("Delete notebook", Trash2, () => workspace.discard(), "danger");
  const undo = button("Undo change to cells", Undo2, () => workspace.current?.undo());
  const redo = button("Redo", Redo2, () => workspace.current?.redo());
  menu.addEventListener("beforetoggle", () => {
    undo.disabled = !workspace.current?.canUndo;
    redo.disabled = !workspace.current?.canRedo;
  });
  menu.append(
    button("Open .ipynb", FolderOpen, openFile),
    button("Save as .ipynb", Download, () => workspace.download()),
    element("hr"),
    undo,
    redo,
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

  const showState = () => {
    const [status, state] = [byId("status"), kernel.stateOf(scope())];
    if (status.dataset.state !== state) {
      status.dataset.state = state;
      status.replaceChildren(element("span", {}, STATES[state]));
    }
    stop.disabled = !kernel.isBusy(scope());
  };
  kernel.addEventListener("change", showState);
  workspace.addEventListener("change", showState);
}

/** Choosing what the system already has goes back to following the system. */
function toggleTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  preferences.set("theme", dataset.theme);
}
