/** @import {Panel, Part, Scene} from "./scene.js" */
import { element } from "./dom.js";
import { fill, spell } from "./scene.js";

const HINT =
  "Point at a cell, or use the arrow keys, to follow it. Click to pin it. " +
  "Ctrl + wheel or double-click zooms, and dragging pans.";
// The style sheet's sizes: of a character, of a line, between columns, and round them all.
const [ADVANCE, LINE, GAP, PADDING] = [7.25, 16, 28, 8];
// The columns that a list of other items is sure of, with its label.
const LISTED = 44;

/** @typedef {[label: string, ...text: (Node | string)[]]} Row */

/** @type {(text: Part[], index: number) => (Node | string)[]} */
const marked = (text, index) =>
  text.map((part) =>
    typeof part === "string" || !part.role
      ? spell(part, index)
      : element("span", `tx-${part.role}-part`, spell(part, index)),
  );

/** @type {<T>(rows: T[], count: number) => T[][]} */
const inColumns = (rows, count) =>
  Array.from({ length: Math.ceil(rows.length / count) }, (_, n) =>
    rows.slice(n * count, (n + 1) * count),
  );

/** The arithmetic of one item, in as many columns as the width allows. */
export class Readout {
  element = element("div", "tx-readout");
  /** The lines in a column. */
  lines = 1;
  /** The height that it keeps, so that the page does not jump as the pointer moves. */
  height = 0;

  constructor() {
    this.element.ariaLive = "polite";
  }

  /** Make room for a usual explanation. @param {Scene} scene @param {number} width */
  fit(scene, width) {
    const samples = scene.items ? [0, scene.items >> 1, scene.items - 1] : [];
    const lengths = samples.map((item) => [
      ...scene.lines
        .filter((line) => line.when(item))
        .map((line) => [line.label.length, fill(line.text, item).length]),
      [0, 0],
    ]);
    /** @param {number[][]} column */
    const wide = (column) => {
      const [label, text] = [0, 1].map((n) => Math.max(...column.map((row) => row[n])));
      // The last row is for other items, and numbers may be longer than in the samples.
      return Math.max(label + text + 4, column[column.length - 1][1] ? 0 : LISTED) * ADVANCE + GAP;
    };
    /** @param {number[][]} rows */
    const fits = (rows) =>
      rows.length <= this.lines ||
      inColumns(rows, this.lines).reduce((total, column) => total + wide(column), 0) <= width;
    for (this.lines = 2; !lengths.every(fits);) this.lines++;
    this.height = scene.items ? this.lines * LINE + PADDING : 0;
    this.element.hidden = !scene.items;
    this.element.style.minHeight = `${this.height}px`;
  }

  /** @param {Row[]} rows */
  show(rows) {
    const columns = inColumns(rows, this.lines).map((column) =>
      column.flatMap(([label, ...text]) => [element("dt", "", label), element("dd", "", ...text)]),
    );
    this.element.replaceChildren(...columns.map((column) => element("dl", "", ...column)));
  }

  /** The first item's arithmetic, and the others that share its cell of `panel`. @param {Scene} scene @param {number[]} items @param {Panel} panel */
  explain(scene, [item, ...others], panel) {
    const lines = scene.lines.filter((line) => line.when(item));
    /** @type {Row[]} */
    const rows = lines.map((line) => [line.label, ...marked(line.text, item)]);
    const names = new Set(others.map((other) => fill(scene.name, other)));
    names.delete(fill(scene.name, item));
    if (names.size) {
      const [first] = names;
      const listed = [...names].slice(0, Math.max(Math.floor(LISTED / 2 / (first.length + 2)), 1));
      const more = names.size > listed.length ? ` and ${names.size - listed.length} more` : "";
      rows.push([`same ${panel.noun} as`, listed.join(", ") + more]);
    }
    this.show(rows);
  }

  hint() {
    if (this.element.querySelector(".tx-hint")) return;
    this.element.replaceChildren(element("div", "tx-hint", HINT));
  }
}
