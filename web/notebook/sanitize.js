// The only place where a string becomes markup. Live output is trusted no more than a file.

import DOMPurify from "dompurify";
import { marked } from "marked";
import { element } from "./dom.js";
import { asText } from "./ipynb.js";
import { putFormulas, takeFormulas } from "./math.js";

const INTERACTIVE = ["form", "input", "button", "select", "textarea", "dialog"];
const EMBEDDED = /^data:(image|audio|video)\//;

// An id would clash with the page's own, but a link may point at it: see anchors.js.
DOMPurify.addHook("beforeSanitizeAttributes", (node) => {
  const anchor = node instanceof Element && (node.getAttribute("id") ?? node.getAttribute("name"));
  if (anchor) node.setAttribute("data-anchor", anchor);
});

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  // Only a link to a heading or another notebook, "#name", stays in this tab.
  if (["a", "area"].includes(node.localName) && !node.getAttribute("href")?.startsWith("#")) {
    node.setAttribute("target", "_blank");
    node.setAttribute("rel", "noopener noreferrer");
  }
  // Opening a notebook must tell no server about it. The page's policy blocks this too.
  if (!EMBEDDED.test(node.getAttribute("src") ?? "")) node.removeAttribute("src");
});

const FORBID_ATTR = ["srcset", "poster", "background", "autoplay", "popover"];

/** What Jupyter's own styles do for an output's tables and pictures. */
const BASE = new CSSStyleSheet();
BASE.replaceSync(`@layer base {
  table:not(.onnxide *) {
    border: 0;
    border-collapse: collapse;
    font-size: 13px;
    font-variant-numeric: tabular-nums;
    :is(th, td) { padding: 4px 10px; border: 0; border-bottom: 1px solid #8884; text-align: right }
  }
  img, svg:not(.onnxide *) { max-width: 100%; background: white }
  a { color: var(--accent) }
}`);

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
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [BASE];
  root.append(content ?? "");
  // Colours that do not come from the page's theme were chosen for a white page.
  const needsWhite = /(color|background)\s*[:=]/.test(html) && !html.includes("var(--accent");
  return element("div", { className: needsWhite ? "html paper" : "html" }, host);
}

/**
 * Markdown takes the page's styles, so it may bring none of its own.
 * @param {string} source
 * @param {Record<string, any>} [attachments] Images by name, each a MIME bundle.
 */
export function renderMarkdown(source, attachments = {}) {
  const { marked: prose, formulas } = takeFormulas(source);
  const html = marked.parse(prose, {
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
  const node = element("div", { className: "prose" }, content ?? "");
  putFormulas(node, formulas, (mathml) =>
    DOMPurify.sanitize(mathml, { USE_PROFILES: { mathMl: true }, RETURN_DOM_FRAGMENT: true }),
  );
  return node;
}

/** @param {string} text */
function textToken(text) {
  return { type: "text", raw: text, text };
}
