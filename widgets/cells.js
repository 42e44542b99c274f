/** @import {Python} from "./python.js" */
import { element } from "./dom.js";
import { Figure } from "./figure.js";
import { Stored } from "./stored.js";

/**
 * As `tilexplore/site/in_page.py` gives them.
 * @typedef {{text?: string, html?: string, error?: string, picture?: number, title?: string,
 *   pin?: string[] | null, reply?: any}} Output
 */

const STORED = "This picture needs JAX, so open the lesson in Jupyter for those.";

/** Storage may be full, or forbidden. @template T @param {() => T} use */
function ifPossible(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

/** Hand a stored picture to Python, with what has been chosen in it. @type {(figure: Figure, output: Output, python: Python) => Promise<void>} */
export async function revive(figure, { picture = 0, reply }, python) {
  const source = python.source(picture);
  const history = figure.source instanceof Stored ? figure.source.history : [];
  for (const changes of history)
    reply = { ...reply, ...(await source.send({ changes, ticket: "" })) };
  figure.show(source, reply);
}

/** A lesson's code cell. If Python can run it, it can be edited and run again. */
export class Cell {
  /** @param {HTMLElement} box @param {string} source @param {Figure[]} figures @param {Python} python */
  constructor(box, source, figures, python) {
    this.box = box;
    this.source = source;
    this.figures = figures;
    this.python = python;
    this.code = /** @type {HTMLElement} */ (box.querySelector(".highlight pre"));
    this.outputs = /** @type {HTMLElement} */ (box.querySelector(".outputs"));
    this.key = `tilexplore ${location.pathname} ${box.dataset.cell} ${source}`;
  }

  /** Run it as it was written. A picture comes alive only if it is the one that was stored. */
  async start() {
    /** @type {Output[]} */
    const outputs = await this.python.call("run", this.source, true);
    const pictures = outputs.filter((each) => each.reply);
    const works = !outputs.some((each) => each.error);
    for (const [n, figure] of this.figures.entries()) {
      const title = figure.source instanceof Stored && figure.source.picture.title;
      if (works && pictures[n]?.title === title) await revive(figure, pictures[n], this.python);
      else figure.explain(STORED);
    }
    this.code.after(works ? this.tools() : element("p", "tools", "Needs JAX: run it in Jupyter."));
    this.box.dataset.state = works ? "live" : "stored";
  }

  tools() {
    const [run, undo] = ["Run", "Restore"].map((text) => element("button", "", text));
    const written = [...this.code.childNodes].map((each) => each.cloneNode(true));
    const kept = ifPossible(() => localStorage.getItem(this.key));
    if (kept) this.code.textContent = kept;
    Object.assign(this.code, { contentEditable: "plaintext-only", spellcheck: false });
    Object.assign(this.code, { role: "textbox", ariaLabel: "code", ariaMultiLine: "true" });
    undo.hidden = !kept;
    this.code.oninput = () => {
      undo.hidden = false;
      ifPossible(() => localStorage.setItem(this.key, this.code.innerText));
    };
    this.code.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.run();
    };
    run.onclick = () => this.run();
    undo.onclick = () => {
      this.code.replaceChildren(...written.map((each) => each.cloneNode(true)));
      undo.hidden = true;
      ifPossible(() => localStorage.removeItem(this.key));
      this.run();
    };
    return element("p", "tools", run, undo, "Edit the code, then Shift + Enter");
  }

  async run() {
    this.box.ariaBusy = "true";
    /** @type {Output[]} */
    const outputs = await this.python.call("run", this.code.innerText, false);
    const [stored, live] = [true, false].map((offline) =>
      this.figures.filter(({ source }) => source?.offline === offline),
    );
    live.forEach((each) => each.unmount());
    this.figures = [...stored];
    this.outputs.replaceChildren();
    outputs.forEach((each) => this.show(each));
    // An exercise whose picture needs JAX keeps its stored one.
    this.outputs.append(...stored.map(({ place }) => place.parentElement ?? place));
    this.box.ariaBusy = "false";
  }

  /** @param {Output} output */
  show({ text, html, error, picture = 0, pin = null, reply }) {
    if (html) return this.outputs.insertAdjacentHTML("beforeend", html);
    if (!reply)
      return this.outputs.append(
        element("pre", error ? "output error" : "output", error ?? text ?? ""),
      );
    const [caption, place] = [element("figcaption", ""), element("div", "")];
    const figure = new Figure(place, pin);
    caption.dataset.title = "";
    this.outputs.append(element("figure", "", caption, place));
    figure.show(this.python.source(picture), reply);
    this.figures.push(figure);
  }
}
