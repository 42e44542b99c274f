import { element, refresh } from "./dom.js";

/** @typedef {{lines: string[], first: number, running: number[][], rows: number}} Code as in `tilexplore/ui/drawing.py` */

// Also in the style sheet.
const ROW = 18;

/** @type {(text: string, number: number) => HTMLElement} */
function line(text, number) {
  const made = element("div", text.trimStart().startsWith("#") ? "tx-comment" : "", text);
  made.dataset.line = String(number);
  return made;
}

/** A listing that scrolls, and follows the running line. Its text is laid out only once. @type {(box: HTMLElement, code: Code) => void} */
export function showCode(box, { lines, first, running, rows }) {
  refresh(box, [lines, first, rows], () => {
    Object.assign(box, { tabIndex: 0, role: "region", ariaLabel: "code" });
    box.style.maxHeight = `${rows * ROW}px`;
    const text = lines.map((each, n) => line(each, first + n));
    return [element("div", "", element("div", ""), ...text)];
  });
  const marks = /** @type {HTMLElement} */ (box.children[0].children[0]);
  refresh(marks, running, () => {
    // By the next frame the page must be laid out anyway.
    if (running.length) requestAnimationFrame(() => reveal(box, running[running.length - 1][0]));
    return running.map(([row, from, to]) => {
      const mark = element("mark", "", element("span", ""));
      mark.style.cssText = `top: ${row * ROW}px; --from: ${from}ch; --length: ${to - from}ch`;
      return mark;
    });
  });
}

/** It stays still while the row is in sight, so that the eye can follow. @type {(box: HTMLElement, row: number) => void} */
function reveal(box, row) {
  const [top, height] = [row * ROW - box.scrollTop, box.clientHeight];
  if (top < 0 || top + ROW > height) box.scrollTop = (row - Math.floor(height / ROW / 2)) * ROW;
}
