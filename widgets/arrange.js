/** @import {Panel} from "./scene.js" */
import { FONT, textWidth } from "./theme.js";

/** @typedef {{wide: number, high: number, room: number, tallest: number}} Fit cell size, and space to zoom into */

export const TICK_SIZE = 10;
export const SMALLEST_LABEL = 8.5;
export const TICK_FONT = `${TICK_SIZE}px ${FONT}`;
const GAP = 24;
const NARROWEST = 170;
const ROW_HEIGHT = 230;

/** @param {string[]} ticks */
export const tickWidth = (ticks) =>
  textWidth(
    ticks.reduce((a, b) => (b.length > a.length ? b : a)),
    TICK_SIZE,
  );

/** The space left of a panel's cells, and above them. @param {Panel} panel */
export function gutters(panel) {
  const left = Math.ceil(tickWidth(panel.rows.ticks)) + 8 + (panel.rows.name ? 16 : 0);
  return [left, 30];
}

/** The size of the labels that fit a cell; 0 if none does. @type {(panel: Panel, wide: number, high: number) => number} */
export function labelSize(panel, wide, high) {
  const length = Math.max(textWidth(panel.widest, 1), 0.1);
  const size = Math.min(13, high - 3, (wide - 2) / length);
  if (size < SMALLEST_LABEL) return 0;
  // Where the label need not be smallest, leave some air round it.
  const airy = Math.min(size, (0.88 * wide) / length);
  return Math.max(Math.floor(airy * 2) / 2, SMALLEST_LABEL);
}

/** @type {(row: Panel[], width: number, tallest: number) => Fit[]} */
function fitRow(row, width, tallest) {
  const wanted = row.map((panel) => Math.max(textWidth(panel.widest, 13) + 10, 36));
  const needs = row.map((panel, n) => wanted[n] * panel.cols.ticks.length);
  const spare = width - row.reduce((sum, panel) => sum + gutters(panel)[0] + GAP + 3, -GAP);
  // A panel is never narrower than its heading. Those that would be take that much first.
  const least = row.map((panel) => NARROWEST - gutters(panel)[0] - 3);
  const small = row.map(() => false);
  /** @param {number} n */
  const share = (n) => {
    const rest = least.reduce((left, each, k) => left - (small[k] ? each : 0), spare);
    return (rest * needs[n]) / needs.reduce((sum, need, k) => sum + (small[k] ? 0 : need), 0);
  };
  for (let n; (n = small.findIndex((fixed, k) => !fixed && share(k) < least[k])) >= 0;)
    small[n] = true;
  return row.map((panel, n) => {
    const room = Math.max(small[n] ? least[n] : share(n), 20);
    const [rows, cols] = [panel.rows.ticks.length, panel.cols.ticks.length];
    const wide = Math.min(wanted[n], room / cols);
    const high = Math.min(wide, 32, tallest / rows);
    const labelled = labelSize(panel, wide, high) > 0;
    if (labelled) return { wide, high, room, tallest };
    // Cells are square, unless that would leave a long map as a mere strip.
    const stretched = Math.max(
      high,
      Math.min(128 / rows, 16),
      Math.min(tallest / rows, 2 * wide, 4),
    );
    return { wide: Math.min(wide, Math.max(high, 240 / cols)), high: stretched, room, tallest };
  });
}

/**
 * Side by side, unless more rows of panels would make the cells clearly easier to read.
 * @param {Panel[]} panels
 * @param {number} width
 * @param {boolean} inARow side by side if there is any room
 * @returns {{perRow: number, fits: Fit[]}}
 */
export function arrange(panels, width, inARow) {
  if (inARow && panels.length * (NARROWEST + GAP) - GAP <= width) {
    return { perRow: panels.length, fits: fitRow(panels, width, ROW_HEIGHT) };
  }
  let best = { perRow: 1, fits: /** @type {Fit[]} */ ([]), score: 0 };
  for (let perRow = panels.length; perRow >= 1; perRow--) {
    const balanced = perRow === Math.ceil(panels.length / Math.ceil(panels.length / perRow));
    if (!balanced) continue;
    if (perRow > 1 && perRow * (NARROWEST + GAP) - GAP > width) continue;
    const tallest = Math.max(420 / Math.ceil(panels.length / perRow), 260);
    const fits = [];
    for (let at = 0; at < panels.length; at += perRow) {
      fits.push(...fitRow(panels.slice(at, at + perRow), width, tallest));
    }
    const scores = fits.map(({ wide, high }, n) =>
      labelSize(panels[n], wide, high) ? 40 : Math.min(wide, high, 20),
    );
    const score = scores.reduce((sum, each) => sum + Math.log(each), 0) / fits.length;
    if (!best.fits.length || score > best.score + 0.3) best = { perRow, fits, score };
  }
  return best;
}
