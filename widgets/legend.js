/** @import {Scene} from "./scene.js" */
/** @import {Theme} from "./theme.js" */
import { element, prepare } from "./dom.js";
import { Mark, stamp, strokeRule } from "./marks.js";

const SWATCH = 16;

/** @param {Scene["legend"]} legend */
function colorBar({ title, colors, ticks }) {
  const bar = element("div", "tx-bar");
  const stops = colors.map(
    (color, n) => `${color} ${(100 * n) / colors.length}% ${(100 * (n + 1)) / colors.length}%`,
  );
  Object.assign(bar.style, {
    width: `${Math.min(256, 24 * colors.length)}px`,
    background: `linear-gradient(to right, ${stops})`,
  });
  for (const [place, text] of ticks) {
    const tick = element("span", "", text);
    const shift = place === 0 || place === 1 ? place : 0.5;
    Object.assign(tick.style, {
      left: `${100 * place}%`,
      transform: `translateX(${-100 * shift}%)`,
    });
    bar.append(tick);
  }
  return element("div", "tx-key", title, bar);
}

/** @type {(text: string, draw: (context: CanvasRenderingContext2D) => void) => HTMLElement} */
function key(text, draw) {
  const swatch = element("canvas", "");
  draw(prepare(swatch, SWATCH, SWATCH));
  return element("div", "tx-key", swatch, text);
}

/** What the colours, marks and rules of this scene mean. @type {(scene: Scene, theme: Theme) => HTMLElement[]} */
export function legendOf({ legend, marks, rules }, theme) {
  const markKeys = marks.map(([mark, text]) =>
    key(text, (context) => {
      const onColor = mark === Mark.ALIAS || mark === Mark.FLAG;
      context.fillStyle = onColor
        ? legend.colors[0]
        : mark === Mark.ELSEWHERE
          ? theme.grey
          : theme.blank;
      context.fillRect(0, 0, SWATCH, SWATCH);
      const shape = stamp(mark, SWATCH, SWATCH, theme);
      if (shape) context.drawImage(shape, 0, 0, SWATCH, SWATCH);
    }),
  );
  const ruleKeys = rules.map(([kind, text]) =>
    key(text, (context) => {
      context.moveTo(0, SWATCH / 2);
      context.lineTo(SWATCH, SWATCH / 2);
      strokeRule(context, kind, theme);
    }),
  );
  const named = legend.names.map((name, n) =>
    key(name, (context) => {
      context.fillStyle = legend.colors[n];
      context.fillRect(0, 0, SWATCH, SWATCH);
    }),
  );
  const colorKeys = named.length || !legend.colors.length ? named : [colorBar(legend)];
  return [...colorKeys, ...markKeys, ...ruleKeys];
}
