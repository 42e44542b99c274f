/** @import {Model} from "./channel.js" */
import { Channel } from "./channel.js";
import { element } from "./dom.js";
import { Form } from "./form.js";
import { Picture } from "./picture.js";
import { decode } from "./scene.js";

const PATIENCE_MS = 1000;

/** @param {{model: Model, el: HTMLElement}} view */
function render({ model, el }) {
  const root = element("div", "tx");
  // Plain keys pressed here are the widget's. Jupyter would take the arrows, and "x" cuts a cell.
  /** @param {KeyboardEvent} event */
  const isOwn = (event) =>
    !event.ctrlKey && !event.metaKey && !(event.key === "Enter" && event.shiftKey);
  root.onkeydown = (event) => void (isOwn(event) && event.stopPropagation());
  // Notebook 7 looks for shortcuts before the event gets here, unless its target says not to.
  /** @param {KeyboardEvent} event */
  const claim = (event) => {
    const target = /** @type {Element} */ (event.target);
    if (root.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", isOwn(event));
  };
  window.addEventListener("keydown", claim, true);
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
    "change:_form": () => {
      channel.answered(model.get("_form").ticket);
      form.show(model.get("_form"));
    },
    "change:_pin": () => picture.repin(),
  };
  Object.entries(handlers).forEach(([event, handler]) => model.on(event, handler));
  const resizes = new ResizeObserver(() => {
    // While hidden it has no width to fit, so it repaints on its return.
    if (root.clientWidth && root.clientWidth !== width) requestAnimationFrame(repaint);
    width = root.clientWidth;
  });
  resizes.observe(root);
  // JupyterLab hides the page while a theme loads, and then names it on the body.
  const themes = new MutationObserver(() => requestAnimationFrame(repaint));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  // Elsewhere, the style sheet's 1 ms transition of the background tells of a change.
  root.ontransitionend = (event) => event.target === root && repaint();
  handlers["change:_form"]();
  repaint();
  root.dataset.frames = "0";

  return () => {
    window.removeEventListener("keydown", claim, true);
    resizes.disconnect();
    themes.disconnect();
    Object.entries(handlers).forEach(([event, handler]) => model.off(event, handler));
  };
}

export default { render };
