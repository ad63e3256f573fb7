// The transactions table.

import { LIMIT, anyOf } from "./filters.js";
import { count, words } from "./format.js";
import { identifier } from "./identifiers.js";
import { selector } from "./selector.js";
import { field } from "./table.js";
import { badge, heading, quiet } from "./widgets.js";

const SLOT = { type: "number", min: 0 };
const TIME = { type: "datetime-local", step: 1 };
const SCOPES = { "": "any", outer: "outer instructions", inner: "inner instructions", logs: "logs" };

/** @type {import("./filters.js").Filter[]} */
const FILTERS = [
  { name: "signature", label: "Signature", wide: true, input: { placeholder: "Whole, or any part" } },
  { name: "program", label: "Program", wide: true, input: { placeholder: "Any program id", list: "program-names" } },
  { name: "scope", label: "Program in", choices: SCOPES, qualifies: "program" },
  { name: "entity", label: "Entity", choices: { account_key: "account key", mint: "mint", owner: "owner" }, qualifies: "address" },
  { name: "address", label: "Entity's address", wide: true },
  { name: "min_slot", label: "From slot", input: SLOT },
  { name: "max_slot", label: "To slot", input: SLOT },
  { name: "since", label: "From block time (UTC)", wide: true, input: TIME },
  { name: "until", label: "To block time (UTC)", wide: true, input: TIME },
  { name: "state", label: "Raw state", choices: anyOf(["received", "core_extracted", "decoded", "materialized", "failed"]) },
  { name: "ledger_status", label: "Ledger status", choices: anyOf(["not_started", "running", "succeeded", "failed"]) },
  { name: "success", label: "On chain", choices: { "": "any", true: "success", false: "failed" } },
  { name: "order", label: "Order", choices: { "": "newest slot first", asc: "oldest slot first" } },
  LIMIT,
];

/**
 * The usual state is plain, so that the others stand out.
 * @param {string} state
 * @param {string} usual
 */
function unlessUsual(state, usual) {
  return state === usual ? words(state) : badge(state);
}

/** @param {Outline} row */
function outcome(row) {
  if (row.success === null) return null;
  return row.success ? "success" : "failed";
}

/** @type {import("./table.js").Column<Outline>[]} */
const COLUMNS = [
  { ...field("signature", "Signature"), show: (row) => identifier(row.signature, { href: `/transactions/${row.signature}` }) },
  field("slot", "Slot", "digits"),
  { key: "on_chain", label: "On chain", value: outcome, show: (row) => (row.success === false ? badge("failed") : outcome(row)) },
  { ...field("processing_state", "Raw state"), show: (row) => unlessUsual(row.processing_state, "core_extracted") },
  { ...field("retention_state", "Retention"), show: (row) => unlessUsual(row.retention_state, "full") },
  field("in_core", "In core", "flag"),
  { ...field("ledger_status", "Ledger"), show: (row) => unlessUsual(row.ledger_status, "succeeded") },
  field("processor_version", "Version", "digits"),
  field("attempt_count", "Attempts", "count"),
  field("outer_instructions", "Outer", "count"),
  field("inner_instructions", "Inner", "count"),
  field("programs", "Programs", "count"),
  field("updated_at", "Updated (UTC)", "time"),
];

/** @param {{rows: Outline[], more: boolean}} listing */
function noteOn({ rows, more }) {
  return more ? `More than ${count(rows.length)} pass these filters. Raise the limit, or take them all with slotkeep export.` : "";
}

export function transactionsView() {
  const about = quiet("Copied signatures paste into a file for slotkeep replay --signatures.");
  return [heading("Transactions", about), ...selector({ path: "transactions", noun: "signature", columns: COLUMNS }, FILTERS, noteOn)];
}
