// Fetches a .tgz of Python packages. The browser inflates it while Pyodide is still starting,
// which is several times quicker than unzipping a wheel in Python afterwards.

const BLOCK = 512;
const decoder = new TextDecoder();

/** @typedef {Map<string, Uint8Array>} Archive Contents by path. */

/** @param {URL} url */
export async function fetchArchive(url) {
  let bytes = await fetchBytes(url);
  if (isGzip(bytes)) {
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  }
  return readTar(url, bytes);
}

/**
 * Start a download that may never be needed. The function that this gives reads the archive, and
 * blocks to fetch it if it has not come, as Python's `import` cannot wait for a promise.
 * @param {URL} url
 * @returns {(inflate: (bytes: Uint8Array) => Uint8Array) => Archive}
 */
export function fetchArchiveLater(url) {
  /** @type {Uint8Array | undefined} */
  let arrived;
  if (url.protocol !== "file:") {
    fetchBytes(url).then(
      (bytes) => (arrived = bytes),
      () => {}, // The import tries again, and reports the failure.
    );
  }
  return (inflate) => {
    const bytes = arrived ?? fetchBytesNow(url);
    return readTar(url, isGzip(bytes) ? inflate(bytes) : bytes);
  };
}

/**
 * Some servers label a .tgz as gzip-encoded, and then the browser has inflated it already.
 * @param {Uint8Array} bytes
 */
function isGzip(bytes) {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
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

/** @param {URL} url */
function fetchBytesNow(url) {
  if (url.protocol === "file:" && typeof process === "object") {
    return new Uint8Array(process.getBuiltinModule("node:fs").readFileSync(url));
  }
  const request = new XMLHttpRequest();
  request.open("GET", url, false);
  // A page may block only for text. In this character set, each byte is one character.
  request.overrideMimeType("text/plain; charset=x-user-defined");
  try {
    request.send();
  } catch {
    throw new Error(`${url} could not be fetched`);
  }
  if (request.status !== 200) throw new Error(`${url} gave HTTP ${request.status}`);
  const { responseText } = request;
  const bytes = new Uint8Array(responseText.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = responseText.charCodeAt(i);
  return bytes;
}

/**
 * @param {URL} url
 * @param {Uint8Array} bytes A ustar archive of plain files.
 * @returns {Archive}
 */
function readTar(url, bytes) {
  if (text(bytes, 257, 5) !== "ustar") throw new Error(`${url} is not the archive that was built`);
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
