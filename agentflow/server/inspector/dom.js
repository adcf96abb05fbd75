// Elements are made only here, and children are only ever appended, so text stays text.

const SVG = new Set(["svg", "g", "path", "rect", "text", "marker", "defs", "title"]);

export const byId = (id) => document.getElementById(id);

const present = (children) =>
  children.filter((child) => child != null && child !== false && child !== "");

export function make(tag, attributes = {}, ...children) {
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const faint = (text) => make("p", { class: "faint" }, text);

// Its content is made when it is first opened.
export function folded(title, makeContent, attributes = {}) {
  const details = make("details", attributes, make("summary", {}, ...[title].flat()));
  const open = async () => {
    try {
      details.append(...present([await makeContent()].flat()));
    } catch (error) {
      details.append(make("p", { class: "error" }, error.message));
    }
  };
  details.addEventListener("toggle", open, { once: true });
  return details;
}

// A long list, of which more is shown on request.
export function inPortions(container, items, render, size = 100) {
  let count = 0;
  const more = make("button", { type: "button", onclick: () => add() });
  const add = () => {
    container.append(...items.slice(count, count + size).map(render));
    count += size;
    Object.assign(more, {
      hidden: count >= items.length,
      textContent: `Show more of ${items.length}`,
    });
  };
  add();
  return more;
}

// Draws a part anew, and gives the keyboard its place back.
export function keepingFocus(container, redraw) {
  const controls = () => [...container.querySelectorAll("a, button, summary")];
  const { href, textContent } = container.contains(document.activeElement)
    ? document.activeElement
    : {};
  redraw();
  if (textContent !== undefined && !container.contains(document.activeElement))
    controls()
      .find((each) => (href ? each.href === href : each.textContent === textContent))
      ?.focus();
}
