// Panes of which one is shown, named in the address.
import { make } from "./dom.js";
import { keepInAddress, route } from "./state.js";

export class Tabs {
  // `panes` has an element for each name.
  constructor(panes, onChange) {
    const names = Object.keys(panes);
    const onkeydown = ({ key }) => {
      const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
      if (step) choose(names.at((names.indexOf(this.chosen) + step) % names.length)).focus();
    };
    const tabs = names.map((name) =>
      make(
        "button",
        {
          role: "tab",
          id: `tab-${name}`,
          "aria-controls": `pane-${name}`,
          onclick: () => choose(name),
          onkeydown,
        },
        name,
      ),
    );
    const panels = names.map((name) =>
      make(
        "div",
        { role: "tabpanel", id: `pane-${name}`, "aria-labelledby": `tab-${name}`, tabindex: 0 },
        panes[name],
      ),
    );
    const show = (name) => {
      this.chosen = name;
      for (const [index, each] of names.entries()) {
        tabs[index].setAttribute("aria-selected", each === name);
        panels[index].hidden = each !== name;
      }
    };
    const choose = (name) => {
      show(name);
      keepInAddress({ tab: name });
      onChange();
      return tabs[names.indexOf(name)];
    };
    const asked = route().query.get("tab");
    show(names.includes(asked) ? asked : names[0]);
    this.element = make(
      "div",
      { class: "card tabs" },
      make("div", { role: "tablist" }, ...tabs),
      ...panels,
    );
  }
}
