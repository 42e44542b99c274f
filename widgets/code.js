import { element, refresh } from "./dom.js";

/** @typedef {{lines: string[], first: number, running: number[][], rows: number}} Code as in `tilexplore/ui/drawing.py` */

// Also in the style sheet.
const ROW = 18;
const MARGIN = 8;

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
    if (running.length) requestAnimationFrame(() => reveal(box, marks.lastElementChild));
    return running.map(([row, from, to]) => {
      const mark = element("mark", "", element("span", ""));
      mark.style.cssText = `top: ${row * ROW}px; --from: ${from}ch; --length: ${to - from}ch`;
      return mark;
    });
  });
}

/** It stays still while the mark is in sight, so that the eye can follow. @type {(box: HTMLElement, mark: Element | null) => void} */
function reveal(box, mark) {
  if (!(mark instanceof HTMLElement)) return;
  const [top, height] = [mark.offsetTop - box.scrollTop, box.clientHeight];
  if (top < 0 || top + ROW > height) {
    box.scrollTop = mark.offsetTop - Math.floor(height / ROW / 2) * ROW;
  }
  // Sideways it goes no further than it must, and never past the start of the stretch.
  const { offsetLeft, offsetWidth } = /** @type {HTMLElement} */ (mark.firstElementChild);
  box.scrollLeft = Math.min(
    offsetLeft + offsetWidth + MARGIN - box.clientWidth,
    offsetLeft - MARGIN,
  );
}
