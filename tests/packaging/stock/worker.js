import { installAndRun } from "./install.js";

installAndRun().then(
  (result) => postMessage({ result }),
  (error) => postMessage({ error: String(error) }),
);
