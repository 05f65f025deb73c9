// CodeMirror, set up for a cell. Its colours are in styles/editor.css.

import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  startCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { markdownLanguage } from "@codemirror/lang-markdown";
import { python, pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder, tooltips } from "@codemirror/view";
import { tagHighlighter, tags } from "@lezer/highlight";

const highlighter = tagHighlighter([
  { tag: [tags.keyword, tags.bool, tags.null, tags.heading], class: "token-keyword" },
  { tag: [tags.string, tags.special(tags.string), tags.monospace], class: "token-string" },
  { tag: tags.number, class: "token-number" },
  { tag: [tags.comment, tags.processingInstruction], class: "token-comment" },
  {
    tag: [tags.function(tags.variableName), tags.function(tags.propertyName), tags.link],
    class: "token-function",
  },
]);

/**
 * @param {object} options
 * @param {import("./ipynb.js").CellType} options.type
 * @param {string} options.source
 * @param {(source: string) => void} options.onChange
 * @param {(text: string) => Promise<string[]>} options.complete Names that can follow `text`.
 * @param {(step: -1 | 1) => boolean} options.onLeave The cursor went past the first or last line.
 */
export function createEditor({ type, source, onChange, complete, onLeave }) {
  const label = { code: "Python code", markdown: "Markdown text", raw: "Raw text" }[type];
  const language = {
    code: [
      python(),
      lineNumbers(),
      pythonLanguage.data.of({ autocomplete: liveNames(complete) }),
      autocompletion({ activateOnTyping: false, icons: false }),
      closeBrackets(),
      indentOnInput(),
    ],
    markdown: [markdownLanguage, EditorView.lineWrapping],
    raw: [],
  }[type];
  return new EditorView({
    doc: source,
    extensions: [
      language,
      history(),
      bracketMatching(),
      indentUnit.of("    "),
      syntaxHighlighting(highlighter),
      placeholder(`${label}. Shift+Enter runs it.`),
      tooltips({ position: "fixed" }),
      // Tab would be trapped in an editor, where it indents. It passes over them; Enter goes in.
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "-1" }),
      EditorView.updateListener.of((update) => {
        const isRemote = update.transactions.some((each) => each.annotation(Transaction.remote));
        if (update.docChanged && !isRemote) onChange(update.state.doc.toString());
      }),
      keymap.of([
        { key: "Tab", run: (view) => acceptCompletion(view) || completeAfterWord(view) },
        { key: "ArrowUp", run: (view) => isAtEdge(view, false) && onLeave(-1) },
        { key: "ArrowDown", run: (view) => isAtEdge(view, true) && onLeave(1) },
        indentWithTab,
        ...closeBracketsKeymap,
        // Escape belongs to the notebook: it is the way out of the editor.
        ...defaultKeymap.filter(({ key }) => key !== "Escape"),
        ...historyKeymap,
      ]),
    ],
  });
}

/**
 * Show text that was typed elsewhere.
 * @param {EditorView} view
 * @param {string} text
 */
export function replaceText(view, text) {
  const { doc } = view.state;
  if (doc.toString() === text) return;
  const changes = { from: 0, to: doc.length, insert: text };
  view.dispatch({ changes, annotations: Transaction.remote.of(true) });
}

/**
 * @param {(text: string) => Promise<string[]>} complete
 * @returns {import("@codemirror/autocomplete").CompletionSource}
 */
function liveNames(complete) {
  return async (context) => {
    const typed = context.matchBefore(/[A-Za-z_][\w.]*/);
    if (!typed) return null;
    const options = (await complete(typed.text)).map((label) => ({ label }));
    return { from: typed.from + typed.text.lastIndexOf(".") + 1, options, validFor: /^\w*$/ };
  };
}

/** @param {EditorView} view */
function completeAfterWord(view) {
  const { empty, head } = view.state.selection.main;
  const before = view.state.sliceDoc(Math.max(head - 1, 0), head);
  return empty && /[\w.]/.test(before) && startCompletion(view);
}

/**
 * @param {EditorView} view
 * @param {boolean} forward
 */
function isAtEdge(view, forward) {
  const { main } = view.state.selection;
  const edge = forward ? view.state.doc.length : 0;
  return main.empty && view.moveToLineBoundary(main, forward).head === edge;
}
