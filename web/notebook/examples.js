// The notebooks that come with the page. Each is a Markdown file whose Python blocks are cells.

import { AudioWaveform, Binary, Gauge, Image, MessageCircle, Mic, Search, Sparkles } from "lucide";
import benchmark from "./examples/benchmark.md";
import chat from "./examples/chat.md";
import firstModel from "./examples/first-model.md";
import inspect from "./examples/inspect.md";
import photo from "./examples/photo.md";
import search from "./examples/search.md";
import spectrogram from "./examples/spectrogram.md";
import speech from "./examples/speech.md";
import tour from "./examples/tour.md";
import { newCell } from "./ipynb.js";

export const examples = [
  {
    id: "first-model",
    title: "A first model",
    icon: Sparkles,
    text: firstModel,
    download: "90 MB",
  },
  { id: "search", title: "Sentence search", icon: Search, text: search, download: "90 MB" },
  { id: "photo", title: "Classify a photo", icon: Image, text: photo, download: "100 MB" },
  { id: "chat", title: "Chat", icon: MessageCircle, text: chat, download: "120 MB" },
  { id: "speech", title: "Speech to text", icon: Mic, text: speech, download: "150 MB" },
  { id: "spectrogram", title: "Spectrogram", icon: AudioWaveform, text: spectrogram },
  { id: "tour", title: "Bytes, float16, Split-K", icon: Binary, text: tour },
  { id: "benchmark", title: "Benchmark your GPU", icon: Gauge, text: benchmark },
];

/**
 * A block whose first line ends in `button="Label"` runs only on request.
 * @param {{title: string, text: string}} example
 * @returns {import("./ipynb.js").Notebook}
 */
export function toNotebook({ title, text }) {
  const cells = text.split(/^(```python.*\r?\n[^]*?^```)\r?$/m).flatMap((part) => {
    const block = part.match(/^```python(?: button="(.*)")?\r?\n([^]*)```$/);
    if (!block) return part.trim() ? [newCell("markdown", part.trim())] : [];
    const metadata = block[1] ? { onnxide: { button: block[1] } } : {};
    return [{ ...newCell("code", block[2].trimEnd()), metadata }];
  });
  // Two tabs that open one example must agree on which cell is which.
  return { title, cells: cells.map((cell, i) => ({ ...cell, id: `cell-${i}` })), metadata: {} };
}

/**
 * A notebook that loads the user's model and tries it.
 * @param {string} title
 * @param {string} source A path or a URL.
 */
export function inspection(title, source) {
  const notebook = toNotebook({ title, text: inspect });
  // A JSON string is a Python string too, so no file name can become code.
  for (const cell of notebook.cells) {
    cell.source = cell.source.replace('"model.onnx"', () => JSON.stringify(source));
  }
  const folder = source.match(/^files\/(.*\/)/)?.[1];
  if (folder) notebook.metadata.onnxide = { folder };
  return notebook;
}
