// The dialogs of index.html.

import { Upload, X } from "lucide";
import { button, byId, chooseFiles, element } from "./dom.js";

/** @param {string} id */
export function showDialog(id) {
  /** @type {HTMLDialogElement} */ (byId(id)).showModal();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * Ask the user. The first choice is the usual one.
 * @param {string} heading
 * @param {string} text
 * @param {string[]} choices
 * @returns {Promise<string>} The choice, or "" for none.
 */
export function choose(heading, text, choices) {
  const buttons = choices.map((choice, index) => {
    const onclick = () => dialog.close(choice);
    return element("button", { className: index ? "outlined" : "primary", onclick }, choice);
  });
  const dialog = element(
    "dialog",
    { ariaLabel: heading },
    element("h2", {}, heading),
    element("p", {}, text),
    element("div", { className: "choices" }, ...buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/**
 * @param {(title: string, url: string) => void} inspect
 * @param {(files: File[]) => unknown} receive
 */
export function setUpDialogs(inspect, receive) {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.append(button("Close", X, closeDialogs, "icon-only close"));
  }
  byId("gpu").onclick = () => showDialog("gpu-dialog");
  byId("open-model").onclick = () => showDialog("model-dialog");

  const pick = () =>
    chooseFiles({ multiple: true }, (files) => {
      closeDialogs();
      receive(files);
    });
  byId("model-files").append(button("Choose files", Upload, pick, "outlined"));

  const field = /** @type {HTMLInputElement} */ (byId("model-url"));
  byId("model-form").onsubmit = (event) => {
    event.preventDefault();
    closeDialogs();
    const url = new URL(field.value);
    // The address bar of a file's page on the hub names the page, not the file.
    if (url.hostname === "huggingface.co") {
      url.pathname = url.pathname.replace(/^((?:\/[^/]+){1,2})\/blob\//, "$1/resolve/");
    }
    inspect(url.pathname.split("/").at(-1) || url.hostname, url.href);
  };
}
