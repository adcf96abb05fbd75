// Text that is shown at once as it is, and formatted once the server has rendered it.
import { post } from "./api.js";
import { make } from "./dom.js";

const MOST_AT_ONCE = 20;
const LONGEST = 50_000; // characters, as the server has it
const HAS_MARKUP = /[*_`#>|~[<]|^\s*(-|\+|\d+[.)])\s/m;

const waiting = new Map(); // each element's latest text
let isRendering = false;

export function markdown(text = "") {
  const element = make("div", { class: "text" });
  setMarkdown(element, text);
  return element;
}

export function setMarkdown(element, text) {
  const isRendered = HAS_MARKUP.test(text) && text.length <= LONGEST;
  if (!(isRendered && element.classList.contains("formatted"))) showPlain(element, text);
  waiting.delete(element);
  if (!isRendered) return;
  waiting.set(element, text);
  queueMicrotask(renderWaiting);
}

function showPlain(element, text) {
  element.classList.remove("formatted");
  element.textContent = text;
}

async function renderWaiting() {
  if (isRendering) return;
  isRendering = true;
  while (waiting.size) {
    const batch = [...waiting].slice(-MOST_AT_ONCE);
    const texts = batch.map(([, text]) => text.toWellFormed());
    const { html } = await post("markdown", { texts }).catch(() => ({}));
    for (const [index, [element, text]] of batch.entries()) {
      if (!waiting.has(element)) continue;
      if (waiting.get(element) === text) waiting.delete(element);
      if (html) {
        element.innerHTML = html[index]; // the only HTML that the page takes from anywhere
        element.classList.add("formatted");
      } else showPlain(element, text);
    }
  }
  isRendering = false;
}
