/** @import {Panel} from "./scene.js" */
import { FONT, textWidth } from "./theme.js";

/**
 * @typedef {object} Fit where a panel's cells go, in pixels
 * @property {number} wide a cell's width
 * @property {number} high a cell's height
 * @property {number} room the width that the cells may be zoomed into
 * @property {number} tallest the height that they may be zoomed into
 * @property {number} left the space for ticks beside them
 * @property {number} top the space for ticks above them
 * @property {number} heading the width of the title, the caption and the buttons
 * @property {boolean} twoLines whether the caption goes under the title
 *
 * @typedef {{rows: number, cols: number, label: number, left: number, top: number, title: number,
 *   caption: number}} Needs
 */

export const TICK_SIZE = 10;
export const TICK_FONT = `${TICK_SIZE}px ${FONT}`;
const [SMALLEST_LABEL, LABEL_GAP] = [8.5, 2.5];
// These four are also in the style sheet.
const [GAP, ROW_GAP, TITLE, CAPTION] = [20, 4, 20, 16];
const [BUTTONS, EDGE] = [52, 3];
const [NARROWEST, SHORTEST] = [150, 48];
const [WIDEST_CELL, HIGHEST_CELL] = [80, 44];

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {string[]} ticks */
export const tickWidth = (ticks) =>
  textWidth(
    ticks.reduce((a, b) => (b.length > a.length ? b : a)),
    TICK_SIZE,
  );

/** What the widest label needs of each cell, for each pixel of its size. @param {Panel} panel */
export const labelWidth = (panel) => Math.max(textWidth(panel.widest, 1) / panel.span, 0.1);

/** In rows too low to keep labels apart, they stand to the left and the right by turns. @param {number} high */
export const isStaggered = (high) => high < SMALLEST_LABEL + LABEL_GAP;

/** The size of the labels that fit a cell; 0 if none does. @type {(label: number, wide: number, high: number) => number} */
export function labelSize(label, wide, high) {
  const size = isStaggered(high)
    ? Math.min(high, (wide / 2 - 3) / label)
    : Math.min(13, high - LABEL_GAP, (wide - 2) / label);
  if (size < SMALLEST_LABEL) return 0;
  // Where the label need not be smallest, leave some air round it.
  const airy = Math.min(size, (0.8 * wide) / label);
  return Math.max(Math.floor(airy * 2) / 2, SMALLEST_LABEL);
}

/** @type {(panel: Panel) => Needs} */
const needsOf = (panel) => ({
  rows: panel.rows.ticks.length,
  cols: panel.cols.ticks.length,
  label: labelWidth(panel),
  left: Math.ceil(tickWidth(panel.rows.ticks)) + 8 + (panel.rows.heading ? 16 : 0),
  top: panel.cols.heading ? 28 : 16,
  // A bold face is wider than the one that is measured.
  title: Math.ceil(1.15 * textWidth(panel.title, 13)) + BUTTONS,
  caption: Math.ceil(Math.max(textWidth(panel.caption, 11), textWidth(panel.cols.heading, 11))) + 8,
});

/** The width of each panel's cells, in proportion to what their labels want. @type {(row: Needs[], width: number) => number[]} */
function share(row, width) {
  const wants = row.map(({ label, cols }) => Math.max(13 * label + 10, 36) * cols);
  const spare = width + GAP - sum(row.map(({ left }) => left + EDGE + GAP));
  // A panel is never narrower than its heading. Those that would be take that much first.
  const least = row.map(
    ({ title, caption, left }) =>
      Math.max(NARROWEST, Math.min(Math.max(title, caption), width / row.length - GAP)) -
      (left + EDGE),
  );
  const small = row.map(() => false);
  /** @param {number} n */
  const part = (n) =>
    ((spare - sum(least.filter((_, k) => small[k]))) * wants[n]) /
    sum(wants.filter((_, k) => !small[k]));
  for (let n; (n = small.findIndex((fixed, k) => !fixed && part(k) < least[k])) >= 0;)
    small[n] = true;
  return row.map((_, n) => Math.max(small[n] ? least[n] : part(n), 20));
}

