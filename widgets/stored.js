/** @import {Control} from "./form.js" */
/** @import {Reply, Source} from "./figure.js" */

/**
 * As `tilexplore/ui/render/frames.py` writes them.
 * @typedef {{title: string, frames: string[], blobs: string[], pin: string[] | null}} Picture
 * @typedef {Control & {moves: [any, number | string][]}} StoredControl
 * @typedef {{scene: string, controls: StoredControl[]}} Frame
 */

const UNSTORED = "That setting is not stored in this page.";

/** @param {string} packed base64 of zlib */
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** A stand-in for Python, which answers each change with a stored frame. @implements {Source} */
export class Stored {
  offline = true;
  /** What the reader has changed, in order, for Python to take over. @type {Record<string, any>[]} */
  history = [];

  /** @param {Picture} picture */
  constructor(picture) {
    this.picture = picture;
    this.blobs = Promise.all(picture.blobs.map(unpack));
    this.frame = this.frameAt(0);
  }

  /** @param {number} number @returns {Promise<Frame>} */
  async frameAt(number) {
    return JSON.parse(new TextDecoder().decode(await unpack(this.picture.frames[number])));
  }

  /** @returns {Promise<Reply>} */
  async reply(error = "", ticket = "") {
    const [{ scene, controls }, blobs] = [await this.frame, await this.blobs];
    return { _frame: { scene, blobs }, _form: { controls, error, ticket } };
  }

  reset() {
    [this.frame, this.history] = [this.frameAt(0), []];
    return this.reply();
  }

  /** All of the changes, or none. @param {{changes: Record<string, any>, ticket: string}} batch */
  async send({ changes, ticket }) {
    let frame = await this.frame;
    const made = [];
    for (const [name, value] of Object.entries(changes)) {
      const control = frame.controls.find((each) => each.name === name);
      const target = control?.moves.find(([setting]) => setting === value)?.[1] ?? UNSTORED;
      if (typeof target === "string") return this.reply(target, ticket);
      frame = await this.frameAt(target);
      // A stored timeline counts only its stored moments.
      const shown = /** @type {any} */ (frame.controls.find((each) => each.name === name));
      made.push({ [name]: shown?.moment ?? value });
    }
    this.frame = Promise.resolve(frame);
    this.history.push(...made);
    return this.reply("", ticket);
  }
}
