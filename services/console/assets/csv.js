// CSV for spreadsheets: UTF-8 with a byte order mark, semicolons and CRLF.

import { h } from "./dom.js";

/** @typedef {import("./table.js").Value} Value */

const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?$/;

/** @param {Value} value */
function cell(value) {
  const text = String(value ?? "");
  // The apostrophe makes a spreadsheet show what it would otherwise run.
  const inert = FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
  return /[;,"\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/**
 * @template Row
 * @param {string} name
 * @param {import("./table.js").Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function downloadCsv(name, columns, rows) {
  const lines = [columns.map((column) => column.key), ...rows.map((row) => columns.map((column) => column.value(row)))];
  const text = lines.map((line) => `${line.map(cell).join(";")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv;charset=utf-8" }));
  h("a", { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}
