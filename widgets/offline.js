/** @import {Model} from "./channel.js" */
/** @import {Control} from "./form.js" */
import widget from "./main.js";

/** @typedef {{packed: string, settings: Record<string, any>}} Frame */

/** @param {string} packed base64 of zlib */
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @type {(frame: Frame) => Promise<{scene: string, controls: Control[], error: string}>} */
const contents = async ({ packed }) => JSON.parse(new TextDecoder().decode(await unpack(packed)));

/**
 * The frame nearest to the changes; of several, the one that keeps most of the other settings.
 * @type {(frames: Frame[], shown: Frame, changes: Record<string, any>) => Frame}
 */
function nearest(frames, shown, changes) {
  /** @param {Frame} frame */
  const distance = ({ settings }) =>
    Object.entries(settings).reduce((total, [name, value]) => {
      if (!(name in changes)) return total + Number(value !== shown.settings[name]);
      const gap =
        typeof value === "number" ? Math.abs(value - changes[name]) : value !== changes[name];
      return total + 1000 * Number(gap);
    }, 0);
  return frames.reduce((best, frame) => (distance(frame) < distance(best) ? frame : best));
}

/**
 * Show a saved page. A stand-in for the kernel answers each change with a stored frame.
 * @param {HTMLElement} el
 * @param {{frames: Frame[], blobs: string[], pin: string[] | null}} page
 */
export default async function open(el, page) {
  const blobs = await Promise.all(page.blobs.map(unpack));
  let shown = page.frames[0];
  const first = await contents(shown);
  /** @type {Record<string, any>} */
  const state = {
    _frame: { scene: first.scene, blobs },
    _form: { controls: first.controls, error: "" },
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
    async send({ changes, ticket }) {
      shown = nearest(page.frames, shown, changes);
      const { scene, controls, error } = await contents(shown);
      model.set("_frame", { scene, blobs });
      model.set("_form", { controls, error, ticket });
    },
  };
  const still = el.querySelector("img");
  widget.render({ model, el }, widget.connect(model));
  still?.remove();
}
