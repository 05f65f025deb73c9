// As transformers.js's own examples are laid out: the page only talks to a worker.

const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });

globalThis.perform = (...given) =>
  new Promise((resolve, reject) => {
    worker.onerror = ({ message }) => reject(new Error(message ?? "the worker did not load"));
    worker.onmessage = ({ data }) => (data.error ? reject(data.error) : resolve(data.result));
    worker.postMessage(given);
  });
