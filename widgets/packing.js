/** Cards come in fixed sizes. This is how they give way to a short window. */

/** @import {Card} from "./cards.js" */

/**
 * From the loosest. A drawing's height is squeezed first, as that leaves its text as it is. The
 * zoom stops where the smallest text is as small as a panel's labels may be.
 */
const SCALES = [
  { zoom: 1, squeeze: 1 },
  { zoom: 1, squeeze: 0.9 },
  { zoom: 1, squeeze: 0.8 },
  { zoom: 0.92, squeeze: 0.8 },
  { zoom: 0.92, squeeze: 0.7 },
  { zoom: 0.85, squeeze: 0.7 },
  { zoom: 0.85, squeeze: 0.6 },
];
/** Sections that `flow` fill each row, whichever of them asked for a new one. */
const PACKINGS = SCALES.flatMap((scale) => [false, true].map((flow) => ({ ...scale, flow })));
// From one line of text to the next, for each pixel of its size.
const LEADING = 1.15;

/** How far a card can be squeezed before two lines of its text touch. @param {Card} card */
export function leastSqueeze({ shapes }) {
  /** @type {Map<number, {size: number, left: number, right: number}>} by height */
  const lines = new Map();
  for (const { kind, at, text, size, anchor } of shapes) {
    if (kind !== "Label" || !text) continue;
    const width = 0.6 * size * text.length;
    const left = at[0] - width * (anchor === "start" ? 0 : anchor === "middle" ? 0.5 : 1);
    const line = lines.get(at[1]) ?? { size, left, right: left };
    lines.set(at[1], {
      size: Math.max(line.size, size),
      left: Math.min(line.left, left),
      right: Math.max(line.right, left + width),
    });
  }
  let least = 0;
  for (const [y, upper] of lines) {
    for (const [below, lower] of lines) {
      if (below <= y || upper.right <= lower.left || lower.right <= upper.left) continue;
      const needed = (LEADING * (upper.size + lower.size)) / 2 / (below - y);
      // Labels that are closer than that already stand side by side.
      if (needed <= 1) least = Math.max(least, needed);
    }
  }
  return least;
}

/** The loosest packing at which an element's sections fit a height, or else the shortest. */
export class Packing {
  index = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
  }

  /** @param {number} index @returns {number} the height that it leads to */
  attempt(index) {
    const { zoom, squeeze, flow } = PACKINGS[(this.index = index)];
    this.element.style.cssText = `zoom: ${zoom}; --tx-squeeze: ${squeeze}`;
    this.element.classList.toggle("tx-flow", flow);
    this.element.classList.toggle("tx-squeezed", squeeze < 1);
    return this.height;
  }

  get height() {
    return this.element.getBoundingClientRect().height;
  }

  /**
   * Each attempt lays the page out. Unless `afresh`, it only tightens, so that a card which comes
   * and goes along a timeline does not make the rest jump.
   * @param {number} room @param {boolean} afresh
   */
  fit(room, afresh) {
    let best = { index: afresh ? 0 : this.index, height: Infinity };
    for (let index = best.index; index < PACKINGS.length && best.height > room; index++) {
      const height = index === this.index ? this.height : this.attempt(index);
      if (height < best.height - 1 || height <= room) best = { index, height };
    }
    if (best.index !== this.index) this.attempt(best.index);
  }
}
