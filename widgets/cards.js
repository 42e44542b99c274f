/** @import {Channel} from "./channel.js" */
import { showCode } from "./code.js";
import { element, patch, refresh, setText } from "./dom.js";
import { leastSqueeze } from "./packing.js";
import { textWidth } from "./theme.js";

/**
 * @typedef {{kind: string, [field: string]: any}} Shape as in `tilexplore/ui/drawing.py`
 * @typedef {{title: string, caption: string, width: number, height: number, shapes: Shape[]}} Card
 * @typedef {{title: string, cards: Card[], first: boolean}} Section
 * @typedef {(shape: Shape, channel: Channel) => SVGElement[]} Painter
 */

const ADVANCE = 0.602;

/** @type {(tag: string, attributes: Record<string, unknown>, ...children: (Node | string)[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

/** @param {string} name */
const color = (name) => (name === "none" || name[0] === "#" ? name : `var(--tx-${name})`);

/** @param {number[]} box */
const outline = ([x, y, width, height]) => `M${x} ${y}h${width}v${height}h${-width}z`;

/** @type {(d: string, style: Shape) => SVGElement} */
function path(d, { fill = "none", stroke = "none", thickness = 1, opacity = 1, dashed = false }) {
  const dashes = dashed ? { "stroke-dasharray": "4 3" } : {};
  const paint = { fill: color(fill), stroke: color(stroke), "stroke-width": thickness };
  return svg("path", { d, opacity, ...paint, ...dashes });
}

/** @type {Record<string, Painter>} */
const PAINTERS = {
  Boxes: (shape) => [path(shape.boxes.map(outline).join(""), shape)],
  Lines: (shape) => [path(shape.lines.map((/** @type {any} */ l) => `M${l}`).join(""), shape)],
  Label({ at: [x, y], text, color: fill, anchor, size, mono, bold }) {
    const place = { x, y, "text-anchor": anchor, "font-size": size, fill: color(fill) };
    // Highlights are placed by column, so code is set to the width that they assume.
    const style = mono ? { class: "tx-code", textLength: [...text].length * size * ADVANCE } : {};
    return [svg("text", { ...place, ...style, "font-weight": bold ? 600 : 400 }, text)];
  },
  Heat({ box: [x, y, width, height], rows, colors }) {
    const [wide, high] = [width / rows[0].length, height / rows.length];
    /** @type {string[]} */
    const paths = colors.map(() => "");
    rows.forEach((/** @type {string} */ row, /** @type {number} */ r) => {
      for (let c = 0; c < row.length; c++) {
        if (row[c] !== " ") paths[row.charCodeAt(c) - 97] += outline([c, r, 1, 1]);
      }
    });
    const transform = `translate(${x} ${y}) scale(${wide} ${high})`;
    const cells = paths.map((d, n) => svg("path", { d, fill: color(colors[n]) }));
    return [svg("g", { transform, "shape-rendering": "crispEdges" }, ...cells)];
  },
  Dot({ at: [cx, cy], radius: r, fill, stroke, tip, sets, square }, channel) {
    const dot = square
      ? path(outline([cx - r, cy - r, 2 * r, 2 * r]), { kind: "", fill, stroke })
      : svg("circle", { cx, cy, r, fill: color(fill), stroke: color(stroke) });
    dot.classList.add("tx-dot");
    if (tip) dot.append(svg("title", {}, tip));
    if (Object.keys(sets).length && !channel.closed) {
      dot.classList.add("tx-target");
      dot.onclick = () => channel.request(sets);
    }
    return [dot];
  },
  Target({ box: [x, y, width, height], tip, down, across }, channel) {
    if (channel.model.offline) return [];
    const target = svg("rect", { x, y, width, height, class: "tx-target", fill: "transparent" });
    target.append(svg("title", {}, tip));
    target.onclick = ({ clientX, clientY }) => {
      const box = target.getBoundingClientRect();
      const fractions = [(clientY - box.top) / box.height, (clientX - box.left) / box.width];
      const picks = [down, across].flatMap((pick, n) =>
        pick ? [[pick[0], Math.floor(Math.max(Math.min(fractions[n], 0.99999), 0) * pick[1])]] : [],
      );
      channel.request(Object.fromEntries(picks));
    };
    return [target];
  },
};

/** @type {(box: HTMLElement, card: Card, channel: Channel) => void} */
function showCard(box, card, channel) {
  const { title, caption, width, height, shapes } = card;
  const [heading, body] = /** @type {HTMLElement[]} */ ([...box.children]);
  const code = shapes.find((shape) => shape.kind === "Code");
  patch(box.dataset, { card: title });
  patch(box.style, { width: `${width}px` });
  if (code) box.style.setProperty("--share", String(width));
  patch(body, { className: code ? "tx-listing" : "" });
  refresh(heading, [title, caption], () => [
    ...(title ? [element("b", "", title)] : []),
    ...(caption ? [Object.assign(element("span", "tx-caption", caption), { title: caption })] : []),
  ]);
  if (code) return showCode(body, /** @type {any} */ (code), channel);
  refresh(body, card, () => {
    ["style", "tabindex", "role", "aria-label"].forEach((name) => body.removeAttribute(name));
    const size = { width, height, viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" };
    const style = `--aspect: ${width / height}; --least: ${leastSqueeze(card)}`;
    const drawn = shapes.flatMap((shape) => PAINTERS[shape.kind](shape, channel));
    const name = { role: "group", "aria-label": `${title} ${caption}`.trim() };
    return [svg("svg", { ...size, ...name, style }, ...drawn)];
  });
}

/** Exactly `count` children, keeping those that are there. @type {(parent: Element, count: number, make: () => HTMLElement) => HTMLElement[]} */
function children(parent, count, make) {
  while (parent.children.length > count) parent.lastElementChild?.remove();
  while (parent.children.length < count) parent.append(make());
  return /** @type {HTMLElement[]} */ ([...parent.children]);
}

/** Only a card that has changed is drawn again. @type {(parent: Element, cards: Card[], channel: Channel) => void} */
export function showCards(parent, cards, channel) {
  const blank = () => element("div", "tx-card", element("header", ""), element("div", ""));
  children(parent, cards.length, blank).forEach((box, n) => showCard(box, cards[n], channel));
  // Captions go beside their titles only if all can, so that the cards' tops stay level.
  const isTight = cards.some(
    ({ title, caption, width }) => textWidth(title, 12) + textWidth(caption, 11) + 12 > width,
  );
  parent.classList.toggle("tx-two-lines", isTight);
}

/** Draw sections in rows. @type {(parent: HTMLElement, sections: Section[], channel: Channel) => void} */
export function showSections(parent, sections, channel) {
  /** @type {Section[][]} */
  const rows = [];
  for (const section of sections) {
    if (section.first || !rows.length) rows.push([]);
    rows[rows.length - 1].push(section);
  }
  const blank = () => element("section", "", element("h4", ""), element("div", "tx-cards"));
  children(parent, rows.length, () => element("div", "tx-sections")).forEach((row, r) =>
    children(row, rows[r].length, blank).forEach((box, s) => {
      const { title, cards } = rows[r][s];
      setText(box.children[0], title);
      showCards(box.children[1], cards, channel);
    }),
  );
}
