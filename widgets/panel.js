/** @import {Panel} from "./scene.js" */
/** @import {Theme} from "./theme.js" */
/** @import {Fit} from "./arrange.js" */
import { Track } from "./camera.js";
import { clamp, element, patch, prepare, setText } from "./dom.js";
import { listen } from "./input.js";
import { outline, paint } from "./paint.js";

/**
 * What a panel tells the picture that holds it. A cell of -1 is none.
 * @typedef {object} Host
 * @property {(view: PanelView, cell: number) => void} point
 * @property {(view: PanelView, cell: number) => void} pin
 * @property {(changes: Record<string, number>) => void} request
 * @property {(control: string) => boolean} isPending
 * @property {() => boolean} hasKernel
 * @typedef {Partial<Record<"alias" | "pin" | "hover", Set<number>>>} Highlights
 */

const LARGEST_CELL = 128;

/** One panel on screen: its canvases, its camera and its cursor. */
export class PanelView {
  /** @type {Highlights} */
  highlights = {};
  /** The keyboard's row and column, in cells of the whole map. */
  cursor = [0, 0];
  /** @type {Record<string, number>} the window starts that this panel last asked for */
  asked = {};
  usingKeys = false;
  wasDark = false;
  /** All that the last painting of a new frame depended on. */
  looks = "";

  /** @param {Host} host @param {Panel} panel @param {Theme} theme */
  constructor(host, panel, theme) {
    this.host = host;
    this.panel = panel;
    this.theme = theme;
    this.x = new Track(panel.cols);
    this.y = new Track(panel.rows);
    /** @type {string[]} */
    this.colors = [];
    this.title = element("b", "");
    this.caption = element("span", "tx-caption");
    this.cells = element("canvas", "");
    this.overlay = element("canvas", "tx-overlay");
    this.buttons = [
      this.button("−", "Zoom out", () => this.zoomBy(0.5)),
      this.button("+", "Zoom in", () => this.zoomBy(2)),
    ];
    const heading = element("header", "", this.title, this.caption, ...this.buttons);
    this.element = element(
      "section",
      "tx-panel",
      heading,
      element("div", "tx-canvases", this.cells, this.overlay),
    );
    listen(this);
  }

  /** @param {string} sign @param {string} label @param {() => void} action */
  button(sign, label, action) {
    const button = element("button", "tx-zoom", sign);
    Object.assign(button, {
      title: `${label} (or Ctrl + wheel)`,
      ariaLabel: label,
      onclick: action,
    });
    return button;
  }

  /** @param {Panel} panel @param {Fit} fit @param {string[]} colors @param {Theme} theme */
  show(panel, fit, colors, theme) {
    const resized =
      panel.rows.ticks.length !== this.y.count || panel.cols.ticks.length !== this.x.count;
    this.panel = panel;
    this.theme = theme;
    this.colors = colors;
    Object.assign(this.x, { edge: fit.left, fitted: fit.wide, room: fit.room });
    Object.assign(this.y, { edge: fit.top, fitted: fit.high, room: fit.tallest });
    for (const [track, axis] of /** @type {const} */ ([
      [this.x, panel.cols],
      [this.y, panel.rows],
    ])) {
      // A window that moved because this panel panned must not pull the camera back.
      const panned =
        this.asked[axis.control] === axis.start * axis.step || this.host.isPending(axis.control);
      const jumped =
        resized || (axis.start !== track.axis.start && !(panned && axis.control in this.asked));
      if (jumped) delete this.asked[axis.control];
      track.axis = axis;
      if (resized) track.zoom = 1;
      track.moveTo(jumped ? axis.start : track.first, this.host.hasKernel());
    }
    this.element.style.minWidth = `${fit.heading}px`;
    this.element.classList.toggle("tx-two-lines", fit.twoLines);
    setText(this.title, panel.title);
    setText(this.caption, (this.caption.title = panel.caption));
    this.overlay.ariaLabel = `${panel.title}. Arrow keys move, Enter pins, plus and minus zoom.`;
    // A change often leaves most panels as they were.
    const looks = JSON.stringify([
      { ...panel, cells: 0, address: 0 },
      fit,
      colors,
      theme,
      this.x.first,
      this.y.first,
    ]);
    if (looks !== this.looks) this.paint();
    this.looks = looks;
    if (this.usingKeys) this.pointAtCursor();
  }

  /** @param {HTMLCanvasElement} target */
  canvas(target) {
    const { panel, x, y, theme } = this;
    return {
      context: prepare(
        target,
        x.edge + x.length + 3,
        y.edge + y.length + 3,
        target === this.cells ? theme.paper : undefined,
      ),
      panel,
      x,
      y,
      theme,
    };
  }

