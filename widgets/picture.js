/** @import {Scene} from "./scene.js" */
/** @import {Channel} from "./channel.js" */
import { arrange } from "./arrange.js";
import { showSections } from "./cards.js";
import { element, refresh } from "./dom.js";
import { legendOf } from "./legend.js";
import { PanelView } from "./panel.js";
import { explain, hint, row, usualLines } from "./readout.js";
import { aliasesOf, cellsOf, coordinateOf, fill, itemAt, itemsWhere } from "./scene.js";
import { readTheme } from "./theme.js";

/** A scene on screen: facts, linked panels, a legend and the arithmetic. Hover never leaves it. */
export class Picture {
  /** @type {PanelView[]} */
  views = [];
  /** @type {{view: PanelView, cell: number} | null} */
  pointer = null;
  /** @type {number[]} the pinned item, if it is on show */
  pinned = [];
  width = 0;
  facts = element("ul", "tx-facts");
  panels = element("div", "tx-panels");
  legend = element("div", "tx-legend");
  readout = element("dl", "tx-readout");
  sections = element("div", "");
  element = element(
    "div",
    "tx-picture",
    this.facts,
    this.panels,
    this.legend,
    this.readout,
    this.sections,
  );

  /** @param {HTMLElement} root @param {Channel} channel @param {Scene} scene */
  constructor(root, channel, scene) {
    this.root = root;
    this.channel = channel;
    this.scene = scene;
    this.readout.ariaLive = "polite";
    this.theme = readTheme(root);
  }

  /** Measure the page again. That forces a layout, so a new scene alone does not do it. */
  refit() {
    this.theme = readTheme(this.root);
    this.width = (this.root.clientWidth || 900) - 4;
    this.show(this.scene);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.scene = scene;
    this.element.hidden = !scene.panels.length && !scene.facts.length && !scene.sections.length;
    const { theme } = this;
    const { perRow, fits } = arrange(scene.panels, this.width, scene.inARow);
    refresh(this.facts, scene.facts, () => scene.facts.map((fact) => element("li", "", fact)));
    refresh(this.legend, [scene.legend, scene.marks, scene.rules, theme], () =>
      legendOf(scene, theme),
    );
    showSections(this.sections, scene.sections, this.channel);
    this.readout.hidden = !scene.items;
    this.readout.style.setProperty("--tx-lines", String(scene.items ? usualLines(scene) : 0));
    const before = this.pointer;
    const resized = scene.panels.some(({ rows, cols }, n) => {
      return (
        before?.view === this.views[n] &&
        (rows.ticks.length !== before?.view.y.count || cols.ticks.length !== before.view.x.count)
      );
    });
    this.pointer = null;
    this.pinned = [];
    if (
      this.views.length !== scene.panels.length ||
      this.panels.dataset.perRow !== String(perRow)
    ) {
      this.views = scene.panels.map(
        (panel, n) => this.views[n] ?? new PanelView(this, panel, theme),
      );
      const rows = Array.from({ length: Math.ceil(this.views.length / perRow) }, (_, n) =>
        element(
          "div",
          "tx-row",
          ...this.views.slice(n * perRow, (n + 1) * perRow).map((view) => view.element),
        ),
      );
      this.panels.replaceChildren(...rows);
      this.panels.dataset.perRow = String(perRow);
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
    this.readout.classList.toggle(
      "tx-pinned",
      pinned.length > 0 && (!pointer || hovered[0] === pinned[0]),
    );
    if (followed.length) {
      this.readout.replaceChildren(...explain(scene, [...followed, ...aliases]));
    } else if (pointer) {
      const { panel } = pointer.view;
      const meaning = scene.marks.find(([mark]) => mark === panel.marks(pointer.cell))?.[1] ?? "";
      this.readout.replaceChildren(...row(fill(panel.address, pointer.cell), meaning));
    } else if (!this.readout.querySelector(".tx-hint")) {
      this.readout.replaceChildren(...hint());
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
