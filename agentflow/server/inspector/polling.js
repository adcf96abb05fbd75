// Asking the server again and again. A stream for each tab would use up the browser's six connections.
import { update } from "./state.js";

const HIDDEN_PAUSE = 5000; // milliseconds

// `look` gives the pause before its next call. The result is a function that cuts a pause short.
export function poll(signal, look) {
  let wake = () => {};
  let isDue = false;
  const soon = () => {
    isDue = true;
    wake();
  };
  document.addEventListener("visibilitychange", soon, { signal });
  (async () => {
    while (!signal.aborted) {
      isDue = false;
      let pause = 1000;
      try {
        pause = await look();
        if (!signal.aborted) update({ outage: null });
      } catch (error) {
        if (signal.aborted) return;
        const mayPass = error.status === 0 || error.status >= 500;
        update({ outage: mayPass ? `${error.message} Trying again.` : error.message });
        if (error.status === undefined) throw error;
        if (!mayPass) return;
      }
      if (isDue) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, document.hidden ? Math.max(pause, HIDDEN_PAUSE) : pause);
      });
    }
  })();
  return soon;
}
