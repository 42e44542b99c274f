/** @import {Scene} from "./scene.js" */
/** @import {Channel} from "./channel.js" */
import { arrange, dealt } from "./arrange.js";
import { showCards, showSections } from "./cards.js";
import { Copies } from "./copies.js";
import { element, refresh } from "./dom.js";
import { legendOf } from "./legend.js";
import { PanelView } from "./panel.js";
import { Readout } from "./readout.js";
import { aliasesOf, cellsOf, coordinateOf, fill, itemAt, itemsWhere } from "./scene.js";
import { Stage } from "./stage.js";
import { readTheme } from "./theme.js";

/** @param {Scene["headline"][number]} figure */
const figure = ({ label, text, is_bad }) =>
  element("li", is_bad ? "tx-bad" : "", `${label} `, element("b", "", text));

/** A scene on screen: facts, linked panels, a legend and the arithmetic. Hover never leaves it. */
export class Picture {
  /** @type {PanelView[]} */
  views = [];
  /** @type {{view: PanelView, cell: number} | null} */
  pointer = null;
  /** @type {number[]} the pinned item, if it is on show */
  pinned = [];
  headline = element("ul", "tx-headline");
  facts = element("ul", "tx-facts");
  legend = element("div", "tx-legend");
  keys = element("div", "tx-cards");
  copies = new Copies();
  readout = new Readout();

  /** @param {HTMLElement} root @param {Channel} channel @param {Scene} scene */
  constructor(root, channel, scene) {
    this.root = root;
    this.channel = channel;
    this.scene = scene;
    this.theme = readTheme(root);
    this.stage = new Stage(root, this.readout, () => this.show(this.scene));
    this.element = element(
      "div",
      "tx-picture",
      element("div", "tx-summary", this.headline, this.facts),
      this.stage.element,
      element("div", "tx-foot", this.legend, this.keys, this.copies.buttons),
      this.copies.shown,
      this.readout.element,
    );
  }

  /** Measure the page again. That forces a layout, so a new scene alone does not do it. */
  refit() {
    this.theme = readTheme(this.root);
    this.stage.measure();
    this.stage.pack();
    this.show(this.scene);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.scene = scene;
    this.element.hidden = !scene.panels.length && !scene.facts.length && !scene.sections.length;
    const { theme, stage } = this;
    this.readout.fit(scene, stage.width);
    const { counts, fits } = arrange(scene.panels, stage.width, stage.panelsHeight, scene.inARow);
    refresh(this.headline, scene.headline, () => scene.headline.map(figure));
    refresh(this.facts, scene.facts, () => scene.facts.map((fact) => element("li", "", fact)));
    refresh(this.legend, [scene.legend, scene.marks, scene.rules, theme], () =>
      legendOf(scene, theme),
    );
    showCards(this.keys, scene.keys, this.channel);
    this.copies.show(scene.copies);
    stage.scroller.classList.toggle("tx-cards-first", scene.cardsFirst);
    showSections(stage.cards, scene.sections, this.channel);
    stage.watch();
    const before = this.pointer;
    const resized = scene.panels.some(({ rows, cols }, n) => {
      return (
        before?.view === this.views[n] &&
        (rows.ticks.length !== before?.view.y.count || cols.ticks.length !== before.view.x.count)
      );
    });
    this.pointer = null;
    this.pinned = [];
    if (stage.panels.dataset.counts !== String(counts)) {
      this.views = scene.panels.map(
        (panel, n) => this.views[n] ?? new PanelView(this, panel, theme),
      );
      const elements = this.views.map((view) => view.element);
      const rows = dealt(elements, counts).map((row) => element("div", "tx-row", ...row));
      stage.panels.replaceChildren(...rows);
      stage.panels.dataset.counts = String(counts);
    }
    this.views.forEach((view, n) =>
      Object.assign(view, { panel: scene.panels[n], highlights: {} }),
    );
    this.views.forEach((view, n) =>
      view.show(scene.panels[n], fits[n], scene.legend.colors, theme),
    );
    if (before && !resized && this.views.includes(before.view)) this.pointer ??= before;
    this.repin();
  }

  repin() {
    this.pinned = itemAt(this.scene, this.channel.pin);
    this.light();
  }

  /** @param {PanelView} view @param {number} cell */
  itemsIn({ panel }, cell) {
    return cell < 0 ? [] : itemsWhere(this.scene, (item) => panel.cells(item) === cell);
  }

  light() {
    const { scene, pointer, pinned } = this;
    const hovered = pointer ? this.itemsIn(pointer.view, pointer.cell) : [];
    const followed = pointer ? hovered : pinned;
    const aliases = followed.length ? aliasesOf(scene, followed) : [];
    for (const view of this.views) {
      const hover = view === pointer?.view ? new Set([pointer.cell]) : cellsOf(view.panel, hovered);
      if (pointer && view !== pointer.view && hover.size === 1) view.reveal([...hover][0]);
      view.highlight({
        hover,
        alias: cellsOf(view.panel, aliases),
        pin: cellsOf(view.panel, pinned),
      });
    }
    this.readout.element.classList.toggle(
      "tx-pinned",
      pinned.length > 0 && (!pointer || hovered[0] === pinned[0]),
    );
    if (followed.length) {
      const shared = pointer && !aliases.length ? pointer.view : this.views[this.views.length - 1];
      this.readout.explain(scene, [...followed, ...aliases], shared.panel);
    } else if (pointer) {
      const { panel } = pointer.view;
      const meaning = scene.marks.find(([mark]) => mark === panel.marks(pointer.cell))?.[1] ?? "";
      this.readout.show([[fill(panel.address, pointer.cell), meaning]]);
    } else {
      this.readout.hint();
    }
  }

  /** @param {PanelView} view @param {number} cell */
  point(view, cell) {
    const same = this.pointer?.view === view;
    if (cell < 0 ? !same : same && this.pointer?.cell === cell) return;
    this.pointer = cell < 0 ? null : { view, cell };
    this.light();
  }

  /** Clicking the pinned cell, or an empty one, unpins. @param {PanelView} view @param {number} cell */
  pin(view, cell) {
    const items = this.itemsIn(view, cell);
    const clear = !items.length || items.includes(this.pinned[0]);
    this.channel.pin = clear ? null : coordinateOf(this.scene, items[0]);
  }

  /** @param {Record<string, number>} changes */
  request(changes) {
    this.channel.request(changes);
  }

  /** @param {string} control */
  isPending(control) {
    return this.channel.isPending(control);
  }

  hasKernel() {
    return !this.channel.model.offline;
  }
}
