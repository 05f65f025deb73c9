import { installAndRun } from "./install.js";

installAndRun({ crowded: true }).then(
  (result) => postMessage({ result }),
  (error) => postMessage({ error: String(error) }),
);
