/** @import {Model} from "./channel.js" */
/** @import {Control} from "./form.js" */
import widget from "./main.js";

/** @param {string} packed base64 of zlib */
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * Show a saved page. A stand-in for the kernel answers each change with a stored frame.
 * @param {HTMLElement} el
 * @param {{frames: {scene: string, controls: Control[]}[], blobs: string[], pin: string[] | null}} page
 */
export default async function open(el, page) {
  const blobs = await Promise.all(page.blobs.map(unpack));
  let shown = page.frames[0];
  /** @type {Record<string, any>} */
  const state = {
    _frame: { scene: shown.scene, blobs },
    _form: { controls: shown.controls, error: "" },
    _pin: page.pin,
  };
  const events = new EventTarget();
  /** @type {Model} */
  const model = {
    offline: true,
    get: (name) => state[name],
    set(name, value) {
      state[name] = value;
      events.dispatchEvent(new Event(`change:${name}`));
    },
    save_changes() {},
    on: (event, callback) => events.addEventListener(event, callback),
    off: (event, callback) => events.removeEventListener(event, callback),
    send({ changes, ticket }) {
      const wanted = shown.controls.map(({ name, value }) => changes[name] ?? value);
      shown =
        page.frames.find(({ controls }) => controls.every(({ value }, n) => value === wanted[n])) ??
        shown;
      model.set("_frame", { scene: shown.scene, blobs });
      model.set("_form", { controls: shown.controls, error: "", ticket });
    },
  };
  widget.render({ model, el });
}
