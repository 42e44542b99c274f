/** @import {Model} from "./channel.js" */
/** @import {Control} from "./form.js" */
import { element, setText } from "./dom.js";
import widget from "./main.js";
import { Stored } from "./stored.js";

/**
 * What answers a picture's changes: its stored frames, or Python.
 * @typedef {{_frame?: {scene: string, blobs: Uint8Array[]},
 *   _form: {controls: Control[], error: string, ticket: string}}} Reply
 * @typedef {{offline: boolean, send: (batch: any) => Promise<Reply>}} Source
 */

/** A picture in a web page. It has the notebook's own widget, under a stand-in for its model. */
export class Figure {
  /** @type {Record<string, any>} */
  state = {};
  events = new EventTarget();
  /** @type {Source | null} */
  source = null;
  why = element("span", "");
  back = element("button", "", "Back to the start");
  note = element("p", "tx-stored", this.why, this.back);
  unmount = () => {};
  /** What to say of the settings that are not stored. */
  reason = "Open it in Jupyter for those.";

  /** @param {HTMLElement} place @param {string[] | null} pin */
  constructor(place, pin) {
    this.place = place;
    this.state._pin = pin;
    this.back.onclick = async () => {
      if (this.source instanceof Stored) this.take(await this.source.reset());
    };
  }

  /** @param {string} name @param {any} value */
  set(name, value) {
    this.state[name] = value;
    this.events.dispatchEvent(new Event(`change:${name}`));
  }

  /** @param {Reply} reply */
  take({ _frame, _form }) {
    if (_frame) this.set("_frame", _frame);
    this.set("_form", _form);
    const caption = this.place.closest("figure, body")?.querySelector("[data-title]");
    const title = _frame?.scene.match(/^{"title": (".*?(?<!\\)(\\\\)*")/)?.[1];
    if (caption && title) setText(caption, JSON.parse(title));
    this.explain();
  }

  /** @param {string} [reason] */
  explain(reason = this.reason) {
    /** @type {Control[]} */
    const controls = this.state._form.controls;
    const hasMoved = this.source instanceof Stored && this.source.history.length > 0;
    const together = hasMoved ? " together with the changes that you have made" : "";
    this.reason = reason;
    this.note.hidden = !controls.some(({ unstored }) => unstored === true || unstored?.[0]);
    this.back.hidden = !hasMoved;
    setText(this.why, `Greyed settings are not stored in this page${together}. ${reason} `);
  }

  /** Show a first reply, and send all later changes to its source. @param {Source} source @param {Reply} reply */
  show(source, reply) {
    this.unmount();
    this.source = source;
    this.take(reply);
    /** @type {Model} */
    const model = {
      offline: source.offline,
      get: (name) => this.state[name],
      set: (name, value) => this.set(name, value),
      save_changes() {},
      on: (event, callback) => this.events.addEventListener(event, callback),
      off: (event, callback) => this.events.removeEventListener(event, callback),
      send: async (message) => {
        const answer = message.changes && (await source.send(message));
        if (answer && this.source === source) this.take(answer);
      },
    };
    const before = [...this.place.children];
    this.unmount = widget.render({ model, el: this.place }, widget.connect(model));
    before.forEach((each) => each.remove());
    this.place.append(this.note);
    this.place.dataset.picture = source.offline ? "stored" : "live";
  }
}
