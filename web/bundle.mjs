// The JavaScript half of `python build.py bundle`: node bundle.mjs FOLDER [--release | --fixed]
// It prints the folders of the npm packages that went in, for their licences.

import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";

import * as esbuild from "esbuild";

const folder = process.argv[2];
const release = process.argv.includes("--release");

/** @type {import("esbuild").BuildOptions} */
const common = { bundle: true, format: "esm", target: "es2023", minify: release, outdir: folder };
/** @type {import("esbuild").BuildOptions} */
const asModules = { ...common, outExtension: { ".js": ".mjs" } };

/**
 * Leaves out a module that is bundled by itself, and imports it from `path`.
 * @param {RegExp} filter @param {string} path @returns {import("esbuild").Plugin}
 */
const apart = (filter, path) => ({
  name: `apart: ${path}`,
  setup: (bundler) => bundler.onResolve({ filter }, () => ({ path, external: true })),
});
/** @param {RegExp} filter @param {string} file @returns {import("esbuild").Plugin} */
const instead = (filter, file) => ({
  name: `instead: ${file}`,
  setup: (bundler) => bundler.onResolve({ filter }, () => ({ path: resolve(file) })),
});
/** A shader that is imported as text loses its comments and spare spaces. @type {import("esbuild").Plugin} */
const smallShaders = {
  name: "small shaders",
  setup(bundler) {
    bundler.onLoad({ filter: /\.wgsl$/ }, ({ path }) => {
      const code = readFileSync(path, "utf8").replace(/\/\/.*/g, "");
      // A space is needed only between two words, or two operators.
      const idle = /(?<=\w) (?=\W)|(?<=\W) (?=\w)| ?([{};:,()[\]]) ?/g;
      const tight = code.replace(/\s+/g, " ").replace(idle, "$1");
      return { contents: tight.trim(), loader: "text" };
    });
  },
};
const RUNTIME = /\/onnxide\.js$/;
const TOKENS = /^\.\/tokens\.js$/;

/** @type {Set<string>} */
const packages = new Set();

/** @param {import("esbuild").BuildOptions} options */
async function build(options) {
  const { metafile } = await esbuild.build({ ...options, metafile: true });
  for (const input of Object.keys(metafile.inputs)) {
    const [root] = input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/) ?? [];
    if (root) packages.add(resolve(root));
  }
}

/** A digest of the compiler, and of all that reads its plans. Cached plans are keyed on it. */
function identify() {
  const hash = createHash("sha256");
  for (const root of [join(folder, "assets"), "bridge", "executor", "loader"]) {
    for (const name of readdirSync(root, { recursive: true, encoding: "utf8" }).sort()) {
      if (statSync(join(root, name)).isFile()) hash.update(readFileSync(join(root, name)));
    }
  }
  return hash.digest("hex");
}

// Minifying would drop the comments that tell a user's bundler to leave our dynamic imports alone.
await build({
  ...asModules,
  entryPoints: { "assets/compiler": "python/worker.js" },
  minify: false,
});
await build({ ...asModules, entryPoints: { "assets/generate": "generate/tokens.js" } });
// Tests change the compiler of a development build as it runs, so that one caches no plans.
const isFixed = release || process.argv.includes("--fixed");
asModules.define = { "import.meta.onnxideBuild": JSON.stringify(isFixed ? identify() : "") };
await build({
  ...asModules,
  entryPoints: ["onnxide.js"],
  minify: false,
  plugins: [instead(TOKENS, "api/generate_asset.js")],
});

if (release) {
  await build({
    ...asModules,
    entryPoints: { "assets/images": "executor/gpu/pictures/images.js" },
  });
  await build({
    ...asModules,
    entryPoints: { plan: "plan/index.js" },
    plugins: [
      smallShaders,
      apart(TOKENS, "./assets/generate.mjs"),
      apart(/^\.\/images\.js$/, "./assets/images.mjs"),
    ],
  });
  await build({
    ...asModules,
    entryPoints: { ort: "ort/index.js" },
    plugins: [apart(RUNTIME, "./onnxide.mjs")],
  });
  await build({
    ...common,
    entryPoints: ["notebook/main.js", "notebook/worker.js", "notebook/style.css"],
    outdir: join(folder, "notebook"),
    splitting: true,
    loader: { ".md": "text", ".py": "text", ".woff2": "file" },
    plugins: [apart(RUNTIME, "../onnxide.mjs")],
  });
  cpSync("notebook/index.html", join(folder, "index.html"));
  if (existsSync("notebook/static")) {
    cpSync("notebook/static", join(folder, "notebook/static"), { recursive: true });
  }
}

console.log(JSON.stringify([...packages]));
