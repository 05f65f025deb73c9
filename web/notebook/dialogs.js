// The dialogs of index.html.

import { Upload, X } from "lucide";
import { button, byId, chooseFiles } from "./dom.js";

/** @param {string} id */
export function showDialog(id) {
  /** @type {HTMLDialogElement} */ (byId(id)).showModal();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {import("./workspace.js").Workspace} workspace */
export function setUpDialogs(workspace) {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.append(button("Close", X, closeDialogs, "icon-only close"));
  }
  byId("gpu").onclick = () => showDialog("gpu-dialog");
  byId("open-model").onclick = () => showDialog("model-dialog");

  const choose = () =>
    chooseFiles({ multiple: true }, (files) => {
      closeDialogs();
      workspace.receive(files);
    });
  byId("model-files").append(button("Choose files", Upload, choose, "outlined"));

  const field = /** @type {HTMLInputElement} */ (byId("model-url"));
  byId("model-form").onsubmit = (event) => {
    event.preventDefault();
    closeDialogs();
    const url = new URL(field.value);
    // The address bar of a file's page on the hub names the page, not the file.
    if (url.hostname === "huggingface.co") {
      url.pathname = url.pathname.replace(/^((?:\/[^/]+){1,2})\/blob\//, "$1/resolve/");
    }
    workspace.inspect(url.pathname.split("/").at(-1) || url.hostname, url.href);
  };
}
