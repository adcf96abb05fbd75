// Finding out who the caller is, and asking for a token if the server wants one.
import { action, errorLine, form, submitButton } from "./actions.js";
import { get } from "./api.js";
import { fill, make } from "./dom.js";
import { state, update } from "./state.js";

export async function signIn() {
  const { workflows, caller } = await get("workflows");
  update({ workflows: new Map(workflows.map((each) => [each.name, each])), caller });
}

export function showSignIn(page) {
  const input = make("input", { type: "password", required: true, autocomplete: "off" });
  const error = errorLine();
  const submit = action(async () => {
    const token = input.value.trim().replace(/^Bearer /, "");
    if (/[^!-~ ]/.test(token))
      throw new Error(
        "That has a character which no token has, such as a curly quote. Enter the token alone.",
      );
    update({ token });
    await signIn().catch((problem) => {
      throw problem.status === 401
        ? new Error("The server doesn't know that token. Try again.")
        : problem;
    });
  }, error.show);
  if (state.token) error.show(new Error("The token that you gave no longer works."));
  fill(
    page,
    make("h1", { tabindex: -1 }, "Sign in"),
    form(
      submit,
      { class: "card start" },
      make("label", {}, "This server needs a token", input),
      error.element,
      make("div", { class: "row" }, submitButton("Sign in")),
    ),
  );
  input.focus();
}
