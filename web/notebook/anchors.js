// Links within a notebook, such as those of a table of contents.

import { reveal } from "./dom.js";
import { toast } from "./notices.js";

/**
 * Jupyter, GitHub and editors each spell a heading's anchor their own way; its letters agree.
 * @param {string} text
 */
const key = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/**
 * The address's fragment names the open notebook, so a link to a heading must leave it alone.
 * @param {HTMLElement} page
 * @param {(id: string) => boolean} isNotebook
 */
export function followAnchors(page, isNotebook) {
  page.addEventListener("click", (event) => {
    const link = event.composedPath().find((node) => node instanceof HTMLAnchorElement);
    const href = link?.getAttribute("href");
    if (!href?.startsWith("#")) return;
    const name = new URLSearchParams(`n=${href.slice(1).replaceAll("&", "%26")}`).get("n") ?? "";
    const target = find(page, key(name));
    if (!target && isNotebook(name)) return;
    event.preventDefault();
    if (!target) {
      if (["", "top"].includes(name)) window.scrollTo(0, 0);
      else toast(`This notebook has no heading "${name}".`);
      return;
    }
    /** @type {HTMLElement | null} */ (target.closest(".cell"))?.focus({ preventScroll: true });
    reveal(target, "start");
  });
}

/**
 * @param {HTMLElement} page
 * @param {string} wanted
 */
function find(page, wanted) {
  if (!wanted) return undefined;
  const named = [...page.querySelectorAll(".prose [data-anchor]")];
  const headings = [...page.querySelectorAll(".prose :is(h1, h2, h3, h4, h5, h6)")];
  return (
    named.find((node) => key(node.getAttribute("data-anchor") ?? "") === wanted) ??
    headings.find((node) => key(node.textContent) === wanted)
  );
}
