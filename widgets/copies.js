import { element, patch, refresh, setText } from "./dom.js";

/** @typedef {{label: string, text: string, exists: boolean}} Copyable as in `tilexplore/ui/scene.py` */

/** A button for each text on offer. It copies the text and shows it, or shows why there is none. */
export class Copies {
  /** @type {Copyable[]} */
  texts = [];
  chosen = "";
  choice = element("span", "tx-choice");
  buttons = element("div", "tx-copies tx-field", "copy", this.choice);
  text = element("code", "");
  note = element("span", "");
  shown = element("div", "tx-copied", this.text, this.note);

  /** @param {Copyable[]} texts */
  show(texts) {
    this.texts = texts;
    const labels = texts.map(({ label }) => label);
    refresh(this.choice, labels, () =>
      labels.map((label) =>
        Object.assign(element("button", "", label), { onclick: () => this.choose(label) }),
      ),
    );
    texts.forEach(({ label, text, exists }, n) =>
      patch(this.choice.children[n], {
        title: text,
        className: exists ? "" : "tx-lacking",
        ariaPressed: String(label === this.chosen),
      }),
    );
    const chosen = texts.find(({ label }) => label === this.chosen);
    // The clipboard does not follow the controls.
    if (chosen?.text !== this.text.textContent) setText(this.note, "");
    setText(this.text, chosen?.text ?? "");
    patch(this.text, { className: chosen?.exists ? "" : "tx-lacking" });
    patch(this.buttons, { hidden: !texts.length });
    patch(this.shown, { hidden: !chosen });
  }

  /** A second click puts the text away, unless it has changed since it was copied. @param {string} label */
  async choose(label) {
    const { text, exists } = /** @type {Copyable} */ (this.texts.find((t) => t.label === label));
    const isDone = label === this.chosen && (!exists || this.note.textContent);
    this.chosen = isDone ? "" : label;
    this.show(this.texts);
    if (isDone || !exists) return;
    try {
      await navigator.clipboard.writeText(text);
      setText(this.note, "copied");
    } catch {
      // A page that is not served securely, or is in a frame, may have no clipboard.
      getSelection()?.selectAllChildren(this.text);
      setText(this.note, "selected: press Ctrl+C");
    }
  }
}
