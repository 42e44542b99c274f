/** @import {Model} from "./channel.js" */
import { keepOnSave } from "./reopen.js";

// A page that did not ask for the restart hears only that the kernel is starting.
const ENDINGS = ["starting", "restarting", "autorestarting", "dead"];

/** What the notebook around one widget knows: whether its kernel lives, and where it is shown. */
export class Host {
  gone = false;
  /** @type {Set<HTMLElement>} */
  views = new Set();
  /** @type {Set<() => void>} */
  watchers = new Set();

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    const manager = model.widget_manager;
    const kernel = manager?.kernel ?? manager?.context?.sessionContext?.session?.kernel;
    const end = () => this.end();
    /** @type {(sender: unknown, status: string) => void} */
    const onStatus = (_, status) => void (ENDINGS.includes(status) && end());
    kernel?.statusChanged?.connect(onStatus);
    kernel?.disposed?.connect(end);
    // The kernel's signals would keep a closed widget's frames in the page.
    model.on("destroy", () => {
      kernel?.statusChanged?.disconnect(onStatus);
      kernel?.disposed?.disconnect(end);
    });
    if (manager?.context?.saveState) keepOnSave(manager);
  }

  end() {
    this.gone = true;
    this.watchers.forEach((watcher) => watcher());
    this.watchers.clear();
  }

  /**
   * Call back once when the kernel is gone, which may be now. Gives a function that cancels it.
   * @param {HTMLElement} el @param {() => void} callback
   */
  whenGone(el, callback) {
    this.watchers.add(callback);
    // ipywidgets marks in this way the view of a model that was read from a file.
    if (this.gone || el.classList.contains("jupyter-widgets-disconnected")) this.end();
    return () => void this.watchers.delete(callback);
  }

  /** The kernel keeps a widget that is on screen. @param {HTMLElement} view @param {boolean} shown */
  count(view, shown) {
    if (this.views.has(view) === shown) return;
    this.views[shown ? "add" : "delete"](view);
    if (!this.gone && !this.model.offline) this.model.send({ views: this.views.size });
  }
}
