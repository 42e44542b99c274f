/** @import {Card, Section} from "./cards.js" */
/** @import {Copyable} from "./copies.js" */
/** @import {Control} from "./form.js" */

/**
 * A scene as the kernel sends it. Every number in it was computed there: this code only looks up.
 *
 * @typedef {((index: number) => number) & {real?: boolean}} Column exact past 2**53 too, as it may give a BigInt
 * @typedef {string | {values: Column, bits: number, role: string}} Part
 * @typedef {{heading: string, ticks: string[], start: number, extent: number, control: string,
 *   step: number}} Axis
 * @typedef {{kind: string, rows: number[], cols: number[]}} Rule
 * @typedef {{corner: number[], size: number[], sliders: (Control | null)[]}} Handle
 * @typedef {{handle: Handle | null, title: string, caption: string, rows: Axis, cols: Axis, label: Part[], widest: string,
 *   address: Part[], rules: Rule[], exists: Column, colors: Column, marks: Column,
 *   labelled: Column, cells: Column, noun: string, span: number}} Panel
 * @typedef {{title: string, colors: string[], ticks: [number, string][], names: string[]}} Legend
 * @typedef {{label: string, text: Part[], when: Column}} Line
 * @typedef {{title: string, items: number, panels: Panel[], legend: Legend,
 *   marks: [number, string][], rules: [string, string][], lines: Line[], coords: Column[],
 *   name: Part[], facts: string[], sections: Section[], inARow: boolean, cardsFirst: boolean,
 *   headline: {label: string, text: string, is_bad: boolean}[], keys: Card[],
 *   copies: Copyable[]}} Scene
 */

/** @type {Record<string, any>} */
const ARRAYS = {
  u8: Uint8Array,
  i16: Int16Array,
  u16: Uint16Array,
  i32: Int32Array,
  i64: BigInt64Array,
  f32: Float32Array,
};

/**
 * Replace each reference to a blob by a column.
 * @param {{scene: string, blobs: ArrayBufferView[]}} frame
 * @returns {Scene}
 */
export function decode({ scene, blobs }) {
  // Copied, as a blob may start at an address that its element type cannot.
  const buffers = new Map();
  if (!blobs.length) return JSON.parse(scene);
  return JSON.parse(scene, (_, value) => {
    if (value?.blob === undefined) return value;
    if (!buffers.has(value.blob)) {
      const { buffer, byteOffset, byteLength } = blobs[value.blob];
      buffers.set(value.blob, buffer.slice(byteOffset, byteOffset + byteLength));
    }
    const array = new ARRAYS[value.type](buffers.get(value.blob));
    const column =
      array.length === 1 ? () => array[0] : (/** @type {number} */ index) => array[index];
    return Object.assign(column, {
      toJSON: () => value.type + value.sum,
      real: value.type === "f32",
    });
  });
}

/** @type {(part: Part, index: number) => string} */
export function spell(part, index) {
  if (typeof part === "string") return part;
  const value = part.values(index);
  if (part.values.real) {
    const rounded = Number(value.toPrecision(4));
    return rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
  }
  return part.bits ? value.toString(2).padStart(part.bits, "0") : String(value);
}

/** @type {(text: Part[], index: number) => string} */
export function fill(text, index) {
  let filled = "";
  for (const part of text) filled += spell(part, index);
  return filled;
}

/** The items for which `test` holds. @type {(scene: Scene, test: (item: number) => boolean) => number[]} */
export function itemsWhere(scene, test) {
  const found = [];
  for (let item = 0; item < scene.items; item++) if (test(item)) found.push(item);
  return found;
}

/** The cells of one panel that hold these items. @type {(panel: Panel, items: number[]) => Set<number>} */
export function cellsOf(panel, items) {
  const cells = new Set(items.map((item) => panel.cells(item)));
  cells.delete(-1);
  return cells;
}

/** Other items that end in the same cell of the last panel. @type {(scene: Scene, items: number[]) => number[]} */
export function aliasesOf(scene, items) {
  const last = scene.panels[scene.panels.length - 1];
  const [ends, own] = [cellsOf(last, items), new Set(items)];
  if (ends.size !== 1) return [];
  const [end] = ends;
  return itemsWhere(scene, (item) => last.cells(item) === end && !own.has(item));
}

/** @type {(scene: Scene, item: number) => string[]} */
export const coordinateOf = (scene, item) => scene.coords.map((axis) => String(axis(item)));

/** The item with this coordinate, if it is on show. @type {(scene: Scene, coordinate: string[] | null) => number[]} */
export function itemAt(scene, coordinate) {
  if (coordinate?.length !== scene.coords.length) return [];
  const wanted = coordinate.map(Number);
  const near = itemsWhere(scene, (item) =>
    scene.coords.every((axis, n) => Number(axis(item)) === wanted[n]),
  );
  return near
    .filter((item) => String(coordinateOf(scene, item)) === String(coordinate))
    .slice(0, 1);
}
