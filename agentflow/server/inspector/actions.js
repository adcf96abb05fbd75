// Buttons and forms that act once, however they are clicked, and say why if they can't.
import { make } from "./dom.js";
import { update } from "./state.js";

const SETTLE_TIME = 600; // milliseconds in which a second click could hit what has just appeared

const report = (error) => update({ problem: error?.message ?? null });

// While it works, further calls do nothing.
export function action(work, onError = report) {
  let isBusy = false;
  return async (...given) => {
    if (isBusy) return;
    isBusy = true;
    onError(null);
    try {
      await work(...given);
    } catch (error) {
      onError(error);
    } finally {
      isBusy = false;
    }
  };
}

const isMeant = (event) =>
  event.detail <= 1 && !event.currentTarget.closest("[aria-disabled=true]");

export function button(label, work, attributes = {}) {
  const onclick = (event) => isMeant(event) && work();
  return make("button", { type: "button", onclick, ...attributes }, label);
}

export function submitButton(label) {
  const onclick = (event) => isMeant(event) || event.preventDefault();
  return make("button", { class: "primary", onclick }, label);
}

export function form(work, attributes, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (!event.currentTarget.closest("[aria-disabled=true]")) work();
  };
  // A key that is held down must not go on to whatever gets the focus next.
  const onkeydown = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  return make("form", { onsubmit, onkeydown, ...attributes }, ...children);
}

const timers = new WeakMap();

// For what has just appeared or moved under the pointer.
export function settle(element) {
  element.setAttribute("aria-disabled", "true");
  clearTimeout(timers.get(element));
  timers.set(
    element,
    setTimeout(() => element.removeAttribute("aria-disabled"), SETTLE_TIME),
  );
}

// A place for an action's error beside its own controls.
export function errorLine() {
  const element = make("p", { class: "error", role: "alert", hidden: true });
  const show = (error) =>
    Object.assign(element, { hidden: !error, textContent: error?.message ?? "" });
  return { element, show };
}
