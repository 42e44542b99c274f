/** @import {Channel} from "./channel.js" */
import { element, refresh } from "./dom.js";

/**
 * As in `tilexplore/ui/drawing.py`.
 * @typedef {{lines: string[], first: number, running: number[][], rows: number, marks: any[][],
 *   picks: string, is_numbered: boolean, gutter: number}} Code
 */

// Also in the style sheet.
const ROW = 18;
const MARGIN = 8;
// Of a chosen line, its start matters more than the rest of its stretch.
const GLIMPSE = 160;

/** @type {(text: string, number: number, isComment: boolean) => HTMLElement} */
function line(text, number, isComment) {
  const made = element("div", isComment ? "tx-comment" : "", text);
  made.dataset.line = String(number);
  return made;
}

/** @type {(stretch: any[]) => HTMLElement} */
function mark([row, from, to, color]) {
  const made = element("mark", color ? "tx-marked" : "", element("span", ""));
  made.style.cssText = `top: ${row * ROW}px; --from: ${from}ch; --length: ${to - from}ch`;
  if (color) made.style.setProperty("--color", color);
  return made;
}

/** A listing that scrolls, and follows the running line. Its text is laid out only once. @type {(box: HTMLElement, code: Code, channel: Channel) => void} */
export function showCode(box, code, channel) {
  const { lines, first, running, rows, marks, picks } = code;
  const isLive = Boolean(picks) && !channel.closed;
  refresh(box, [lines, first, rows, marks, isLive], () => {
    Object.assign(box, { tabIndex: 0, role: "region", ariaLabel: "code" });
    box.style.cssText = `max-height: ${rows * ROW}px; --gutter: ${code.gutter}px`;
    const text = lines.map((each, n) => line(each, first + n, !picks && /^\s*#/.test(each)));
    const kinds = `${isLive ? "tx-picks" : ""} ${code.is_numbered ? "" : "tx-unnumbered"}`;
    const marked = element("div", "");
    marks.forEach((each) => marked.append(mark(each)));
    return [element("div", kinds, element("div", ""), marked, ...text)];
  });
  box.onclick = ({ target }) => {
    const number = target instanceof HTMLElement && target.dataset.line;
    // A drag that selects text is no choice of a line.
    if (isLive && number && getSelection()?.isCollapsed) channel.request({ [picks]: +number });
  };
  const followed = /** @type {HTMLElement} */ (box.children[0].children[0]);
  refresh(followed, running, () => {
    // By the next frame the page must be laid out anyway.
    if (running.length) requestAnimationFrame(() => reveal(box, followed.lastElementChild, !picks));
    return running.map(mark);
  });
}

/** It stays still while the mark is in sight, so that the eye can follow. @type {(box: HTMLElement, mark: Element | null, isWhole: boolean) => void} */
function reveal(box, mark, isWhole) {
  if (!(mark instanceof HTMLElement)) return;
  const [top, height] = [mark.offsetTop - box.scrollTop, box.clientHeight];
  if (top < 0 || top + ROW > height) {
    box.scrollTop = mark.offsetTop - Math.floor(height / ROW / 2) * ROW;
  }
  // Sideways it goes no further than it must, and never past the start of the stretch.
  const { offsetLeft, offsetWidth } = /** @type {HTMLElement} */ (mark.firstElementChild);
  box.scrollLeft = Math.min(
    offsetLeft +
      (isWhole ? offsetWidth : Math.min(offsetWidth, GLIMPSE)) +
      MARGIN -
      box.clientWidth,
    offsetLeft - MARGIN,
  );
}
