/** @import {Readout} from "./readout.js" */
import { element, refresh } from "./dom.js";
import { Packing } from "./packing.js";

// Of the room, where cards follow them: what panels are sure of.
const PANELS_SHARE = 0.46;
// A section with less than this much in sight gets a link.
const IN_SIGHT = 0.97;

/**
 * The part of an explorer that gives way to the height of the window. The controls and the
 * headline stay above it, and the legend and the readout below. Cards are packed into it, and
 * panels get the rest. What still does not fit scrolls.
 */
export class Stage {
  width = 900;
  /** What the stage and the readout may take together. */
  height = 400;
  cardsHeight = 0;
  panels = element("div", "tx-panels");
  cards = element("div", "tx-packed");
  packing = new Packing(this.cards);
  /** All that the packing was last chosen for, but the cards' own sizes. */
  packedFor = "";
  scroller = element("div", "tx-stage", this.panels, this.cards);
  links = element("div", "tx-below");
  // It is as high as the explorer may be, so that a change of the window's height is seen.
  ruler = element("div", "tx-ruler");
  element = element("div", "tx-frame", this.scroller, this.links, this.ruler);
  /** @type {Map<Element, boolean>} each section, and whether it is out of sight below */
  sections = new Map();
  sights = new IntersectionObserver((entries) => this.sighted(entries), {
    root: this.scroller,
    threshold: [0, IN_SIGHT],
  });

  /**
   * @param {HTMLElement} root
   * @param {Readout} readout it may grow under the pointer, which must not move the panels
   * @param {() => void} onResize
   */
  constructor(root, readout, onResize) {
    this.root = root;
    this.readout = readout;
    // An observer runs just after the page's own layout, so measuring there forces none.
    // Packing changes those very sizes, so it waits for the next frame.
    let frame = 0;
    const sizes = new ResizeObserver(() => {
      const isResized = this.measure();
      if (!isResized && this.packing.height === this.cardsHeight) return;
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => {
        this.pack();
        onResize();
      });
    });
    [root, this.scroller, this.ruler, this.cards].forEach((each) => sizes.observe(each));
  }

  get room() {
    return this.height - this.readout.height;
  }

  get panelsHeight() {
    return Math.max(this.room - this.cardsHeight, PANELS_SHARE * this.room);
  }

  pack() {
    if (!this.scroller.clientWidth) return;
    const room = this.room * (this.panels.children.length ? 1 - PANELS_SHARE : 1);
    const purpose = String([this.width, room, this.cards.querySelectorAll("section").length]);
    this.packing.fit(room, purpose !== this.packedFor);
    [this.packedFor, this.cardsHeight] = [purpose, this.packing.height];
  }

  /** Whether the room has changed. While hidden there is none to measure. */
  measure() {
    const { root, scroller, readout, ruler } = this;
    if (!scroller.clientWidth) return false;
    const [all, own, below] = [root, scroller, readout.element].map(
      (each) => each.getBoundingClientRect().height,
    );
    const width = scroller.clientWidth - 2;
    const height = Math.floor(ruler.offsetHeight - (all - own - below)) - 2;
    const changed = width !== this.width || Math.abs(height - this.height) > 1;
    if (changed) Object.assign(this, { width, height });
    return changed;
  }

  /** Link to whichever of the titled sections are out of sight. */
  watch() {
    const titled = [...this.scroller.querySelectorAll("section:has(> h4:not(:empty))")];
    for (const section of this.sections.keys()) {
      if (!titled.includes(section)) this.sights.unobserve(section);
    }
    titled.forEach((section) => this.sights.observe(section));
    this.sections = new Map(titled.map((each) => [each, this.sections.get(each) ?? false]));
    this.link();
  }

  /** @param {IntersectionObserverEntry[]} entries */
  sighted(entries) {
    for (const { target, intersectionRatio, boundingClientRect, rootBounds } of entries) {
      const isBelow =
        intersectionRatio < IN_SIGHT && boundingClientRect.top > (rootBounds?.top ?? 0);
      if (this.sections.has(target)) this.sections.set(target, isBelow);
    }
    this.link();
  }

  link() {
    const below = () => [...this.sections.keys()].filter((section) => this.sections.get(section));
    const titles = below().map((section) => section.children[0].textContent);
    refresh(this.links, titles, () =>
      titles.map((title, n) => {
        const button = element("button", "", `↓ ${title}`);
        button.onclick = () => below()[n].scrollIntoView({ block: "nearest" });
        return button;
      }),
    );
  }
}
