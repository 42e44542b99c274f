/**
 * JupyterLab prefers a saved output's widget to its PNG, even when it has no such widget. So each
 * save also stores the state of the explorers in the notebook's outputs, in the standard place
 * that the setting "Save Widget State Automatically" uses for all widgets.
 *
 * @typedef {Record<string, {model_module: string, state: Record<string, any>}>} States by model id
 */

const STATE = "application/vnd.jupyter.widget-state+json";
const VIEW = "application/vnd.jupyter.widget-view+json";
// Marks the states that were stored here, and the managers that store them.
const MARK = "_kept_by_tilexplore";
// Boxes name their children in one way, and Output widgets in the other.
const REFERENCE = /(?:IPY_MODEL_|"model_id":")([\w-]+)/g;

/** These models and all that they refer to. @type {(ids: string[], states: States) => string[]} */
function family(ids, states) {
  const found = new Set(ids.filter((id) => id in states));
  for (const id of found) {
    for (const [, child] of JSON.stringify(states[id].state).matchAll(REFERENCE)) {
      if (child in states) found.add(child);
    }
  }
  return [...found];
}

/** The models that are outputs of cells. @param {any} notebook @returns {string[]} */
function shownIn(notebook) {
  return [...notebook.cells].flatMap(({ outputs }) =>
    Array.from({ length: outputs?.length ?? 0 }, (_, n) => outputs.get(n).data[VIEW]?.model_id),
  );
}

/** @param {States[string]} model */
function marked(model) {
  const state = { ...model.state, [MARK]: true };
  if (model.model_module !== "anywidget") return { ...model, state };
  // anywidget asks for its own minor version, and a notebook outlives that.
  const versions = { _model_module_version: "*", _view_module_version: "*" };
  return { ...model, model_module_version: "*", state: { ...state, ...versions } };
}

/** @param {any} manager @param {States} ended the models of kernels that have restarted */
function store(manager, ended) {
  const notebook = manager.context.model;
  /** @type {States} */
  const before = notebook.getMetadata("widgets")?.[STATE]?.state ?? {};
  /** @type {States} */
  const known = { ...before, ...ended, ...manager.get_state_sync().state };
  /** @param {string} id */
  const isExplorer = (id) => known[id].state._anywidget_id?.startsWith("tilexplore.");
  const kept = shownIn(notebook)
    .map((id) => family([id], known))
    .filter((ids) => ids.some(isExplorer))
    .flat();
  const others = Object.entries(before).filter(([, { state }]) => !state[MARK]);
  const state = Object.fromEntries([...others, ...kept.map((id) => [id, marked(known[id])])]);
  if (Object.keys(state).length) {
    notebook.setMetadata("widgets", { [STATE]: { version_major: 2, version_minor: 0, state } });
  } else if (Object.keys(before).length) {
    notebook.deleteMetadata("widgets");
  }
}

/** @param {any} manager the widget manager of a notebook in JupyterLab or Notebook 7 */
export function keepOnSave(manager) {
  if (manager[MARK]) return;
  manager[MARK] = true;
  const { saveState, sessionContext } = manager.context;
  /** @type {States} */
  let ended = {};
  // A save cannot wait, and the manager gives the models of an ended kernel only by a promise.
  sessionContext.statusChanged.connect(
    async (/** @type {unknown} */ _, /** @type {string} */ status) => {
      if (status === "restarting") ended = (await manager.get_state()).state;
    },
  );
  saveState.connect((/** @type {unknown} */ _, /** @type {string} */ stage) => {
    if (stage === "started") store(manager, ended);
  });
}
