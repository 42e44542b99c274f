/**
 * Load modules that import each other by "./name.js", and return the last one's default export.
 * A widget's code has no address, so relative imports fail; each module gets a blob URL instead.
 * @param {Record<string, string>} sources each module after those it imports
 * @returns {Promise<any>}
 */
export async function link(sources) {
  /** @type {Record<string, string>} */
  const urls = {};
  let last = "";
  for (const [name, source] of Object.entries(sources)) {
    const code = source.replace(/ from "\.\/(\w+\.js)";$/gm, (_, file) => ` from "${urls[file]}";`);
    const parts = [code, `\n//# sourceURL=tilexplore/${name}`];
    last = urls[name] = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  }
  const entry = await import(last);
  Object.values(urls).forEach((url) => URL.revokeObjectURL(url));
  return entry.default;
}
