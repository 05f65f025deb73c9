// The `node` runtime: Pyodide under Node, on Dawn. node node.mjs BUILD_FOLDER HOST_URL

import { join } from "node:path";
import { pathToFileURL } from "node:url";

import "./dawn.mjs";
import { serve } from "./serve.js";

const [build, host] = process.argv.slice(2);
await serve(host, pathToFileURL(join(build, "onnxide.mjs")).href);
