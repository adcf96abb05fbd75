// The dialog in which a step's waiting messages and state are edited, and the run is forked there.
import { action, button, errorLine, form, submitButton } from "./actions.js";
import { newKey, post, runPath } from "./api.js";
import { faint, make } from "./dom.js";
import { editor } from "./fields.js";
import { loadSnapshot } from "./snapshot.js";
import { go, state } from "./state.js";

const isMessage = (stored) => typeof stored?.$message === "string";

// Of a chat message, or of the last in a conversation, only the words are edited.
function messageEditor(name, stored) {
  const list = Array.isArray(stored) && isMessage(stored.at(-1)) ? stored : null;
  const message = list?.at(-1) ?? stored;
  const index =
    isMessage(message) && !message.quotes
      ? message.contents.findIndex((part) => typeof part === "string")
      : -1;
  if (index < 0) return editor(name, stored);
  const { element, read } = editor(
    `${name}, from ${message.author ?? message.role}`,
    message.contents[index],
  );
  const edited = () => {
    if (read() === message.contents[index]) return message;
    return { ...message, $message: newKey(), contents: message.contents.with(index, read()) }; // or a node would take it for the old one
  };
  return { element, read: () => (list ? list.with(-1, edited()) : edited()) };
}

// Gives the inputs, and a function that reads only what was changed.
function editors({ mail, fields }) {
  const inputs = [];
  const watch = (made, stored, put) => {
    inputs.push({ ...made, stored, put });
    return made;
  };
  for (const [node, messages] of Object.entries(mail)) {
    const made = messages.map((each, n) =>
      messageEditor(`Message ${messages.length > 1 ? `${n + 1} ` : ""}for ${node}`, each),
    );
    const together = {
      element: make("div", {}, ...made.map((each) => each.element)),
      read: () => made.map((each) => each.read()),
    };
    watch(together, messages, (edits, value) => Object.assign(edits.mail, { [node]: value }));
  }
  for (const [node, own] of Object.entries(fields))
    for (const [name, stored] of Object.entries(own).filter(([name]) => !name.startsWith("_")))
      watch(editor(`${node}.${name}`, stored), stored, (edits, value) =>
        Object.assign(edits.fields, { [node]: { ...edits.fields[node], [name]: value } }),
      );
  const read = () => {
    const edits = { mail: {}, fields: {} };
    for (const { read, stored, put } of inputs)
      if (JSON.stringify(read()) !== JSON.stringify(stored)) put(edits, read());
    return edits;
  };
  return { elements: inputs.map((each) => each.element), read };
}

export const openForkDialog = action(async (runId, { checkpoint, step }) => {
  const { elements, read } = editors(
    state.caller.can_approve ? await loadSnapshot(runId, checkpoint) : { mail: {}, fields: {} },
  );
  const error = errorLine();
  const chosen = newKey(); // so that a second try can't make a second fork
  const fork = action(async () => {
    const { id } = await post(`${runPath(runId)}/fork`, { checkpoint, id: chosen, ...read() });
    dialog.close();
    go("compare", id);
  }, error.show);
  const dialog = make(
    "dialog",
    { "aria-labelledby": "fork-title", onclose: () => dialog.remove() },
    form(
      fork,
      {},
      make("h2", { id: "fork-title" }, `Fork after step ${step}`),
      make(
        "p",
        { class: "warning" },
        "The fork really runs on from here: its tools will run again, and its model calls are paid for again. The original stays as it is.",
      ),
      ...elements,
      elements.length > 0 && faint("A value may also be plain JSON of its type, with no $ marks."),
      error.element,
      make(
        "div",
        { class: "row" },
        button("Don't fork", () => dialog.close()),
        submitButton("Fork"),
      ),
    ),
  );
  document.querySelector("#page").append(dialog);
  dialog.showModal();
});
