import { element, refresh } from "./dom.js";

/**
 * The part of an explorer that gives way to the height of the window. The controls and the
 * headline stay above it, and the legend and the readout below; what does not fit scrolls in it.
 */
export class Stage {
  width = 900;
  /** What the stage and the readout may take together. */
  height = 400;
  scroller = element("div", "tx-stage");
  links = element("div", "tx-below");
  // It is as high as the explorer may be, so that a change of the window's height is seen.
  ruler = element("div", "tx-ruler");
  element = element("div", "tx-frame", this.scroller, this.links, this.ruler);
  /** @type {Map<Element, boolean>} each section, and whether it is out of sight below */
  sections = new Map();
  sights = new IntersectionObserver((entries) => this.sighted(entries), {
    root: this.scroller,
    threshold: [0, 0.5],
  });

  /**
   * @param {HTMLElement} root
   * @param {HTMLElement} readout it may grow under the pointer, which must not move the panels
   * @param {() => void} onResize
   */
  constructor(root, readout, onResize) {
    this.root = root;
    this.readout = readout;
    // An observer runs just after the page's own layout, so measuring there forces none.
    const sizes = new ResizeObserver(() => this.measure() && requestAnimationFrame(onResize));
    [root, this.scroller, this.ruler].forEach((each) => sizes.observe(each));
  }

  /** Whether the room has changed. While hidden there is none to measure. */
  measure() {
    const { root, scroller, readout, ruler } = this;
    if (!scroller.clientWidth) return false;
    const [all, own, below] = [root, scroller, readout].map(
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
      const isBelow = intersectionRatio < 0.5 && boundingClientRect.top > (rootBounds?.top ?? 0);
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
