/** @import {Part, Scene} from "./scene.js" */
import { element } from "./dom.js";
import { fill, spell } from "./scene.js";

const HINT =
  "Point at a cell, or use the arrow keys, to follow it. Click to pin it. " +
  "Ctrl + wheel or double-click zooms, and dragging pans.";
const LISTED = 8;

/** @type {(label: string, ...text: (Node | string)[]) => HTMLElement[]} */
export const row = (label, ...text) => [element("dt", "", label), element("dd", "", ...text)];

/** @type {(text: Part[], index: number) => (Node | string)[]} */
const marked = (text, index) =>
  text.map((part) =>
    typeof part === "string" || !part.role
      ? spell(part, index)
      : element("span", `tx-${part.role}-part`, spell(part, index)),
  );

/** The arithmetic of the first item, and the names of the others. @type {(scene: Scene, items: number[]) => HTMLElement[]} */
export function explain(scene, [item, ...others]) {
  const lines = scene.lines.filter((line) => line.when(item));
  const rows = lines.flatMap((line) => row(line.label, ...marked(line.text, item)));
  const names = new Set(others.map((other) => fill(scene.name, other)));
  names.delete(fill(scene.name, item));
  if (!names.size) return rows;
  const more = names.size > LISTED ? ` and ${names.size - LISTED} more` : "";
  return [...rows, ...row("also here", [...names].slice(0, LISTED).join("  ") + more)];
}

export const hint = () => [element("dd", "tx-hint", HINT)];

/** Room for a usual explanation, so that the page does not jump as the pointer moves. @param {Scene} scene */
export function usualLines(scene) {
  const samples = [0, scene.items >> 1, scene.items - 1];
  return Math.max(...samples.map((item) => scene.lines.filter((line) => line.when(item)).length));
}
