import { FONT } from "./theme.js";

/**
 * Labels are stamped from one bitmap per character, which for thousands of them is several times
 * faster than `fillText`.
 * @typedef {{advance: number, dots: Int32Array}} Glyph `dots` are x, y and opacity, in threes
 */

/** @type {Map<number, Glyph[]>} by size, then by character code */
const fonts = new Map();

/**
 * x counts from the pen, and y from the middle of a digit.
 * @type {(character: string, size: number) => Glyph}
 */
function trace(character, size) {
  const side = Math.ceil(2 * size);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(side, side).getContext("2d", { willReadFrequently: true })
  );
  context.font = `${size}px ${FONT}`;
  context.fillText(character, 1, Math.round(side / 2 + 0.36 * size));
  const { data } = context.getImageData(0, 0, side, side);
  const dots = [];
  for (let at = 0; at < side * side; at++) {
    const opacity = data[4 * at + 3];
    if (opacity > 12) dots.push((at % side) - 1, Math.floor(at / side) - (side >> 1), opacity);
  }
  return { advance: Math.round(context.measureText(character).width), dots: Int32Array.from(dots) };
}

/** Mix two opaque pixels; `share` of 256 is the second's. @type {(a: number, b: number, share: number) => number} */
export function blend(a, b, share) {
  const redBlue = ((a & 0xff00ff) * (256 - share) + (b & 0xff00ff) * share) >>> 8;
  const green = ((a & 0xff00) * (256 - share) + (b & 0xff00) * share) >>> 8;
  return 0xff000000 | (redBlue & 0xff00ff) | (green & 0xff00);
}

/**
 * A function that writes text into these pixels, centred on a point.
 * @param {Int32Array} pixels
 * @param {number} width
 * @param {number} size
 * @returns {(text: string, x: number, y: number, ink: number) => void}
 */
export function writer(pixels, width, size) {
  const font = fonts.get(size) ?? [];
  fonts.set(size, font);
  return (text, x, y, ink) => {
    let length = 0;
    for (let n = 0; n < text.length; n++)
      length += (font[text.charCodeAt(n)] ??= trace(text[n], size)).advance;
    let pen = Math.round(x - length / 2);
    const middle = Math.round(y);
    for (let n = 0; n < text.length; n++) {
      const { advance, dots } = font[text.charCodeAt(n)];
      for (let at = 0; at < dots.length; at += 3) {
        const column = pen + dots[at];
        const pixel = (middle + dots[at + 1]) * width + column;
        if (column < 0 || column >= width || pixel < 0 || pixel >= pixels.length) continue;
        pixels[pixel] = blend(pixels[pixel], ink, dots[at + 2]);
      }
      pen += advance;
    }
  };
}
