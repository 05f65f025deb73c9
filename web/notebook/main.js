// The notebook page: makes the parts and connects them.

import { followAnchors } from "./anchors.js";
import { closeDialogs, setUpDialogs, showDialog } from "./dialogs.js";
import { byId } from "./dom.js";
import { acceptDrops } from "./drops.js";
import { Files } from "./files.js";
import { reportGpu } from "./gpu.js";
import { receive } from "./intake.js";
import { Kernel } from "./kernel.js";
import { banner, removeBanner, toast } from "./notices.js";
import { setUpSidebar } from "./sidebar.js";
import { news } from "./store.js";
import { setUpToolbar } from "./toolbar.js";
import { Workspace } from "./workspace.js";

const kernel = new Kernel();
const files = new Files();
const workspace = new Workspace(kernel, files);
const restart = { label: "Restart Python", run: () => kernel.start() };
const take = (/** @type {File[]} */ dropped) => receive(dropped, workspace, files);

setUpSidebar(workspace, files, kernel);
setUpToolbar(workspace, kernel, take);
setUpDialogs((title, url) => workspace.inspect(title, url), take);
followAnchors(byId("page"), (id) => workspace.has(id));
acceptDrops((dropped) => {
  closeDialogs();
  take(dropped);
});

news.addEventListener("message", ({ data }) => data.id || files.restore());
files.addEventListener("busy", () => kernel.holdFor(files.settled));
files.addEventListener("change", () => {
  kernel.mount(files.all);
  // There may be room now.
  for (const { autosave } of workspace.opened.values()) if (autosave.failure) autosave.flush();
});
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
    if (autosave.hasUnsavedWork) event.preventDefault();
  }
});
byId("skip").onclick = () => {
  /** @type {HTMLElement | null} */ (document.querySelector(".cell[tabindex='0']"))?.focus();
};

kernel.start();
reportGpu();
files.restore().then(() => workspace.restore());
