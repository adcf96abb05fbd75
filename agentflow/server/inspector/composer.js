// A box for a message and its files. What is in it is sent once, even if it has to be sent again.
import { action, errorLine, form, submitButton } from "./actions.js";
import { newKey } from "./api.js";
import { make } from "./dom.js";
import { readFiles } from "./files.js";

// `send` gets the request's `input` and `files`, and its idempotency key.
export function composer(label, verb, send) {
  let key = newKey();
  const oninput = () => {
    key = newKey();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  };
  const text = make("textarea", { rows: 1, oninput, onkeydown });
  const picker = make("input", { type: "file", multiple: true, oninput });
  const error = errorLine();
  const submit = action(async () => {
    const input = text.value;
    if (!(input || picker.files.length)) return text.focus();
    await send({ input, files: await readFiles(picker) }, key);
    text.value = text.value.startsWith(input) ? text.value.slice(input.length) : text.value;
    picker.value = "";
    key = newKey();
  }, error.show);
  const element = form(
    submit,
    { class: "composer" },
    make("label", {}, label, text),
    make(
      "div",
      { class: "row" },
      make("label", { class: "picker" }, "Attach", picker),
      submitButton(verb),
    ),
    error.element,
  );
  return { element, text };
}
