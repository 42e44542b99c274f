/** @import {Channel} from "./channel.js" */
import { element, patch, setText } from "./dom.js";
import { progress, timeline } from "./playing.js";

/**
 * @typedef {{kind: string, name: string, label: string, value: any, group: string,
 *   options: string[], low: number, high: number, lowest: string, step: number, stops: number[],
 *   disabled: boolean, unstored?: any}} Control `unstored` is true, or some of its options
 * @typedef {{element: HTMLElement, update: (control: Control, keepValue: boolean) => void}} Field
 * @typedef {(control: Control, send: (value: any) => void) => Field} Maker
 */

const TYPING_PAUSE_MS = 180;
const UNSTORED = "This setting is not stored in this page.";

/** @type {(control: Control, option?: string) => {disabled: boolean, title: string}} */
function availability({ disabled, unstored }, option) {
  const isUnstored = unstored === true || Boolean(unstored && unstored.includes(option));
  return { disabled: disabled || isUnstored, title: isUnstored ? UNSTORED : "" };
}

/** @param {Control} control */
const fullName = ({ group, label }) => `${group} ${label}`.trim();

/** @type {Maker} */
function text(_, send) {
  const [label, input] = [element("span", ""), element("textarea", "")];
  Object.assign(input, { spellcheck: false, rows: 1 });
  let timer = 0;
  const fit = () => patch(input, { rows: Math.min(input.value.split("\n").length, 6) });
  const commit = () => {
    clearTimeout(timer);
    timer = 0;
    send(input.value);
  };
  input.oninput = () => {
    fit();
    clearTimeout(timer);
    timer = setTimeout(commit, TYPING_PAUSE_MS);
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    commit();
  };
  return {
    element: element("label", "tx-text", label, input),
    update(now, keepValue) {
      setText(label, now.label);
      patch(input, { ariaLabel: fullName(now), placeholder: now.lowest || "type or paste one" });
      patch(input, { readOnly: now.disabled, ariaDisabled: String(now.disabled) });
      // A short field comes back respelt, which must not happen under the cursor.
      const isInUse = now.group && input.matches(":focus");
      if (!keepValue && !timer && !isInUse && input.value !== now.value) input.value = now.value;
      fit();
    },
  };
}

/** @type {Maker} */
function slider(control, send) {
  const [label, range, number] = [element("span", ""), element("input", ""), element("input", "")];
  [range.type, number.type] = ["range", "number"];
  number.placeholder = control.lowest;
  // With stops, the range counts them, and the number beside it may be any.
  let { stops } = control;
  /** @param {string} value */
  const show = (value) => {
    const stop = stops.findLastIndex((each) => each <= Number(value));
    range.value = stops.length ? String(stop) : value;
    patch(range, { ariaValueText: value });
    number.value = control.lowest && Number(value) === control.low ? "" : value;
    return Number(value);
  };
  range.oninput = () => send(show(String(stops[range.valueAsNumber] ?? range.value)));
  number.onchange = () => send(show(number.value || number.min));
  return {
    element: element("label", "tx-slider", label, range, number),
    update(now, keepValue) {
      setText(label, now.label);
      stops = now.stops;
      number.style.width = `${Math.max(String(now.high).length, String(now.low).length) + 1.6}ch`;
      for (const input of [range, number]) {
        const counts = input === range && stops.length;
        patch(input, {
          min: counts ? 0 : now.low,
          max: counts ? stops.length - 1 : now.high,
          step: now.step,
          disabled: now.disabled,
          ariaLabel: fullName(now),
        });
      }
      if (!keepValue) show(String(now.value));
    },
  };
}

/** @type {Maker} */
function menu(control, send) {
  const select = element(
    "select",
    "",
    ...control.options.map((option) => element("option", "", option)),
  );
  Object.assign(select, { ariaLabel: fullName(control), onchange: () => send(select.value) });
  return {
    element: element("label", "", ...(control.label ? [control.label] : []), select),
    update(now, keepValue) {
      select.disabled = now.disabled;
      [...select.options].forEach((each, n) => patch(each, availability(now, now.options[n])));
      if (!keepValue) select.value = now.value;
    },
  };
}

/** @type {Maker} */
function choice(control, send) {
  const buttons = control.options.map((option) => element("button", "", option));
  buttons.forEach((button, n) => (button.onclick = () => send(control.options[n])));
  const group = element("span", "tx-choice", ...buttons);
  Object.assign(group, { role: "group", ariaLabel: fullName(control) });
  return {
    element: element("span", "tx-field", ...(control.label ? [control.label] : []), group),
    update(now) {
      buttons.forEach((button, n) => {
        patch(button, {
          ...availability(now, now.options[n]),
          ariaPressed: String(now.options[n] === now.value),
        });
      });
    },
  };
}

/** @type {Maker} */
function button(_, send) {
  const action = element("button", "tx-action");
  action.onclick = () => send(true);
  return {
    element: element("span", "tx-field", action),
    update(now) {
      setText(action, now.label);
      action.disabled = now.disabled;
    },
  };
}

/** @type {Record<string, Maker>} */
const MAKERS = { text, slider, menu, choice, button, timeline, progress };

/** Put exactly these children in, moving none that is in place, as a move ends a drag or an edit. @type {(parent: HTMLElement, children: HTMLElement[]) => void} */
function setChildren(parent, children) {
  for (const child of [...parent.children]) {
    if (!children.includes(/** @type {HTMLElement} */ (child))) child.remove();
  }
  children.forEach((child, n) => {
    if (parent.children[n] !== child) parent.insertBefore(child, parent.children[n] ?? null);
  });
}

/** The controls, and the refusal of the last entry if there is one. */
export class Form {
  /** @type {Map<string, Field>} */
  fields = new Map();
  /** @type {Map<string, HTMLElement>} */
  groups = new Map();
  controls = element("div", "tx-controls");
  error = element("pre", "tx-error");
  element = element("div", "tx-form", this.controls, this.error);

  /** @param {Channel} channel */
  constructor(channel) {
    this.channel = channel;
    this.error.role = "alert";
  }

  /** @param {{controls: Control[], error: string}} form */
  show({ controls, error }) {
    const [fields, groups] = [new Map(), new Map()];
    /** @type {Map<HTMLElement, HTMLElement[]>} */
    const members = new Map([[this.controls, []]]);
    for (const control of controls) {
      const { kind, name, group, options } = control;
      const key = JSON.stringify([kind, name, options]);
      const field =
        this.fields.get(key) ??
        MAKERS[kind](control, (value) => this.channel.request({ [name]: value }));
      fields.set(key, field);
      patch(field.element.dataset, { control: name });
      patch(field.element, { title: availability(control).title });
      field.update(control, this.fields.has(key) && this.channel.isPending(name));
      if (group && !groups.has(group)) {
        const box = this.groups.get(group) ?? element("div", "tx-group", element("b", "", group));
        groups.set(group, box);
        members.set(box, [/** @type {HTMLElement} */ (box.firstElementChild)]);
        members.get(this.controls)?.push(box);
      }
      members.get(groups.get(group) ?? this.controls)?.push(field.element);
    }
    members.forEach((children, parent) => setChildren(parent, children));
    [this.fields, this.groups] = [fields, groups];
    this.controls.hidden = !controls.length;
    this.error.hidden = !error;
    setText(this.error, error);
  }
}
