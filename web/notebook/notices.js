// Short messages at the foot of the page, and lasting ones at its head.

import { X } from "lucide";
import { button, byId, element } from "./dom.js";

const TOAST_MILLISECONDS = 9000;

/** @typedef {{label: string, run: () => unknown}} Action */

/**
 * @param {string} text
 * @param {Action} [action]
 */
export function toast(text, action) {
  const node = element("div", { className: "toast" }, element("span", {}, text));
  if (action) node.append(actionButton(action, node));
  node.append(button("Dismiss", X, () => node.remove(), "icon-only"));
  const toasts = byId("toasts");
  toasts.replaceChildren(...[...toasts.children].slice(-2), node);
  setTimeout(() => node.remove(), TOAST_MILLISECONDS);
}

/**
 * Show a problem until it is removed. A later banner with the same `id` replaces it.
 * @param {string} id
 * @param {string} heading
 * @param {string} text
 * @param {Action} [action]
 */
export function banner(id, heading, text, action) {
  removeBanner(id);
  const words = element("div", {}, element("strong", {}, heading), element("p", {}, text));
  const node = element("div", { id: `banner-${id}`, className: "banner", role: "alert" }, words);
  if (action) node.append(actionButton(action));
  // Work that is not being kept must be seen from anywhere in a long notebook.
  byId(id === "storage" ? "alarms" : "banners").append(node);
}

/** @param {string} id */
export function removeBanner(id) {
  document.getElementById(`banner-${id}`)?.remove();
}

/**
 * @param {Action} action
 * @param {HTMLElement} [notice] Goes when the button is pressed.
 */
function actionButton({ label, run }, notice) {
  const onclick = () => {
    notice?.remove();
    run();
  };
  return element("button", { type: "button", className: "outlined", onclick }, label);
}
