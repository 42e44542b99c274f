/** Which keys are the widget's and which the notebook's; and undo, in the widget's boxes. */

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Box */

const PAUSE_MS = 1000;
const BOXES = "textarea, input[type=number]";
const EDITING = /^([ACVXYZ]|Backspace|Delete|Insert)$/;
const MOVING = /^(Arrow\w+|Home|End)$/;

/** A letter goes by its key code, as in Jupyter: on a Russian keyboard, Ctrl+Z has the key "я". @param {KeyboardEvent} event */
const nameOf = ({ key, keyCode }) =>
  keyCode >= 65 && keyCode <= 90 ? String.fromCharCode(keyCode) : key;

/**
 * Jupyter would take the arrows, cut the cell on "x", and undo the cell's text on Ctrl+Z.
 * It keeps the chords that edit nothing, such as those that run and save. Those that move a
 * text cursor are its too, where there is no such cursor.
 * @param {KeyboardEvent} event
 */
function isOwn(event) {
  const name = nameOf(event);
  const isChord = (event.ctrlKey || event.metaKey) && !event.getModifierState?.("AltGraph");
  if (name === "Enter") return !isChord && !event.shiftKey && !event.altKey;
  if (isChord && MOVING.test(name)) return /** @type {Element} */ (event.target).matches(BOXES);
  return !isChord || (EDITING.test(name) && !(name === "C" && event.shiftKey));
}

/**
 * What one box has held. The browser's own history is lost whenever the kernel respells the text,
 * and is shared by the whole page, so that it runs on into the notebook's cells.
 */
class History {
  /** @type {string[]} */
  undo = [];
  /** @type {string[]} */
  redo = [];
  last = { kind: "", time: 0 };

  /** @param {Box} box */
  constructor(box) {
    this.box = box;
  }

  /** A run of typing, or of deleting, is one step. @param {InputEvent} event before it acts */
  note({ inputType: kind, timeStamp: time }) {
    const { selectionStart, selectionEnd, value } = this.box;
    const runsOn = kind === this.last.kind && time - this.last.time < PAUSE_MS;
    if (!runsOn || selectionStart !== selectionEnd) this.undo.push(value);
    [this.redo, this.last] = [[], { kind, time }];
  }

  /** @param {boolean} back */
  step(back) {
    const [from, to] = back ? [this.undo, this.redo] : [this.redo, this.undo];
    const now = this.box.value;
    // Enter, or a key that the box ignores, was noted too, and changed nothing.
    while (from.at(-1) === now) from.pop();
    const value = from.pop();
    if (value === undefined) return;
    to.push(now);
    [this.box.value, this.last] = [value, { kind: "", time: 0 }];
    if (this.box instanceof HTMLTextAreaElement) {
      // The cursor goes to the end of what has changed.
      let kept = 0;
      while (kept < value.length && value.at(-1 - kept) === now.at(-1 - kept)) kept++;
      this.box.setSelectionRange(value.length - kept, value.length - kept);
    }
    for (const name of ["input", "change"]) this.box.dispatchEvent(new Event(name));
  }
}

/** @type {WeakMap<Box, History>} */
const histories = new WeakMap();

/** @param {EventTarget | null} target */
function historyOf(target) {
  const box = /** @type {Box} */ (target);
  if (!box.matches(BOXES) || box.readOnly) return undefined;
  if (!histories.has(box)) histories.set(box, new History(box));
  return histories.get(box);
}

// Notebook 7 looks for shortcuts before an event gets to the widget, unless its target says not to.
/** @param {KeyboardEvent} event */
function claim(event) {
  const target = /** @type {Element} */ (event.target);
  if (target.closest?.(".tx")) target.toggleAttribute("data-lm-suppress-shortcuts", isOwn(event));
}
window.addEventListener("keydown", claim, true);

/**
 * Keys go where the focus is. The root takes it on a click beside the controls, and from a
 * control that is disabled or taken away; else it would fall to the cell or the page.
 * @param {HTMLElement} root
 */
function holdFocus(root) {
  root.tabIndex = -1;
  /** @type {Element | null} */
  let held = null;
  const recover = () => {
    if (!held || (held.isConnected && !held.matches(":disabled"))) return;
    if (held.matches(":focus") || document.activeElement === document.body) {
      root.focus({ preventScroll: true });
    }
    held = null;
  };
  root.addEventListener("focusin", ({ target }) => (held = /** @type {Element} */ (target)));
  // A control also loses focus just before it is taken away, so wait to see which this is.
  root.addEventListener("focusout", () =>
    queueMicrotask(() => {
      recover();
      if (!held?.matches(":focus")) held = null;
    }),
  );
  const changes = { subtree: true, childList: true, attributeFilter: ["disabled"] };
  new MutationObserver(recover).observe(root, changes);
}

/** @param {HTMLElement} root */
export function claimKeys(root) {
  holdFocus(root);
  root.addEventListener("keydown", (event) => {
    if (!isOwn(event)) return;
    event.stopPropagation();
    const name = nameOf(event);
    if ((event.ctrlKey || event.metaKey) && !event.altKey && (name === "Z" || name === "Y")) {
      event.preventDefault();
      historyOf(event.target)?.step(name === "Z" && !event.shiftKey);
    }
  });
  root.addEventListener("beforeinput", (event) => {
    if (!event.inputType.startsWith("history")) return historyOf(event.target)?.note(event);
    // From a menu. The browser sends here too what it undoes for a key pressed elsewhere.
    event.preventDefault();
    if (root.matches(":focus-within")) {
      historyOf(event.target)?.step(event.inputType === "historyUndo");
    }
  });
}
