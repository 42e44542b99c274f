/**
 * An element. Strings among its children stay text: nothing here is ever read as HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Size a canvas in CSS pixels, sharp on any screen, and clear it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 * @param {string} [paper] makes the canvas opaque, which the browser composites faster
 */
export function prepare(canvas, width, height, paper) {
  const ratio = window.devicePixelRatio || 1;
  const [wide, high] = [Math.ceil(width * ratio), Math.ceil(height * ratio)];
  if (canvas.width !== wide || canvas.height !== high) {
    Object.assign(canvas, { width: wide, height: high });
  }
  Object.assign(canvas.style, { width: `${wide / ratio}px`, height: `${high / ratio}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (
    canvas.getContext("2d", { alpha: !paper })
  );
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  if (paper) Object.assign(context, { fillStyle: paper }).fillRect(0, 0, wide, high);
  else context.clearRect(0, 0, wide, high);
  return context;
}

/** @type {WeakMap<HTMLElement, string>} */
const built = new WeakMap();

/**
 * Rebuild an element's children only if their source has changed, which spares a page layout.
 * @type {(parent: HTMLElement, source: unknown, build: () => Element[]) => void}
 */
export function refresh(parent, source, build) {
  const key = JSON.stringify(source);
  if (built.get(parent) !== key) parent.replaceChildren(...build());
  built.set(parent, key);
}

/**
 * Set only the properties that differ: each write wakes the page's observers.
 * @type {(target: any, properties: Record<string, unknown>) => void}
 */
export function patch(target, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (String(target[name]) !== String(value)) target[name] = value;
  }
}

/** @type {(node: Node, text: string) => void} */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
