/** @import {Theme} from "./theme.js" */

/** The numbers of `Mark` in `tilexplore/ui/scene.py`. */
export const Mark = { ELSEWHERE: 1, HOLE: 2, ALIAS: 3, OVERHANG: 4, PADDING: 5, FLAG: 6 };

/**
 * Each mark has a shape of its own, so that none depends on colour. Paths are x, y pairs on a
 * unit cell.
 * @type {Record<number, {paths: number[][], filled: boolean, color: (theme: Theme) => string}>}
 */
const SHAPES = {
  [Mark.HOLE]: {
    paths: [
      [0, 0.5, 0.5, 0],
      [0, 1, 1, 0],
      [0.5, 1, 1, 0.5],
    ],
    filled: false,
    color: (theme) => theme.faint,
  },
  [Mark.ALIAS]: { paths: [[0.64, 0, 1, 0, 1, 0.36]], filled: true, color: () => "#1c1e21" },
  [Mark.OVERHANG]: {
    paths: [
      [0, 0, 1, 1],
      [0, 1, 1, 0],
    ],
    filled: false,
    color: (theme) => theme.warning,
  },
  [Mark.PADDING]: {
    paths: [[0.42, 0.42, 0.58, 0.42, 0.58, 0.58, 0.42, 0.58]],
    filled: true,
    color: (theme) => theme.faint,
  },
  [Mark.FLAG]: { paths: [[0, 0, 0.4, 0, 0, 0.4]], filled: true, color: () => "#a3001b" },
};

/** @type {Record<string, number>} */
const RULE_WIDTHS = { tile: 2, mode: 1.6, submode: 0.8, gap: 1.2, box: 2.5 };

/**
 * One cell's worth of a mark, to stamp wherever it is needed.
 * @type {(mark: number, width: number, height: number, theme: Theme) => HTMLCanvasElement | null}
 */
export function stamp(mark, width, height, theme) {
  const shape = SHAPES[mark];
  if (!shape) return null;
  const ratio = window.devicePixelRatio || 1;
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [Math.ceil(width * ratio), Math.ceil(height * ratio)];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  for (const path of shape.paths) {
    context.moveTo(path[0] * canvas.width, path[1] * canvas.height);
    for (let at = 2; at < path.length; at += 2) {
      context.lineTo(path[at] * canvas.width, path[at + 1] * canvas.height);
    }
  }
  context.fillStyle = context.strokeStyle = shape.color(theme);
  context.lineWidth = ratio * Math.min(1, width / 12);
  context.globalAlpha = shape.filled ? 1 : 0.55;
  if (shape.filled) context.fill();
  else context.stroke();
  return canvas;
}

/** Stroke the current path as a rule. @type {(context: CanvasRenderingContext2D, kind: string, theme: Theme, scale?: number) => void} */
export function strokeRule(context, kind, theme, scale = 1) {
  context.strokeStyle = theme.ink;
  context.lineWidth = RULE_WIDTHS[kind] * scale;
  context.setLineDash(kind === "gap" ? [3, 3] : []);
  context.stroke();
  context.setLineDash([]);
}
