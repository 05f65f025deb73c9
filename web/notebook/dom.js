// Small helpers for building the page. Strings always become text nodes, never markup.

import { createElement } from "lucide";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {import("lucide").IconNode} shape */
export function icon(shape) {
  return createElement(shape, { class: "icon", "aria-hidden": "true" });
}

/**
 * @param {string} label
 * @param {import("lucide").IconNode} shape
 * @param {() => unknown} action
 * @param {string} [className] With "icon-only" in it, the label is a tooltip.
 */
export function button(label, shape, action, className = "") {
  const node = element("button", { type: "button", className, ariaLabel: label }, icon(shape));
  if (className.includes("icon-only")) node.title = label;
  else node.append(element("span", {}, label));
  node.onclick = () => action();
  return node;
}

/** @param {string} id An element of index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Let the user pick files.
 * @param {{accept?: string, multiple?: boolean}} options
 * @param {(files: File[]) => unknown} onChosen
 */
export function chooseFiles(options, onChosen) {
  const input = element("input", { type: "file", ...options });
  input.onchange = () => onChosen([...(input.files ?? [])]);
  input.click();
}

/**
 * @param {string} name
 * @param {BlobPart} content
 */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Scroll to a node, and hold it there while the editors that come into view find their heights.
 * @param {Element} node
 * @param {ScrollLogicalPosition} block
 */
export async function reveal(node, block) {
  for (let frame = 0; frame < 8; frame++) {
    node.scrollIntoView({ block });
    await new Promise(requestAnimationFrame);
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message || error.name : String(error);
}
