/** @typedef {Record<"paper" | "ink" | "faint" | "blank" | "grey" | "warning", string>} Theme */

export const FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Arial, sans-serif";

const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d", { willReadFrequently: true })
);

ruler.font = `100px ${FONT}`;

/** @type {(text: string, size: number) => number} */
export function textWidth(text, size) {
  return (ruler.measureText(text).width * size) / 100;
}

/** The red, green and blue of any CSS colour. @param {string} color */
export function channels(color) {
  if (/^#[0-9a-f]{6}$/.test(color)) {
    return [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
  }
  ruler.fillStyle = color;
  ruler.clearRect(0, 0, 1, 1);
  ruler.fillRect(0, 0, 1, 1);
  return [...ruler.getImageData(0, 0, 1, 1).data.slice(0, 3)];
}

/** @param {number[]} rgb */
export const isLight = ([red, green, blue]) => 0.299 * red + 0.587 * green + 0.114 * blue > 127;

/**
 * The colours that the page has now.
 * @param {HTMLElement} root
 * @returns {Theme}
 */
export function readTheme(root) {
  const paper = getComputedStyle(root).getPropertyValue("--tx-paper").trim() || "#ffffff";
  const light = isLight(channels(paper));
  root.dataset.theme = light ? "light" : "dark";
  return light
    ? {
        paper,
        ink: "#1c1e21",
        faint: "#62676e",
        blank: "#f4f5f6",
        grey: "#dcdfe3",
        warning: "#c8401a",
      }
    : {
        paper,
        ink: "#eceef0",
        faint: "#a3a8ae",
        blank: "#1e2023",
        grey: "#3a3e44",
        warning: "#ff8a5c",
      };
}
