/** @import {Canvas} from "./paint.js" */
/** @import {Track} from "./camera.js" */
import { isStaggered } from "./arrange.js";
import { blend, writer } from "./glyphs.js";
import { Mark } from "./marks.js";
import { fill } from "./scene.js";
import { channels, isLight } from "./theme.js";

const [DARK_INK, LIGHT_INK] = [0x1a1715, 0xffffff];
const MESH_FROM = 6;
// One buffer serves every panel, so that a drag makes no garbage.
let buffer = new ArrayBuffer(0);

/** @param {number[]} rgb */
const pack = ([red, green, blue]) => 0xff000000 | (blue << 16) | (green << 8) | red;

/** The device pixel at which each visible cell starts, and where the last ends. @type {(track: Track, ratio: number, length: number) => number[]} */
function edges(track, ratio, length) {
  const [from, to] = track.range;
  return Array.from({ length: to - from + 1 }, (_, n) =>
    Math.max(0, Math.min(Math.round((track.pixel(from + n) - track.edge) * ratio), length)),
  );
}

/**
 * The cells' colours, the mesh between them and their labels, as one block of pixels.
 * @type {(canvas: Canvas, colors: string[], labelSize: number) => void}
 */
export function rasterize({ context, panel, x, y, theme }, colors, labelSize) {
  const ratio = window.devicePixelRatio || 1;
  const [width, height] = [x, y].map((track) => Math.max(Math.round(track.length * ratio), 1));
  if (buffer.byteLength < 4 * width * height) buffer = new ArrayBuffer(4 * width * height);
  const pixels = new Int32Array(buffer, 0, width * height);
  const table = [theme.blank, ...colors, theme.grey].map(channels);
  const [fills, inks] = [
    table.map(pack),
    table.map((rgb) => (isLight(rgb) ? DARK_INK : LIGHT_INK)),
  ];
  const paper = pack(channels(theme.paper));
  const [lefts, tops] = [edges(x, ratio, width), edges(y, ratio, height)];
  const [[firstCol], [firstRow]] = [x.range, y.range];
  const mesh = Math.min(x.pitch, y.pitch) >= MESH_FROM;
  const write = writer(pixels, width, labelSize * ratio);
  /** @param {number} cell */
  const colorOf = (cell) =>
    panel.marks(cell) === Mark.ELSEWHERE ? table.length - 1 : panel.colors(cell);
  /** Whether a label of several cells runs over this one's left edge. @param {number} cell */
  const isWithinLabel = (cell) => {
    for (let back = 1; back < panel.span; back++) if (panel.labelled(cell - back)) return true;
    return false;
  };

  pixels.fill(paper);
  for (let row = 0; row + 1 < tops.length; row++) {
    const [first, start, end] = [
      (firstRow + row) * x.count + firstCol,
      tops[row] * width,
      tops[row + 1] * width,
    ];
    if (start === end) continue;
    for (let col = 0; col + 1 < lefts.length; col++) {
      const color = panel.exists(first + col) ? fills[colorOf(first + col)] : paper;
      pixels.fill(color, start + lefts[col], start + lefts[col + 1]);
      if (mesh && !isWithinLabel(first + col) && lefts[col] && lefts[col] < width)
        pixels[start + lefts[col]] = blend(color, paper, 128);
    }
    for (let line = start + width; line < end; line += width)
      pixels.copyWithin(line, start, start + width);
    for (let at = start; mesh && start && at < start + width; at++)
      pixels[at] = blend(pixels[at], paper, 128);
    const middle = (y.pixel(firstRow + row + 0.5) - y.edge) * ratio;
    const place = isStaggered(y.pitch) ? [0.3, 0.7][(firstRow + row) % 2] : 0.5;
    for (let col = 0; labelSize && col + 1 < lefts.length; col++) {
      if (!panel.labelled(first + col)) continue;
      const centre = (x.pixel(firstCol + col + panel.span * place) - x.edge) * ratio + 0.5;
      write(fill(panel.label, first + col), centre, middle + 0.5, inks[colorOf(first + col)]);
    }
  }
  const image = new ImageData(new Uint8ClampedArray(buffer, 0, 4 * width * height), width);
  context.putImageData(image, Math.round(x.edge * ratio), Math.round(y.edge * ratio));
}