/** Cells would be square, unless that left a long map as a mere strip. @type {(needs: Needs, room: number) => number} */
function wantedHigh({ rows, cols }, room) {
  const wide = room / cols;
  return Math.max(Math.min(wide, HIGHEST_CELL), Math.min(192 / rows, 16), Math.min(2 * wide, 4));
}

/** Fit these rows of panels into a box. `excess` is the height that is lacking. @type {(grid: Needs[][], width: number, height: number) => {fits: Fit[], excess: number}} */
function fitGrid(grid, width, height) {
  const rows = grid.map((row) => {
    const rooms = share(row, width);
    const twoLines = row.some((each, n) => each.title + each.caption > each.left + rooms[n]);
    const top = Math.max(...row.map((each) => each.top));
    const wanted = Math.max(...row.map((each, n) => each.rows * wantedHigh(each, rooms[n])));
    const frame = TITLE + (twoLines ? CAPTION : 0) + top + EDGE + ROW_GAP;
    return { row, rooms, twoLines, top, wanted, frame };
  });
  const spare = height - sum(rows.map(({ frame }) => frame));
  const scale = spare / sum(rows.map(({ wanted }) => wanted));
  const heights = rows.map(({ wanted }) => Math.max(wanted * scale, Math.min(wanted, SHORTEST)));
  const fits = rows.flatMap(({ row, rooms, twoLines, top }, r) =>
    row.map((needs, n) => {
      const { rows, cols, label, left, title, caption } = needs;
      const [room, tallest] = [rooms[n], heights[r]];
      const high = Math.min(wantedHigh(needs, room), tallest / rows);
      const stretched = Math.max(3 * high, labelSize(label, Infinity, high) && 13 * label + 24);
      const wide = Math.min(room / cols, Math.max(stretched, 240 / cols), WIDEST_CELL);
      const heading = Math.min(twoLines ? Math.max(title, caption) : title + caption, left + room);
      return { wide, high, room, tallest, left, top, heading, twoLines };
    }),
  );
  return { fits, excess: Math.max(sum(heights) - spare, 0) };
}

/** Ways to deal panels into rows, as the count in each; fewest rows first. @param {number} count */
function splits(count) {
  const found = [[count]];
  for (let first = count - 1; first >= 1; first--) found.push([first, count - first]);
  for (let most = Math.ceil(count / 3); most >= 1 && count > 2; most--) {
    const rows = Math.ceil(count / most);
    found.push(Array.from({ length: rows }, (_, n) => Math.min(most, count - n * most)));
  }
  return found;
}

/** @type {<T>(items: T[], counts: number[]) => T[][]} */
export const dealt = (items, counts) =>
  counts.map((count, n) => items.slice(sum(counts.slice(0, n))).slice(0, count));

/**
 * Panels in a box: side by side, unless more rows would make the cells clearly easier to read.
 * @param {Panel[]} panels
 * @param {number} width
 * @param {number} height
 * @param {boolean} inARow side by side if there is any room
 * @returns {{counts: number[], fits: Fit[]}} `counts` has the number of panels in each row
 */
export function arrange(panels, width, height, inARow) {
  const needs = panels.map(needsOf);
  let best = { counts: /** @type {number[]} */ ([]), fits: /** @type {Fit[]} */ ([]), score: 0 };
  for (const counts of panels.length ? splits(panels.length) : []) {
    if (counts.some((count) => count > 1 && count * (NARROWEST + GAP) - GAP > width)) continue;
    const { fits, excess } = fitGrid(dealt(needs, counts), width, height);
    const scores = fits.map(({ wide, high }, n) =>
      Math.log(3 * labelSize(needs[n].label, wide, high) || Math.min(wide, high, 12)),
    );
    const score = sum(scores) / fits.length - excess / 50;
    if (!best.fits.length || score > best.score + 0.15) best = { counts, fits, score };
    if (inARow) break;
  }
  return best;
}
