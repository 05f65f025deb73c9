// The JavaScript half of `python build.py bundle`: node bundle.mjs FOLDER [--release]

import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";

import { build } from "esbuild";

const folder = process.argv[2];
const release = process.argv.includes("--release");

/** @type {import("esbuild").BuildOptions} */
const common = { bundle: true, format: "esm", target: "es2023", minify: release, outdir: folder };
const asModules = { ...common, outExtension: { ".js": ".mjs" } };

/**
 * The notebook uses the same onnxide.mjs as any other page, not a copy of its own.
 * @type {import("esbuild").Plugin}
 */
const sharedRuntime = {
  name: "shared-runtime",
  setup(bundler) {
    const target = { path: "../onnxide.mjs", external: true };
    bundler.onResolve({ filter: /\/onnxide\.js$/ }, () => target);
  },
};

// Minifying would drop the comments that tell a user's bundler to leave our dynamic imports alone.
await build({ ...asModules, entryPoints: ["onnxide.js"], minify: false });

if (release) {
  await build({ ...asModules, entryPoints: { plan: "plan/index.js" } });
  await build({
    ...common,
    entryPoints: ["notebook/main.js", "notebook/worker.js", "notebook/style.css"],
    outdir: join(folder, "notebook"),
    splitting: true,
    loader: { ".md": "text", ".py": "text", ".woff2": "file" },
    plugins: [sharedRuntime],
  });
  cpSync("notebook/index.html", join(folder, "index.html"));
  if (existsSync("notebook/static")) {
    cpSync("notebook/static", join(folder, "notebook/static"), { recursive: true });
  }
}
