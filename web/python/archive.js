// Fetches a .tgz of Python packages. The browser inflates it while Pyodide is still starting,
// which is several times quicker than unzipping a wheel in Python afterwards.

const BLOCK = 512;
const decoder = new TextDecoder();

/**
 * @param {URL} url
 * @returns {Promise<Map<string, Uint8Array>>} Contents by path.
 */
export async function fetchArchive(url) {
  let bytes = await fetchBytes(url);
  // Some servers label a .tgz as gzip-encoded, and then the browser has inflated it already.
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) {
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  }
  if (text(bytes, 257, 5) !== "ustar") throw new Error(`${url} is not the archive that was built`);
  return readTar(bytes);
}

/**
 * @param {URL} url
 * @returns {Promise<Uint8Array<ArrayBuffer>>}
 */
async function fetchBytes(url) {
  if (url.protocol === "file:" && typeof process === "object") {
    return new Uint8Array(await process.getBuiltinModule("node:fs/promises").readFile(url));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave HTTP ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** @param {Uint8Array} bytes A ustar archive of plain files. */
function readTar(bytes) {
  const files = new Map();
  for (let at = 0; bytes[at];) {
    const name = text(bytes, at, 100);
    const folder = text(bytes, at + 345, 155);
    const size = parseInt(text(bytes, at + 124, 12), 8);
    at += BLOCK;
    files.set(folder ? `${folder}/${name}` : name, bytes.subarray(at, at + size));
    at += Math.ceil(size / BLOCK) * BLOCK;
  }
  return files;
}

/**
 * @param {Uint8Array} bytes
 * @param {number} start
 * @param {number} length
 */
function text(bytes, start, length) {
  return decoder.decode(bytes.subarray(start, start + length)).split("\0", 1)[0];
}
