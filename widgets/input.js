/** @import {PanelView} from "./panel.js" */
/** @import {Handle} from "./scene.js" */
import { clamp } from "./dom.js";

/** @type {Record<string, number[]>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const CLICK_SLACK = 4;

/** Whether the key was one of ours. @type {(view: PanelView, event: KeyboardEvent) => boolean} */
function press(view, { key, shiftKey, ctrlKey, metaKey, altKey }) {
  const around = [view.x, view.y].map((track, n) =>
    track.pixel(view.cursor[1 - n] - track.axis.start + 0.5),
  );
  if (ctrlKey || metaKey || altKey) return false;
  if (key in ARROWS) view.moveCursor(ARROWS[key].map((step) => step * (shiftKey ? 8 : 1)));
  else if ((key === "Enter" && !shiftKey) || key === " ") view.host.pin(view, view.cursorCell);
  else if (key === "Escape") view.host.pin(view, -1);
  else if (key === "+" || key === "=") view.zoomBy(2, around);
  else if (key === "-") view.zoomBy(0.5, around);
  else if (key === "0") view.zoomBy(0);
  else return false;
  return true;
}

/** The box under the pointer, if it can be moved. @type {(view: PanelView, event: PointerEvent) => Handle | null} */
function handleAt({ panel: { handle }, x, y, host }, { offsetX, offsetY }) {
  const inside = [y.cell(offsetY), x.cell(offsetX)].every(
    (cell, n) => handle && cell >= handle.corner[n] && cell < handle.corner[n] + handle.size[n],
  );
  return inside && host.hasKernel() && handle?.sliders.some(Boolean) ? handle : null;
}

/** Returns the cell under the pointer. @type {(view: PanelView, event: PointerEvent) => number} */
function hover(view, event) {
  const [row, col] = [view.y.cell(event.offsetY), view.x.cell(event.offsetX)];
  if (row >= 0 && col >= 0) view.cursor = [row + view.y.axis.start, col + view.x.axis.start];
  view.usingKeys = false;
  view.overlay.classList.toggle("tx-on-handle", handleAt(view, event) !== null);
  view.host.point(view, view.cellAt(row, col));
  return view.cellAt(row, col);
}

/**
 * What a drag from here does, given how many cells down and across it has gone.
 * @type {(view: PanelView, event: PointerEvent) => (cells: number[]) => void}
 */
function dragFrom(view, event) {
  const handle = handleAt(view, event);
  const first = [view.y.first, view.x.first];
  if (!handle) return ([down, across]) => view.panTo(first[0] - down, first[1] - across);
  let last = "";
  return (cells) => {
    /** @type {Record<string, number>} */
    const changes = {};
    handle.sliders.forEach((slider, n) => {
      if (!slider) return;
      const { name, value, step, low, high } = slider;
      changes[name] = clamp(value + step * Math.round(cells[n] / step), low, high);
    });
    if (JSON.stringify(changes) !== last) view.host.request(changes);
    last = JSON.stringify(changes);
  };
}

/** Make a panel answer the pointer and the keys. @param {PanelView} view */
export function listen(view) {
  const { overlay, host } = view;
  /** @type {{x: number, y: number, pitch: number[], moved: boolean, act: (cells: number[]) => void} | null} */
  let drag = null;
  Object.assign(overlay, { tabIndex: 0, role: "application" });
  overlay.onpointerdown = (event) => {
    if (event.button) return;
    const pitch = [view.y.pitch, view.x.pitch];
    drag = { x: event.clientX, y: event.clientY, pitch, moved: false, act: dragFrom(view, event) };
    overlay.setPointerCapture(event.pointerId);
  };
  overlay.onpointermove = (event) => {
    if (!event.buttons) drag = null; // it was let go elsewhere, after the panels were rearranged
    const [down, right] = drag ? [event.clientY - drag.y, event.clientX - drag.x] : [0, 0];
    if (!drag || !(drag.moved ||= Math.hypot(right, down) > CLICK_SLACK)) hover(view, event);
    else drag.act([down / drag.pitch[0], right / drag.pitch[1]]);
  };
  overlay.onpointerup = (event) => {
    if (drag && !drag.moved) host.pin(view, hover(view, event));
    drag = null;
  };
  overlay.onpointercancel = () => (drag = null);
  overlay.onpointerleave = overlay.onblur = () => {
    view.usingKeys = false;
    host.point(view, -1);
  };
  overlay.onfocus = () => drag || view.takeKeys();
  overlay.ondblclick = (event) =>
    view.zoomBy(event.shiftKey ? 0.5 : 2, [event.offsetX, event.offsetY]);
  overlay.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the notebook
    event.preventDefault();
    view.zoomBy(2 ** clamp(-event.deltaY / 100, -0.5, 0.5), [event.offsetX, event.offsetY]);
  };
  overlay.onkeydown = (event) => {
    if (press(view, event)) event.preventDefault();
  };
}
