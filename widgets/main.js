/** @import {Model} from "./channel.js" */
import { Channel } from "./channel.js";
import { element } from "./dom.js";
import { Form } from "./form.js";
import { Picture } from "./picture.js";
import { decode } from "./scene.js";

/** @param {{model: Model, el: HTMLElement}} view */
function render({ model, el }) {
  const root = element("div", "tx");
  // Keys pressed here are the widget's, not JupyterLab's.
  root.dataset.lmSuppressShortcuts = "true";
  const channel = new Channel(model, (busy) => (root.ariaBusy = String(busy)));
  const form = new Form(channel);
  const picture = new Picture(root, channel, decode(model.get("_frame")));
  root.append(form.element, picture.element);
  el.append(root);

  let [frames, width] = [0, 0];
  const repaint = (scene = picture.scene) => {
    picture.show(scene);
    width = root.clientWidth;
  };
  /** @type {Record<string, () => void>} */
  const handlers = {
    "change:_frame": () => {
      repaint(decode(model.get("_frame")));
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
    if (root.clientWidth && root.clientWidth !== width) requestAnimationFrame(() => repaint());
  });
  resizes.observe(root);
  // The style sheet animates the root's background for 1 ms, so any change of theme ends here.
  root.ontransitionend = (event) => event.target === root && repaint();
  handlers["change:_form"]();
  repaint();
  root.dataset.frames = "0";

  return () => {
    resizes.disconnect();
    Object.entries(handlers).forEach(([event, handler]) => model.off(event, handler));
  };
}

export default { render };