  paint() {
    const { x, y } = this;
    this.looks = "";
    const labelled = paint(this.canvas(this.cells), this.colors);
    this.element.style.width = this.cells.style.width;
    this.buttons[0].disabled = x.zoom === 1;
    this.buttons[1].disabled = Math.max(x.pitch, y.pitch) >= LARGEST_CELL;
    this.overlay.classList.toggle(
      "tx-pans",
      x.zoom > 1 || Boolean(x.axis.control || y.axis.control),
    );
    // A canvas has no DOM to inspect, so say where its cells are.
    const geometry = [x.pixel(0), y.pixel(0), x.pitch, y.pitch];
    patch(this.element.dataset, {
      labelled,
      geometry,
      start: [y.axis.start, x.axis.start],
    });
    this.highlight(this.highlights);
  }

  /** @param {Highlights} highlights */
  highlight(highlights) {
    this.highlights = highlights;
    const dark = Object.values(highlights).every((cells) => !cells.size);
    const sized = this.overlay.style.cssText === this.cells.style.cssText;
    if (dark && this.wasDark && sized) return;
    this.wasDark = dark;
    const canvas = this.canvas(this.overlay);
    for (const style of /** @type {const} */ (["alias", "hover", "pin"])) {
      const cells = highlights[style];
      if (cells?.size) outline(canvas, cells, style);
    }
    this.element.dataset.lit = [...(highlights.hover ?? [])].slice(0, 64).join();
  }

  /** Bring a cell into view, if zooming has hidden it. @param {number} cell */
  reveal(cell) {
    const at = [cell % this.x.count, Math.floor(cell / this.x.count)];
    const hidden = [this.x, this.y].filter((track, n) => {
      if (track.cell(track.pixel(at[n] + 0.5)) >= 0) return false;
      track.moveTo(track.axis.start + at[n] + 0.5 - track.visible / 2, false);
      return true;
    });
    if (hidden.length) this.paint();
  }

  /** @param {number} factor @param {number[]} [around] a pixel; by default the first cell's */
  zoomBy(factor, around = [this.x.edge, this.y.edge]) {
    const zoom = clamp(
      this.x.zoom * factor,
      1,
      LARGEST_CELL / Math.max(this.x.fitted, this.y.fitted),
    );
    this.x.zoomTo(zoom, around[0]);
    this.y.zoomTo(zoom, around[1]);
    this.paint();
  }

  /** @param {number} firstRow @param {number} firstCol */
  panTo(firstRow, firstCol) {
    /** @type {Record<string, number>} */
    const changes = {};
    [this.y, this.x].forEach((track, n) => {
      track.moveTo([firstRow, firstCol][n], this.host.hasKernel());
      const start = track.wantedStart();
      const { control, step } = track.axis;
      if (start !== null || (control && this.host.isPending(control))) {
        changes[control] = this.asked[control] = (start ?? track.axis.start) * step;
      }
    });
    if (Object.keys(changes).length) this.host.request(changes);
    this.paint();
  }

  /** @param {number} row @param {number} col */
  cellAt(row, col) {
    const inside = row >= 0 && col >= 0 && row < this.y.count && col < this.x.count;
    return inside && this.panel.exists(row * this.x.count + col) ? row * this.x.count + col : -1;
  }

  get cursorCell() {
    return this.cellAt(this.cursor[0] - this.y.axis.start, this.cursor[1] - this.x.axis.start);
  }

  pointAtCursor() {
    this.host.point(this, this.cursorCell);
  }

  /** A cursor that is on no cell, as in the margin of a tensor, goes to the first that is linked. */
  takeKeys() {
    const cell = Number(this.panel.cells(0));
    if (this.cursorCell < 0 && cell >= 0) {
      const { count, axis } = this.x;
      this.cursor = [this.y.axis.start + Math.floor(cell / count), axis.start + (cell % count)];
    }
    this.moveCursor([0, 0]);
  }

  /** Step the cursor, and the camera with it. @param {number[]} steps */
  moveCursor(steps) {
    const [firstRow, firstCol] = [this.y, this.x].map((track, n) => {
      const { start, extent, control } = track.axis;
      const [low, high] =
        control && this.host.hasKernel() ? [0, extent] : [start, start + track.count];
      const inView = clamp(
        this.cursor[n],
        Math.floor(track.first),
        Math.ceil(track.first + track.visible) - 1,
      );
      this.cursor[n] = clamp(inView + steps[n], low, high - 1);
      return clamp(track.first, this.cursor[n] + 1 - track.visible, this.cursor[n]);
    });
    if (firstRow !== this.y.first || firstCol !== this.x.first) this.panTo(firstRow, firstCol);
    this.usingKeys = true;
    this.pointAtCursor();
  }
}
