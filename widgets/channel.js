/**
 * The part of anywidget's model that is used here. An offline page has a stand-in.
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(name: string, value: any) => void} set
 * @property {() => void} save_changes
 * @property {(event: string, callback: () => void) => void} on
 * @property {(event: string, callback: () => void) => void} off
 * @property {(message: any) => void} send
 * @property {boolean} [offline] no kernel will draw a frame that is not here already
 * @property {any} [widget_manager] Jupyter's
 */

/**
 * Changes go to the kernel one batch at a time. Those made meanwhile replace each other, so a
 * drag never queues frames that are stale before they are drawn.
 */
export class Channel {
  /** @type {Record<string, any>} */
  waiting = {};
  /** @type {Record<string, any> | null} */
  sent = null;
  ticket = "";
  closed = false;

  /** @param {Model} model @param {(busy: boolean) => void} onBusy */
  constructor(model, onBusy) {
    this.model = model;
    this.onBusy = onBusy;
  }

  /** @param {Record<string, any>} changes */
  request(changes) {
    if (!this.closed) Object.assign(this.waiting, changes);
    this.flush();
  }

  /** The kernel is gone. What it has not answered is dropped, and a pin stays in the page. */
  close() {
    [this.closed, this.sent, this.waiting] = [true, null, {}];
    this.model.offline = true;
    this.flush();
  }

  flush() {
    if (!this.sent && Object.keys(this.waiting).length) {
      [this.sent, this.waiting] = [this.waiting, {}];
      this.ticket = Math.random().toString(36).slice(2);
      this.model.send({ changes: this.sent, ticket: this.ticket });
    }
    this.onBusy(this.sent !== null);
  }

  /** The kernel has answered someone: maybe another view of the same widget. @param {string} ticket */
  answered(ticket) {
    if (ticket === this.ticket) this.sent = null;
    this.flush();
  }

  /** Whether the kernel has yet to see this control's latest value. @param {string} name */
  isPending(name) {
    return name in this.waiting || name in (this.sent ?? {});
  }

  /** @returns {string[] | null} */
  get pin() {
    return this.model.get("_pin");
  }

  set pin(coordinate) {
    this.model.set("_pin", coordinate);
    if (!this.closed) this.model.save_changes();
  }
}
