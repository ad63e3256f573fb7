// A table of loaded rows to search, sort, page through, select, copy and export.

import { downloadCsv } from "./csv.js";
import { fill, h } from "./dom.js";
import { count, plural } from "./format.js";
import { copy } from "./identifiers.js";
import { PAGE_SIZES, TableState } from "./table-state.js";
import { cells, headerCell } from "./table.js";
import { button, message, quiet } from "./widgets.js";

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} path Its address in the API, and the name of its CSV file.
 * @property {string} noun What the first column holds, which is what is copied.
 * @property {import("./table.js").Column<Row>[]} columns
 * @property {(row: Row) => string} [transactionsOf] Where one chosen row leads.
 */

/** @template Row */
export class SelectorTable {
  /**
   * @param {Layout<Row>} layout
   * @param {() => void} reset
   */
  constructor(layout, reset) {
    this.layout = layout;
    this.state = new TableState(layout.columns);
    /** What stands in for the rows while there are none. */
    this.placeholder = h("div");

    const search = "Search the loaded rows";
    this.search = h("input", { type: "search", "aria-label": search, placeholder: search, oninput: () => this.narrow() });
    this.chosenCount = quiet();
    this.open = button("Show transactions", () => location.assign(layout.transactionsOf?.(this.state.chosen()[0]) ?? ""));
    this.open.title = "Select one row, or search until one is left";
    this.copy = button("Copy", () => this.copyChosen());
    this.export = button("Export CSV", () => downloadCsv(layout.path, layout.columns, this.state.chosen()));
    const actions = [layout.transactionsOf && this.open, this.copy, this.export, button("Reset", reset)];

    this.all = h("input", { type: "checkbox", "aria-label": "Select all matching rows", onchange: () => this.selectAll() });
    this.headers = layout.columns.map((column) => headerCell(column, button(column.label, () => this.sortBy(column))));
    this.body = h("tbody");
    this.table = h("table", {}, h("thead", {}, h("tr", {}, h("th", { class: "tick" }, this.all), ...this.headers)), this.body);
    this.instead = h("div");
    this.content = h("div", { class: "scroll" }, this.table, this.instead);
    this.note = h("p", { class: "note quiet", hidden: true });

    this.range = h("span", { class: "quiet spacer", role: "status" });
    const sizes = PAGE_SIZES.map((size) => h("option", { value: size }, `${size} a page`));
    this.pageSize = h("select", { "aria-label": "Rows a page", onchange: () => this.narrow() }, ...sizes);
    this.previous = button("Previous", () => this.turn(-1));
    this.next = button("Next", () => this.turn(1));

    const toolbar = h("div", { class: "bar" }, this.search, this.chosenCount, h("span", { class: "spacer" }), ...actions);
    const pager = h("div", { class: "bar" }, this.range, this.pageSize, this.previous, this.next);
    this.element = h("section", { class: "panel" }, toolbar, this.content, pager, this.note);
  }

  /**
   * @param {Row[]} rows
   * @param {HTMLDivElement} placeholder
   * @param {string} [note]
   */
  show(rows, placeholder, note = "") {
    this.state.load(rows);
    this.placeholder = placeholder;
    this.note.textContent = note;
    this.note.hidden = !note;
    this.content.removeAttribute("aria-busy");
    this.draw();
  }

  showBusy() {
    this.content.setAttribute("aria-busy", "true");
  }

  restoreDefaults() {
    this.search.value = "";
    this.pageSize.selectedIndex = 0;
    this.state.sort = null;
    this.narrow();
  }

  narrow() {
    Object.assign(this.state, { search: this.search.value, pageSize: Number(this.pageSize.value), page: 0 });
    this.draw();
  }

  /** @param {import("./table.js").Column<Row>} column */
  sortBy(column) {
    this.state.cycleSort(column);
    this.draw();
  }

  /** @param {number} pages */
  turn(pages) {
    this.state.page += pages;
    this.draw();
  }

  selectAll() {
    this.state.select(this.state.matching(), this.all.checked);
    this.draw();
  }

  copyChosen() {
    const keys = this.state.chosen().map(this.layout.columns[0].value);
    copy(keys.map((key) => `${key}\n`).join(""), plural(keys.length, this.layout.noun));
  }

  draw() {
    const { rows, page, pageSize, sort } = this.state;
    const matching = this.state.matching();
    const [first, last] = [page * pageSize, Math.min((page + 1) * pageSize, matching.length)];
    fill(this.body, matching.slice(first, last).map((row) => this.line(row)));
    this.table.hidden = !rows.length;
    const none = rows.length ? message("No loaded row matches the search", "The filters above ask the whole store.") : this.placeholder;
    fill(this.instead, [!matching.length && none]);

    this.layout.columns.forEach((column, index) => {
      if (sort?.column === column) this.headers[index].setAttribute("aria-sort", sort.descending ? "descending" : "ascending");
      else this.headers[index].removeAttribute("aria-sort");
    });
    const among = matching.length < rows.length ? `, among ${count(rows.length)} loaded` : "";
    this.range.textContent = matching.length ? `${count(first + 1)}–${count(last)} of ${count(matching.length)}${among}` : "No rows";
    this.previous.disabled = page === 0;
    this.next.disabled = last === matching.length;
    this.drawSelection();
  }

  /** Apart from `draw`, so that ticking a row leaves the keyboard's focus where it is. */
  drawSelection() {
    const { selected } = this.state;
    const matching = this.state.matching();
    const ticked = matching.filter((row) => selected.has(row)).length;
    this.all.checked = ticked > 0 && ticked === matching.length;
    this.all.indeterminate = ticked > 0 && ticked < matching.length;
    this.chosenCount.textContent = selected.size ? `${count(selected.size)} selected` : "";
    const chosen = selected.size || matching.length;
    this.open.disabled = chosen !== 1;
    this.copy.disabled = this.export.disabled = chosen === 0;
  }

  /** @param {Row} row */
  line(row) {
    const { columns } = this.layout;
    const box = h("input", { type: "checkbox", "aria-label": `Select ${columns[0].value(row)}`, checked: this.state.selected.has(row) });
    box.addEventListener("change", () => {
      this.state.select([row], box.checked);
      this.drawSelection();
    });
    return h("tr", {}, h("td", { class: "tick" }, box), ...cells(columns, row));
  }
}
