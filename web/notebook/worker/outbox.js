// Messages to the page. A print goes at once, but a flood of them is gathered into batches.

const WINDOW_MILLISECONDS = 200;
const MESSAGES_A_WINDOW = 8;
const MOST_CHARACTERS = 200_000;

/** @type {Map<string, string>} Text that is held back, by the count of its run and its stream. */
const held = new Map();
let windowStart = 0;
let sentInWindow = 0;

/** @param {object} message */
export function send(message) {
  release();
  self.postMessage(message);
}

/**
 * @param {number} count Of the run that prints.
 * @param {string} name "stdout" or "stderr"
 * @param {string} text
 */
export function write(count, name, text) {
  const key = `${count} ${name}`;
  const wasEmpty = held.size === 0;
  const all = (held.get(key) ?? "") + text;
  // The page shows only the end of a long stream.
  held.set(key, all.length > 2 * MOST_CHARACTERS ? all.slice(-MOST_CHARACTERS) : all);
  flush();
  if (wasEmpty && held.size) setTimeout(release, WINDOW_MILLISECONDS);
}

/** Send what is held, if the rate allows. Timers do not fire while Python computes. */
export function flush() {
  if (!held.size) return;
  const now = performance.now();
  if (now - windowStart > WINDOW_MILLISECONDS) [windowStart, sentInWindow] = [now, 0];
  if (sentInWindow++ < MESSAGES_A_WINDOW) release();
}

function release() {
  for (const [key, text] of held) {
    const [count, name] = key.split(" ");
    const output = { output_type: "stream", name, text };
    self.postMessage({ type: "output", count: Number(count), output });
  }
  held.clear();
}
