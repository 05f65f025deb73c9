// Formulas in Markdown. As in Jupyter, they are taken out first, or `_` and `\` would be read.

import { element } from "./dom.js";

const PLAIN = [
  /^[ \t>]*(?<fence>`{3,}|~{3,})[^`\n]*\n[^]*?(?:^[ \t>]*\k<fence>|(?![^]))/,
  /(?<!`)(?<ticks>`+)(?!`)(?:(?!\n\s*\n)[^])+?(?<!`)\k<ticks>(?!`)/,
  /\]\([^()\s]*|https?:\/\/[^\s<>]*|<\/?[a-zA-Z]+(?:\s+[\w-]+=(?:"[^"]*"|'[^']*'))+\s*\/?>/,
];
const FORMULAS = [
  /\$\$(?<display>[^$](?:\\[^]|\$(?!\$)|[^\\$])*)\$\$/,
  /(?<environment>\\begin\{(?<name>[a-zA-Z]+\*?)\}[^]*?\\end\{\k<name>\})/,
  /\\\\\[(?<bracketed>[^]*?)\\\\\]|\\\\\((?<enclosed>[^]*?)\\\\\)/,
  // Prices, as in "$5 or $10", are no formula.
  /\$(?<inline>(?:\\[^]|(?!\n\s*\n)[^\\$`])+)\$(?!\d)/,
];
const PATTERN = new RegExp(
  [...PLAIN, ...FORMULAS, /\\[$\\]/].map((re) => re.source).join("|"),
  "gm",
);
const MARK = /\uE000(\d+)\uE001/;

/** @typedef {{source: string, tex: string, isBlock: boolean}} Formula */

/**
 * Put a mark in the place of each formula.
 * @param {string} markdown
 */
export function takeFormulas(markdown) {
  /** @type {Formula[]} */
  const formulas = [];
  const marked = markdown.replace(PATTERN, (source, ...details) => {
    const { display, environment, bracketed, enclosed, inline } = details.at(-1);
    const block = display ?? environment ?? bracketed;
    const tex = (block ?? enclosed ?? inline)?.replace(/\n(> ?)+/g, "\n");
    if (tex === undefined) return source;
    return `\uE000${formulas.push({ source, tex, isBlock: block !== undefined }) - 1}\uE001`;
  });
  return { marked, formulas };
}

/**
 * Turn the marks into MathML. Until the library has come, they show their source.
 * @param {HTMLElement} root
 * @param {Formula[]} formulas
 * @param {(mathml: string) => Node | null} sanitize
 */
export async function putFormulas(root, formulas, sanitize) {
  if (!formulas.length) return;
  /** @type {Map<HTMLElement, Formula>} */
  const places = new Map();
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (const text of texts.filter(({ data }) => MARK.test(data))) {
    const isCode = text.parentElement?.closest("code, pre");
    const parts = text.data.split(MARK).map((part, index) => {
      const formula = index % 2 ? formulas[Number(part)] : undefined;
      if (!formula || isCode) return formula?.source ?? part;
      const className = formula.isBlock ? "formula block" : "formula";
      const place = element("span", { className }, formula.source);
      places.set(place, formula);
      return place;
    });
    text.replaceWith(...parts);
  }

  const temml = await import("temml").then(
    (module) => module.default,
    () => undefined,
  );
  const macros = {};
  for (const [place, { tex, isBlock }] of temml ? places : []) {
    try {
      // The same layout under the name that LaTeX has for it today.
      const source = tex.replace(/(\\(?:begin|end)\{)eqnarray/g, "$1align");
      const options = { displayMode: isBlock, throwOnError: true, macros };
      place.replaceChildren(sanitize(temml?.renderToString(source, options) ?? "") ?? "");
    } catch (error) {
      place.classList.add("unread");
      place.title = String(error);
    }
  }
}
