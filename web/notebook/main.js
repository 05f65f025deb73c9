// The notebook page: makes the parts and connects them.

import { closeDialogs, setUpDialogs, showDialog } from "./dialogs.js";
import { byId } from "./dom.js";
import { acceptDrops, Files } from "./files.js";
import { reportGpu } from "./gpu.js";
import { Kernel } from "./kernel.js";
import { banner, removeBanner, toast } from "./notices.js";
import { setUpSidebar } from "./sidebar.js";
import { setUpToolbar } from "./toolbar.js";
import { Workspace } from "./workspace.js";

const kernel = new Kernel();
const files = new Files();
const workspace = new Workspace(kernel, files);
const restart = { label: "Restart Python", run: () => kernel.start() };

setUpSidebar(workspace, files);
setUpToolbar(workspace, kernel);
setUpDialogs(workspace);
acceptDrops((dropped) => {
  closeDialogs();
  workspace.receive(dropped);
});

files.addEventListener("change", () => kernel.mount(files.all));
kernel.addEventListener("stuck", () => toast("The cell has not stopped yet.", restart));
kernel.addEventListener("change", () => {
  if (kernel.failure) banner("python", "Python is not running", kernel.failure, restart);
  else removeBanner("python");
});
workspace.addEventListener("change", () => {
  const page = workspace.current?.element;
  if (!page || page.isConnected) return;
  byId("page").replaceChildren(page);
  window.scrollTo(0, 0);
});

window.addEventListener("hashchange", () => {
  if (location.hash) workspace.open(location.hash.slice(1));
});
window.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, .cm-editor");
  if (event.key === "s" && (event.ctrlKey || event.metaKey)) workspace.download();
  else if (event.key === "?" && !isTyping) showDialog("shortcuts-dialog");
  else return;
  event.preventDefault();
});
window.addEventListener("beforeunload", (event) => {
  for (const { autosave } of workspace.opened.values()) {
    autosave.flush();
    if (autosave.hasUnsavedEdits) event.preventDefault();
  }
});
byId("skip").onclick = () => {
  /** @type {HTMLElement | null} */ (document.querySelector(".cell[tabindex='0']"))?.focus();
};

kernel.start();
reportGpu();
files.restore().then(() => workspace.restore());
