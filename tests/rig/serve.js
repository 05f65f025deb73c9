// Answers the host's requests with Pyodide, on a page or under Node. See runtime.py.

/**
 * @param {string} host The rig's server.
 * @param {string} entry The URL of onnxide.mjs.
 * @param {() => unknown} settle Awaited before each reply, so that error reports arrive first.
 */
export async function serve(host, entry, settle = () => {}) {
  // Tests of the JavaScript interface find it here.
  globalThis.onnxide = await import(entry);
  const pyodide = await globalThis.onnxide.python();
  pyodide.FS.mkdirTree("tests/rig");
  for (const name of ["remote.py", "bugs.py", "wire.py"]) {
    pyodide.FS.writeFile(`tests/rig/${name}`, await (await fetch(`${host}/rig/${name}`)).text());
  }
  const answer = pyodide.runPython(`
from pyodide.ffi import to_js
from tests.rig import remote

async def answer(request):
    return to_js(await remote.answer(request.to_bytes()))
answer`);

  let reply = "ready";
  for (;;) {
    // Any body but a Blob is copied to Playwright as text, and a large one kills its driver.
    const response = await fetch(`${host}/rig/next`, { method: "POST", body: new Blob([reply]) });
    const request = new Uint8Array(await response.arrayBuffer());
    reply = request.length ? await answer(request) : "";
    await settle();
  }
}
