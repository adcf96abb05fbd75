// Shows the page that the address names.
import { showComparison } from "./compare_page.js";
import { byId } from "./dom.js";
import { refreshTimes } from "./format.js";
import { showInbox } from "./inbox_page.js";
import { showNewRun } from "./new_run_page.js";
import { poll } from "./polling.js";
import { showRun } from "./run_page.js";
import { showRuns } from "./runs_page.js";
import { showSignIn, signIn } from "./sign_in.js";
import { route, state, subscribe, update } from "./state.js";

const PAGES = {
  runs: showRuns,
  run: showRun,
  inbox: showInbox,
  new: showNewRun,
  compare: showComparison,
};

let leaving = new AbortController();

async function showPage() {
  leaving.abort();
  leaving = new AbortController();
  const [page, focused] = [byId("page"), document.activeElement];
  const controlName = page.contains(focused) && focused.name;
  const wasInPage = page.contains(focused);
  page.replaceChildren();
  update({ problem: null, outage: null });
  byId("caller").textContent = state.caller?.id ?? "";
  if (!state.caller) return showSignIn(page);
  try {
    const where = route();
    for (const link of document.querySelectorAll("nav a"))
      link.ariaCurrent = link.hash === `#/${where.page}` ? "page" : null;
    await (Object.hasOwn(PAGES, where.page) ? PAGES[where.page] : showRuns)(
      page,
      where,
      leaving.signal,
    );
  } catch (error) {
    update({ problem: error.message });
  }
  if (wasInPage)
    (
      (controlName && document.getElementsByName(controlName)[0]) ||
      page.querySelector("h1")
    )?.focus();
}

subscribe((changes) => {
  const trouble = state.problem ?? state.outage ?? "";
  if (byId("problem").textContent !== trouble)
    Object.assign(byId("problem"), { hidden: !trouble, textContent: trouble });
  if ("caller" in changes) showPage();
});
addEventListener("hashchange", showPage);
setInterval(refreshTimes, 10_000);

// The first look is repeated until the server answers.
poll(leaving.signal, async () => {
  await signIn().catch((error) =>
    error.status === 401 ? update({ caller: null }) : Promise.reject(error),
  );
  return 0;
});
