// The list of examples, notebooks and files. On a narrow screen it is a drawer.

import { Box, File, FileText, Menu, Plus, Undo2, Upload, X } from "lucide";
import { button, byId, chooseFiles, element, icon } from "./dom.js";
import { examples } from "./examples.js";
import { toast } from "./notices.js";

/**
 * @param {import("./workspace.js").Workspace} workspace
 * @param {import("./files.js").Files} files
 * @param {import("./kernel.js").Kernel} kernel
 */
export function setUpSidebar(workspace, files, kernel) {
  const addFiles = () =>
    chooseFiles({ multiple: true }, (chosen) => files.add(chosen, { mayReplace: true }));
  const newNotebook = () => {
    setDrawer(false);
    workspace.create().editFirst();
  };
  byId("notebooks-heading").append(button("New notebook", Plus, newNotebook, "icon-only"));
  byId("files-heading").append(button("Add files", Upload, addFiles, "icon-only"));
  byId("open-model").prepend(icon(Box));

  const opener = button("Notebooks and files", Menu, () => setDrawer(true), "icon-only drawer");
  byId("toolbar").prepend(opener);
  byId("scrim").onclick = () => setDrawer(false);
  byId("sidebar").onclick = ({ target }) => {
    if (target instanceof Element && target.closest("a, #open-model")) setDrawer(false);
  };
  byId("sidebar").onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    setDrawer(false);
    opener.focus();
  };
  matchMedia("(width < 900px)").onchange = () => setDrawer(false);

  const links = examples.map((example) => link(example.id, example.title, example.icon));
  byId("examples").replaceChildren(...links);
  let listed = "";
  const markLinks = () => {
    for (const anchor of byId("sidebar").querySelectorAll("a")) {
      const view = workspace.opened.get(anchor.hash.slice(1));
      anchor.ariaCurrent = view && view === workspace.current ? "page" : null;
      anchor.classList.toggle("busy", Boolean(view && kernel.isBusy(view.scope)));
    }
  };
  kernel.addEventListener("change", markLinks);
  workspace.addEventListener("change", () => {
    // Redrawing an unchanged list would take the focus off the link that was just followed.
    if (listed !== (listed = JSON.stringify(workspace.listed))) {
      const kept = workspace.listed.filter(({ deleted }) => !deleted);
      const gone = workspace.listed.filter(({ deleted }) => deleted);
      byId("notebooks").replaceChildren(...kept.map(({ id, title }) => link(id, title, FileText)));
      byId("deleted").replaceChildren(...gone.map((entry) => deletedRow(entry, workspace)));
      byId("bin").hidden = !gone.length;
    }
    markLinks();
  });
  files.addEventListener("change", () => {
    byId("files").replaceChildren(...files.all.map((file) => fileRow(file, files)));
  });
}

/** @param {boolean} open */
function setDrawer(open) {
  document.body.classList.toggle("drawer-open", open);
  byId("content").inert = open;
  if (open) byId("open-model").focus();
}

/**
 * @param {string} id
 * @param {string} title
 * @param {import("lucide").IconNode} shape
 */
function link(id, title, shape) {
  const name = element("span", { className: "name" }, title);
  return element("li", {}, element("a", { href: `#${id}`, className: "row" }, icon(shape), name));
}

/**
 * @param {{id: string, title: string}} notebook
 * @param {import("./workspace.js").Workspace} workspace
 */
function deletedRow({ id, title }, workspace) {
  const restore = () => {
    setDrawer(false);
    workspace.undelete(id);
  };
  return element(
    "li",
    { className: "row", title },
    element("span", { className: "name" }, title),
    button(`Restore ${title}`, Undo2, restore, "icon-only"),
    button(`Delete ${title} for good`, X, () => workspace.purge(id), "icon-only"),
  );
}

/**
 * @param {globalThis.File} file
 * @param {import("./files.js").Files} files
 */
function fileRow(file, files) {
  const remove = async () => {
    await files.remove(file.name);
    toast(`Removed files/${file.name}`, { label: "Undo", run: () => files.add([file]) });
  };
  return element(
    "li",
    { className: "row", title: `files/${file.name}` },
    icon(File),
    element("span", { className: "name" }, file.name),
    element("small", {}, formatBytes(file.size)),
    button(`Remove ${file.name}`, X, remove, "icon-only"),
  );
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  const amount = (bytes / 1000 ** power).toFixed(power === 3 ? 1 : 0);
  return `${amount} ${["B", "kB", "MB", "GB"][power]}`;
}
