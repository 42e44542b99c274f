// Starts Pyodide on its first message, and passes each later one to `tilexplore/site/in_page.py`.

/** @param {{base: string, runtime: string, wheels: string[], source: string}} files */
async function start({ base, runtime, wheels, source }) {
  const at = (/** @type {string} */ path) => new URL(path, base).href;
  const archive = fetch(at(source)).then((response) => response.arrayBuffer());
  const { loadPyodide } = await import(at(runtime));
  const pyodide = await loadPyodide({ packages: wheels.map(at), stdout() {} });
  pyodide.unpackArchive(await archive, "zip");
  return pyodide.pyimport("tilexplore.site.in_page").answer;
}

onmessage = ({ data: files }) => {
  const ready = start(files);
  onmessage = async ({ data }) => {
    try {
      const result = (await ready)(data);
      const [text, ...blobs] = result.toJs();
      result.destroy();
      postMessage({ text, blobs });
    } catch (error) {
      postMessage({ failure: String(error).trim().split("\n").at(-1) });
    }
  };
};
