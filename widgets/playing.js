/** @import {Maker} from "./form.js" */
import { clamp, element, patch, setText } from "./dom.js";

const FRAME_MS = 450;

/** Play, pause, step and scrub. It waits for each frame before it asks for the next. @type {Maker} */
export function timeline(control, send) {
  const [play, back, on] = ["Play", "‹", "›"].map((text) => element("button", "", text));
  const [range, count] = [element("input", ""), element("span", "tx-count")];
  [range.type, range.ariaLabel, play.className] = ["range", "timeline", "tx-action tx-play"];
  [back.ariaLabel, on.ariaLabel] = ["step back", "step on"];
  let [timer, behind] = [0, false];
  /** @param {number} moment */
  const go = (moment) => {
    range.value = String(clamp(moment, 0, Number(range.max)));
    behind = true;
    send(range.valueAsNumber);
  };
  const pause = () => {
    clearInterval(timer);
    timer = 0;
    setText(play, "Play");
  };
  const tick = () => {
    if (!range.isConnected || range.value === range.max) pause();
    else if (!behind) go(range.valueAsNumber + 1);
  };
  play.onclick = () => {
    if (timer) return pause();
    setText(play, "Pause");
    timer = setInterval(tick, FRAME_MS);
    go(range.value === range.max ? 0 : range.valueAsNumber + 1);
  };
  /** @param {number} by */
  const step = (by) => () => {
    pause();
    go(range.valueAsNumber + by);
  };
  [back.onclick, on.onclick, range.oninput] = [step(-1), step(1), step(0)];
  return {
    element: element("span", "tx-field tx-timeline", play, back, on, range, count),
    update(now, keepValue) {
      patch(range, { max: now.high });
      [play, back, on, range].forEach((each) => patch(each, { disabled: now.disabled }));
      behind = keepValue;
      if (!keepValue) range.value = now.value;
      if (!keepValue && now.value === now.high) pause();
      setText(count, `${now.value} / ${now.high}`);
    },
  };
}

/** A job in the kernel does one task each time that this asks, so other controls stay live. @type {Maker} */
export function progress(_, send) {
  const [bar, label] = [element("progress", ""), element("span", "")];
  label.role = "status";
  return {
    element: element("span", "tx-field", bar, label),
    update(now, isAsked) {
      patch(bar, { max: now.high, value: now.value });
      setText(label, `${now.label}…`);
      if (!isAsked) send(now.value + 1);
    },
  };
}
