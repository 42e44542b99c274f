/** @import {Axis} from "./scene.js" */
import { clamp } from "./dom.js";

/**
 * Zoom and pan along one axis of a panel. `first` is the position, in cells of the whole map, at
 * the edge of the viewport; cell numbers count from the start of the window that was sent.
 */
export class Track {
  first = 0;
  zoom = 1;
  /** The pixel at which the viewport starts, and the size of a cell at zoom 1. */
  edge = 0;
  fitted = 1;
  /** The viewport may grow to this many pixels as the cells do. */
  room = 0;

  /** @param {Axis} axis */
  constructor(axis) {
    this.axis = axis;
    this.first = axis.start;
  }

  get count() {
    return this.axis.ticks.length;
  }

  get pitch() {
    return this.fitted * this.zoom;
  }

  get length() {
    return Math.min(this.count * this.pitch, Math.max(this.room, this.count * this.fitted));
  }

  get visible() {
    return this.length / this.pitch;
  }

  /** The cells that are at least partly in view: from the first, up to the second. */
  get range() {
    const from = this.first - this.axis.start;
    return [Math.floor(from), Math.ceil(from + this.visible)].map((at) => clamp(at, 0, this.count));
  }

  /** @param {number} cell */
  pixel(cell) {
    return this.edge + (cell + this.axis.start - this.first) * this.pitch;
  }

  /** The cell under a pixel, or -1. @param {number} pixel */
  cell(pixel) {
    const cell = Math.floor((pixel - this.edge) / this.pitch + this.first - this.axis.start);
    const inside = pixel >= this.edge && pixel < this.edge + this.length;
    return inside && cell >= 0 && cell < this.count ? cell : -1;
  }

  /** @param {number} first @param {boolean} canFetch whether cells outside the window can be had */
  moveTo(first, canFetch) {
    const { start, extent, control } = this.axis;
    const [low, high] = control && canFetch ? [0, extent] : [start, start + this.count];
    const whole = this.visible > this.count - 1;
    this.first = clamp(whole ? Math.round(first) : first, low, high - this.visible);
  }

  /** Keep what is under `pixel` there. @param {number} zoom @param {number} pixel */
  zoomTo(zoom, pixel) {
    const held = this.first + (pixel - this.edge) / this.pitch;
    this.zoom = zoom;
    this.moveTo(held - (pixel - this.edge) / this.pitch, false);
  }

  /** Where the window should start, if the viewport has left it. */
  wantedStart() {
    const { start, extent, control } = this.axis;
    const slack = this.count - this.visible;
    if (!control || (this.first >= start && this.first <= start + slack + 1e-6)) return null;
    return clamp(Math.round(this.first - slack / 2), 0, extent - this.count);
  }
}
