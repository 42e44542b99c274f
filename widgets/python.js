/** @import {Source} from "./figure.js" */

/** Python in a worker: `tilexplore/site/in_page.py`. Calls are answered in order. */
export class Python {
  /** @type {{resolve: (value: any) => void, reject: (reason: Error) => void}[]} */
  waiting = [];

  /** @param {{worker: string, runtime: string, wheels: string[], source: string}} files */
  constructor(files) {
    this.worker = new Worker(files.worker, { type: "module" });
    this.worker.onmessage = ({ data: { text, blobs, failure } }) => {
      const { resolve, reject } = this.waiting.splice(0, 1)[0];
      if (failure) reject(new Error(failure));
      else resolve(JSON.parse(text, (_, value) => blobs[value?.$blob] ?? value));
    };
    this.worker.onerror = () =>
      this.waiting.splice(0).forEach(({ reject }) => reject(new Error("its files did not load")));
    this.worker.postMessage({ ...files, base: location.href });
  }

  /** @param {string} name @param {any[]} parameters @returns {Promise<any>} */
  call(name, ...parameters) {
    this.worker.postMessage(JSON.stringify([name, ...parameters]));
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }

  /** @param {number} number of one of its pictures @returns {Source} */
  source(number) {
    return { offline: false, send: (batch) => this.call("receive", number, batch) };
  }
}
