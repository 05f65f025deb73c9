// The only place where a string becomes markup. Live output is trusted no more than a file.

import DOMPurify from "dompurify";
import { marked } from "marked";
import { element } from "./dom.js";
import { asText } from "./ipynb.js";

const INTERACTIVE = ["form", "input", "button", "select", "textarea", "dialog"];
const EMBEDDED = /^data:(image|audio|video)\//;

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  // Only a link to another notebook, "#name", stays in this tab.
  if (["a", "area"].includes(node.localName) && !node.getAttribute("href")?.startsWith("#")) {
    node.setAttribute("target", "_blank");
    node.setAttribute("rel", "noopener noreferrer");
  }
  // Opening a notebook must tell no server about it. The page's policy blocks this too.
  if (!EMBEDDED.test(node.getAttribute("src") ?? "")) node.removeAttribute("src");
});

const FORBID_ATTR = ["srcset", "poster", "background", "autoplay", "popover"];

/**
 * HTML output, with its styles shut inside a shadow root and its paint inside a box.
 * @param {string} html
 */
export function renderHtml(html) {
  const host = element("div");
  const content = DOMPurify.sanitize(html, {
    FORBID_TAGS: INTERACTIVE,
    FORBID_ATTR,
    FORCE_BODY: true, // Keeps a leading <style>.
    RETURN_DOM_FRAGMENT: true,
  });
  host.attachShadow({ mode: "open" }).append(content ?? "");
  return element("div", { className: "html" }, host);
}

/**
 * Markdown takes the page's styles, so it may bring none of its own.
 * @param {string} source
 * @param {Record<string, any>} [attachments] Images by name, each a MIME bundle.
 */
export function renderMarkdown(source, attachments = {}) {
  const html = marked.parse(source, {
    async: false,
    walkTokens(token) {
      if (token.type !== "image" || EMBEDDED.test(token.href)) return;
      const name = token.href.replace(/^attachment:/, "");
      const [type, data] = Object.entries(attachments[name] ?? {})[0] ?? [];
      if (type) token.href = `data:${type};base64,${asText(data).replace(/\s/g, "")}`;
      else Object.assign(token, { type: "link", tokens: [textToken(token.text || token.href)] });
    },
  });
  const content = DOMPurify.sanitize(html, {
    USE_PROFILES: { html: true },
    FORBID_TAGS: [...INTERACTIVE, "style"],
    FORBID_ATTR: [...FORBID_ATTR, "style", "class", "id", "name", "for"],
    RETURN_DOM_FRAGMENT: true,
  });
  return element("div", { className: "prose" }, content ?? "");
}

/** @param {string} text */
function textToken(text) {
  return { type: "text", raw: text, text };
}
