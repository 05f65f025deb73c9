// The files that build.py puts beside onnxide.mjs. Bundlers find and copy a file only if its URL
// is spelled out in this form.

/** @typedef {Record<keyof ReturnType<typeof spelledOut>, string>} Assets URLs, by file name. */

const spelledOut = () => ({
  "pyodide.mjs": new URL("./assets/pyodide.mjs", import.meta.url),
  "pyodide.asm.mjs": new URL("./assets/pyodide.asm.mjs", import.meta.url),
  "pyodide.asm.wasm": new URL("./assets/pyodide.asm.wasm", import.meta.url),
  "python_stdlib.zip": new URL("./assets/python_stdlib.zip", import.meta.url),
  "numpy.tgz": new URL("./assets/numpy.tgz", import.meta.url),
  "support.tgz": new URL("./assets/support.tgz", import.meta.url),
  "onnxide.tgz": new URL("./assets/onnxide.tgz", import.meta.url),
  "onnx.tgz": new URL("./assets/onnx.tgz", import.meta.url),
  "numpy-extras.tgz": new URL("./assets/numpy-extras.tgz", import.meta.url),
  "library-extras.tgz": new URL("./assets/library-extras.tgz", import.meta.url),
  // As an asset, not as `new Worker(new URL(...))`, of which webpack makes a classic worker.
  // Pyodide does not run in one.
  "compiler.mjs": new URL("./assets/compiler.mjs", import.meta.url),
  "generate.mjs": new URL("./assets/generate.mjs", import.meta.url),
});

/** @returns {Promise<Assets>} */
export async function findAssets() {
  // On disk, Pyodide looks for its wasm by that name, and waits for ever if it is not there.
  const { href: wasm } = spelledOut()["pyodide.asm.wasm"];
  if (!globalThis.location && !/^\w+:.*\/pyodide\.asm\.wasm$/.test(wasm)) {
    throw new Error(
      "a bundler has renamed its files. Leave onnxide out of a server's bundle, " +
        'in Next.js with `serverExternalPackages: ["onnxide"]`',
    );
  }
  const found = Object.entries(spelledOut()).map(async ([name, { href }]) => {
    // Under Next.js, `href` is only a path.
    const url = new URL(href, globalThis.location?.href);
    return [name, (await behindViteCache(url, name)) ?? url.href];
  });
  return Object.fromEntries(await Promise.all(found));
}

/**
 * The dev server of Vite 7 and older moves this module into a cache, and leaves the files behind.
 * Only that server knows where the package is, which in a monorepo is outside the app's folder.
 * @param {URL} url @param {string} name
 */
async function behindViteCache(url, name) {
  const [, base] =
    url.pathname.match(/^(.*?)\/(?:@fs\/.*\/)?(?:node_modules\/)?\.vite\/deps\//) ?? [];
  if (base === undefined) return null;
  /** @param {string} installedAs */
  const ask = (installedAs) => {
    const asked = `${url.origin}${base}/@id/${installedAs}/assets/${name}?import&url`;
    return import(/* @vite-ignore */ /* webpackIgnore: true */ asked);
  };
  // An npm override gives the package the name of the one that it replaces.
  const { default: path } = await ask("onnxide").catch(() => ask("onnxruntime-web"));
  return new URL(path, url).href;
}
