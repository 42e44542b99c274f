/** @import {Panel} from "./scene.js" */
/** @import {Theme} from "./theme.js" */
/** @import {Track} from "./camera.js" */
import { TICK_FONT, TICK_SIZE, labelSize, labelWidth, tickWidth } from "./arrange.js";
import { stamp, strokeRule } from "./marks.js";
import { rasterize } from "./raster.js";
import { FONT } from "./theme.js";

/** @typedef {{context: CanvasRenderingContext2D, panel: Panel, x: Track, y: Track, theme: Theme}} Canvas */

/** @type {(canvas: Canvas, visit: (cell: number, left: number, top: number) => void) => void} */
function eachVisible({ x, y }, visit) {
  const [[firstRow, endRow], [firstCol, endCol]] = [y.range, x.range];
  for (let row = firstRow; row < endRow; row++) {
    const top = y.pixel(row);
    for (let col = firstCol; col < endCol; col++) visit(row * x.count + col, x.pixel(col), top);
  }
}

/** @type {(canvas: Canvas, rows: number[], cols: number[]) => void} */
function traceLines({ context, x, y }, rows, cols) {
  context.beginPath();
  for (const row of rows) {
    context.moveTo(x.pixel(0), y.pixel(row));
    context.lineTo(x.pixel(x.count), y.pixel(row));
  }
  for (const col of cols) {
    context.moveTo(x.pixel(col), y.pixel(0));
    context.lineTo(x.pixel(col), y.pixel(y.count));
  }
}

/** @type {(canvas: Canvas, margin?: number) => void} */
export function clipToCells({ context, x, y }, margin = 0) {
  context.beginPath();
  context.rect(x.edge - margin, y.edge - margin, x.length + 2 * margin, y.length + 2 * margin);
  context.clip();
}

/**
 * @param {Canvas} canvas
 * @param {string[]} colors
 * @returns {boolean} whether labels fit
 */
export function paint(canvas, colors) {
  const { context, panel, x, y, theme } = canvas;
  const size = labelSize(labelWidth(panel), x.pitch, y.pitch);
  rasterize(canvas, colors, size);
  context.save();
  clipToCells(canvas);
  /** @type {(HTMLCanvasElement | null)[]} */
  const stamps = [];
  eachVisible(canvas, (cell, left, top) => {
    const mark = panel.marks(cell);
    const shape = mark && (stamps[mark] ??= stamp(mark, x.pitch, y.pitch, theme));
    if (shape) context.drawImage(shape, left, top, x.pitch, y.pitch);
  });
  for (const { kind, rows, cols } of panel.rules) {
    const spacing = Math.min(
      (y.count * y.pitch) / (rows.length + 1),
      (x.count * x.pitch) / (cols.length + 1),
    );
    if (spacing < 12 && kind === "submode") continue;
    traceLines(canvas, rows, cols);
    strokeRule(context, kind, theme, Math.min(1, spacing / 24));
  }
  context.restore();
  if (panel.handle) {
    const { corner, size: extent } = panel.handle;
    context.save();
    clipToCells(canvas, 2);
    context.beginPath();
    context.rect(x.pixel(corner[1]), y.pixel(corner[0]), extent[1] * x.pitch, extent[0] * y.pitch);
    strokeRule(context, "box", theme);
    context.restore();
  }
  paintAxes(canvas);
  return size > 0;
}

/** Ticks at a power-of-two spacing that leaves each its room. @type {(track: Track, room: number) => [string, number][]} */
function ticksOf(track, room) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(room / track.pitch)), 0);
  const [from, to] = track.range;
  /** @type {[string, number][]} */
  const found = [];
  for (let cell = from; cell < to; cell++) {
    const middle = track.pixel(cell + 0.5);
    const fits = middle >= track.edge && middle <= track.edge + track.length;
    if ((cell + track.axis.start) % step === 0 && fits)
      found.push([track.axis.ticks[cell], middle]);
  }
  return found;
}

/** @param {Canvas} canvas */
function paintAxes({ context, panel, x, y, theme }) {
  Object.assign(context, {
    font: TICK_FONT,
    fillStyle: theme.faint,
    textAlign: "center",
    textBaseline: "middle",
  });
  const widest = tickWidth(panel.cols.ticks);
  for (const [tick, at] of ticksOf(x, widest + 6)) {
    const overflows = at + context.measureText(tick).width / 2 > x.edge + x.length + 3;
    if (!overflows) context.fillText(tick, at, y.edge - 8);
  }
  context.textAlign = "right";
  for (const [tick, at] of ticksOf(y, TICK_SIZE + 3)) {
    context.fillText(tick, x.edge - 5, Math.min(at, y.edge + y.length - 2));
  }
  Object.assign(context, { font: `11px ${FONT}`, textAlign: "center" });
  // A name that is longer than its axis runs on over the ticks' corner.
  const [across, down] = /** @type {const} */ ([
    [x, panel.cols.heading],
    [y, panel.rows.heading],
  ]).map(([track, text]) => {
    const end = track.edge + track.length;
    const length = Math.min(context.measureText(text).width, end);
    return Math.min(track.edge + track.length / 2, end - length / 2);
  });
  context.fillText(panel.cols.heading, across, 7, x.edge + x.length);
  context.save();
  context.translate(7, down);
  context.rotate(-Math.PI / 2);
  context.fillText(panel.rows.heading, 0, 0, y.edge + y.length);
  context.restore();
}

/** Only the sides of a cell that no other in the set shares. @type {(canvas: Canvas, cells: Set<number>, cell: number, left: number, top: number) => void} */
function rim({ context, x, y }, cells, cell, left, top) {
  const [right, bottom, column] = [left + x.pitch, top + y.pitch, cell % x.count];
  const sides = [
    [cell - x.count, left, top, right, top],
    [cell + x.count, left, bottom, right, bottom],
    [column ? cell - 1 : -1, left, top, left, bottom],
    [column + 1 < x.count ? cell + 1 : -1, right, top, right, bottom],
  ];
  for (const [neighbour, fromX, fromY, toX, toY] of sides) {
    if (cells.has(neighbour)) continue;
    context.moveTo(fromX, fromY);
    context.lineTo(toX, toY);
  }
}

/**
 * Outline cells so that they show on any colour. Tiny ones get a ring that can be found.
 * @type {(canvas: Canvas, cells: Set<number>, style: "hover" | "alias" | "pin") => void}
 */
export function outline(canvas, cells, style) {
  const { context, x, y } = canvas;
  const crowded = cells.size > 16 && x.pitch < 12;
  const grow = cells.size > 16 ? 0 : Math.max(0, (9 - Math.min(x.pitch, y.pitch)) / 2);
  context.save();
  clipToCells(canvas, 3);
  context.beginPath();
  for (const cell of cells) {
    const [left, top] = [x.pixel(cell % x.count), y.pixel(Math.floor(cell / x.count))];
    if (crowded) rim(canvas, cells, cell, left, top);
    else context.rect(left - grow, top - grow, x.pitch + 2 * grow, y.pitch + 2 * grow);
  }
  const thin = style === "alias" || crowded;
  Object.assign(context, { strokeStyle: "#ffffff", lineWidth: thin ? 2.5 : 4.5 });
  context.stroke();
  Object.assign(context, {
    strokeStyle: style === "pin" ? "#c2187a" : "#111111",
    lineWidth: thin ? 1.2 : 2.5,
  });
  context.setLineDash(style === "alias" ? [3, 2] : []);
  context.stroke();
  context.restore();
}
