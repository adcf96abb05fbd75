// A pane with one page of a run's long list. It follows the list's end until a reader turns back.
import { action, button } from "./actions.js";
import { faint, fill, keepingFocus, make } from "./dom.js";

export class Pager {
  #start = null;
  #drawn = "";
  #rows = new Map();
  #bar = make("div", { class: "row pager" });
  #list = make("div");
  element = make("div", {}, this.#bar, this.#list);

  // `load(start)` gives `items`, `start` and `total`. `draw(item)` is called once for each `key(item)`.
  constructor({ size, noun, empty, load, key, draw, onPage = () => {} }) {
    Object.assign(this, { size, noun, empty, load, key, draw, onPage });
  }

  async refresh() {
    const asked = this.#start;
    const { items, start, total } = await this.load(asked);
    const drawn = JSON.stringify([start, total, items.map(this.key)]);
    if (asked !== this.#start || drawn === this.#drawn) return;
    this.#drawn = drawn;
    this.#rows = new Map(
      items.map((item) => [this.key(item), this.#rows.get(this.key(item)) ?? this.draw(item)]),
    );
    keepingFocus(this.element, () => {
      fill(this.#list, ...this.#rows.values(), !total && faint(this.empty));
      this.#bar.hidden = total <= this.size;
      fill(this.#bar, ...this.#controls(start, total));
    });
    this.onPage(items);
  }

  #controls(start, total) {
    const turn = action((to) => {
      this.#start = to + this.size >= total ? null : Math.max(to, 0);
      return this.refresh();
    });
    const onchange = ({ target }) => turn(Math.floor(target.valueAsNumber || 0));
    const place = make("input", { type: "number", min: 0, max: total - 1, value: start, onchange });
    return [
      button("Earlier", () => turn(start - this.size), { class: "small", disabled: !start }),
      make("label", {}, `From ${this.noun}`, place),
      make("span", { class: "faint" }, `of ${total.toLocaleString("en")}`),
      button("Later", () => turn(start + this.size), {
        class: "small",
        disabled: start + this.size >= total,
      }),
    ];
  }
}
