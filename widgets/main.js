/** @import {Model} from "./channel.js" */
/** @import {Control} from "./form.js" */
import { Channel } from "./channel.js";
import { element } from "./dom.js";
import { Form } from "./form.js";
import { Host } from "./host.js";
import { claimKeys } from "./keys.js";
import { Picture } from "./picture.js";
import { decode } from "./scene.js";

const PATIENCE_MS = 1000;
const GONE = "The kernel behind this picture is gone. Run its cell again to use the controls.";

/** Controls that take nothing, though text can still be copied. @param {HTMLElement} form */
function freeze(form) {
  for (const each of form.querySelectorAll("input, select, button, textarea")) {
    each.toggleAttribute(each.matches("textarea") ? "readonly" : "disabled", true);
  }
}

/** @param {{model: Model, el: HTMLElement}} view @param {Host} host */
function render({ model, el }, host) {
  const root = element("div", "tx");
  claimKeys(root);
  let patience = 0;
  const channel = new Channel(model, (busy) => {
    root.ariaBusy = String(busy);
    clearTimeout(patience);
    root.classList.remove("tx-waiting");
    if (busy) patience = setTimeout(() => root.classList.add("tx-waiting"), PATIENCE_MS);
  });
  const form = new Form(channel);
  const picture = new Picture(root, channel, decode(model.get("_frame")));
  root.append(form.element, picture.element);
  el.append(root);

  const showForm = () => {
    /** @type {{controls: Control[], error: string, ticket: string}} */
    const { controls, error, ticket } = model.get("_form");
    channel.answered(ticket);
    // A job ends with its kernel.
    const shown = controls.filter(({ kind }) => kind !== "progress" || !channel.closed);
    form.show({ controls: shown, error });
    if (channel.closed) freeze(form.element);
  };
  const close = () => {
    channel.close();
    root.prepend(Object.assign(element("p", "tx-gone", GONE), { role: "status" }));
    // A box keeps what was typed, in place of what is drawn, while it has focus or awaits a pause.
    /** @type {HTMLElement | null} */ (form.element.querySelector(":focus"))?.blur();
    showForm();
    setTimeout(showForm, PATIENCE_MS);
  };

  let [frames, width] = [0, 0];
  const repaint = () => {
    picture.refit();
    width = root.clientWidth;
  };
  /** @type {Record<string, () => void>} */
  const handlers = {
    "change:_frame": () => {
      picture.show(decode(model.get("_frame")));
      root.dataset.frames = String(++frames);
    },
    "change:_form": showForm,
    "change:_pin": () => picture.repin(),
  };
  Object.entries(handlers).forEach(([event, handler]) => model.on(event, handler));
  const resizes = new ResizeObserver(() => {
    // While hidden it has no width to fit, so it repaints on its return.
    if (root.clientWidth && root.clientWidth !== width) requestAnimationFrame(repaint);
    width = root.clientWidth;
    // Jupyter also renders into outputs that it has cleared since, and never removes those views.
    if (root.isConnected) host.count(root, true);
  });
  resizes.observe(root);
  // JupyterLab hides the page while a theme loads, and then names it on the body.
  const themes = new MutationObserver(() => requestAnimationFrame(repaint));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  // Elsewhere, the style sheet's 1 ms transition of the background tells of a change.
  root.ontransitionend = (event) => event.target === root && repaint();
  const unwatch = host.whenGone(el, close);
  showForm();
  repaint();
  root.dataset.frames = "0";

  return () => {
    unwatch();
    host.count(root, false);
    resizes.disconnect();
    themes.disconnect();
    Object.entries(handlers).forEach(([event, handler]) => model.off(event, handler));
  };
}

/** Called once for each widget, before its views are rendered. @param {Model} model */
const connect = (model) => new Host(model);

export default { connect, render };
