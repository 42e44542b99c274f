/** @import {Figure} from "./figure.js" */
/** @import {Python} from "./python.js" */
import { revive } from "./cells.js";
import { element } from "./dom.js";

const PAUSE_MS = 250;

/** The front page's box, whose text and settings are in the address. @type {(figure: Figure, python: Python) => Promise<void>} */
export async function startBox(figure, python) {
  let [number, timer] = [0, 0];
  const linked = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const open = async () => {
    clearTimeout(timer);
    const output = await python.call("open_link", linked());
    number = output.picture;
    figure.state._pin = output.pin;
    await revive(figure, output, python);
    clearTimeout(timer);
  };
  const remember = async () => {
    const [from, settings] = [
      location.hash,
      await python.call("link_to", number, figure.state._pin),
    ];
    if (location.hash === from) history.replaceState(null, "", `#${new URLSearchParams(settings)}`);
  };
  for (const event of ["change:_form", "change:_pin"]) {
    figure.events.addEventListener(event, () => {
      clearTimeout(timer);
      if (!figure.source?.offline) timer = setTimeout(remember, PAUSE_MS);
    });
  }
  // The stored picture is of another text than a link's.
  if (linked().text) {
    figure.unmount();
    figure.unmount = () => {};
    figure.place.replaceChildren(element("pre", "output", linked().text.slice(0, 2000)));
  }
  onhashchange = open;
  await open();
}
