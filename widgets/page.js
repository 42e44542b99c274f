/** @import {Picture} from "./stored.js" */
import { Cell } from "./cells.js";
import { Figure } from "./figure.js";
import { startBox } from "./front.js";
import { Python } from "./python.js";
import { Stored } from "./stored.js";

/**
 * As `tilexplore/site/build.py` gives it. The front page has no `cells`.
 * @typedef {{files: any, cells?: Record<string, string>, exercises?: any}} Live
 */

/** @param {string} text */
function say(text) {
  document.querySelector("[data-status]")?.replaceChildren(text);
}

/** @type {(live: Live, figures: Figure[], python: Python) => Promise<void>} */
async function comeAlive({ cells, exercises }, figures, python) {
  if (!cells) return startBox(figures[0], python);
  await python.call("keep_verdicts", exercises);
  for (const box of document.querySelectorAll("section[data-cell]")) {
    const own = figures.filter(({ place }) => box.contains(place));
    const source = box instanceof HTMLElement && cells[box.dataset.cell ?? ""];
    if (source) await new Cell(/** @type {HTMLElement} */ (box), source, own, python).start();
  }
}

/** Show a page's stored pictures at once, and hand them to Python if the site has it. @type {(pictures: Picture[], live: Live | null) => Promise<void>} */
export default async function open(pictures, live) {
  // From a file, a browser starts no worker.
  const python = live && location.protocol !== "file:" && new Python(live.files);
  /** @type {NodeListOf<HTMLElement>} */
  const places = document.querySelectorAll("[data-picture]");
  const figures = pictures.map(({ pin }, n) => new Figure(places[n], pin));
  if (python) say("Python is starting…");
  for (const [n, figure] of figures.entries()) {
    const source = new Stored(pictures[n]);
    if (python) figure.reason = "Python is starting…";
    figure.show(source, await source.reply());
  }
  if (!python) return;
  let reason = "Open it in Jupyter for those.";
  try {
    await comeAlive(live, figures, python);
    say("Python is running in this page. Nothing that you type leaves your browser.");
    document.body.dataset.python = "ready";
  } catch (error) {
    say((reason = `Python did not start, so the pictures are stored ones. ${error}`));
  }
  figures.filter((each) => each.reason.endsWith("…")).forEach((each) => each.explain(reason));
}
