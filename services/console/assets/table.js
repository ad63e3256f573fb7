// Columns, and a plain table of them.

import { h } from "./dom.js";
import { count, time } from "./format.js";
import { badge, quiet } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {string | number | boolean | null | undefined} Value */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key Its name in a CSV file.
 * @property {string} label
 * @property {(row: Row) => Value} value The whole value, which sorting, searching and export use.
 * @property {(row: Row) => Child} show
 * @property {boolean} [numeric]
 */

/** How each kind of value is shown. */
const KINDS = {
  text: String,
  digits: String,
  count: (/** @type {Value} */ value) => count(String(value)),
  state: (/** @type {Value} */ value) => badge(String(value)),
  time: (/** @type {Value} */ value) => quiet(time(String(value))),
  flag: (/** @type {Value} */ value) => (value ? "yes" : quiet("no")),
};

/**
 * The column of one field.
 * @template {Record<string, any>} Row
 * @param {keyof Row & string} key
 * @param {string} label
 * @param {keyof typeof KINDS} [kind]
 * @returns {Column<Row>}
 */
export function field(key, label, kind = "text") {
  /** @param {Row} row */
  const show = (row) => ((row[key] ?? null) === null ? null : KINDS[kind](row[key]));
  return { key, label, value: (row) => row[key], show, numeric: kind === "count" || kind === "digits" };
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Child} [content]
 */
export function headerCell(column, content = column.label) {
  return h("th", { scope: "col", class: column.numeric && "number" }, content);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
export function cells(columns, row) {
  return columns.map((column) => h("td", { class: column.numeric && "number" }, column.show(row) ?? quiet("–")));
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
export function table(rows, columns) {
  const head = h("thead", {}, h("tr", {}, ...columns.map((column) => headerCell(column))));
  const body = h("tbody", {}, ...rows.map((row) => h("tr", {}, ...cells(columns, row))));
  return h("div", { class: "scroll" }, h("table", {}, head, body));
}
