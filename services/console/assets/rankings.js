// The tables of programs, mints, owners and account keys.

import { LIMIT } from "./filters.js";
import { count, plural } from "./format.js";
import { keyLink, transactionsOf } from "./identifiers.js";
import { selector } from "./selector.js";
import { field } from "./table.js";
import { heading, quiet } from "./widgets.js";

/** @typedef {import("./table.js").Column<KeyCounts>} Column */

/**
 * By path.
 * @type {Record<string, {subject: string, label: string, about: string}>}
 */
export const RANKINGS = {
  programs: { subject: "program", label: "Program", about: "Called by an instruction, or named in the logs." },
  mints: { subject: "mint", label: "Mint", about: "Of the token accounts whose balance changed." },
  owners: { subject: "owner", label: "Owner", about: "Of the token accounts whose balance changed." },
  "account-keys": { subject: "account_key", label: "Account key", about: "Named by a transaction, or loaded from a lookup table." },
};

/** @type {Column[]} */
const PROGRAM_COUNTS = [
  field("name", "Name"),
  field("transactions", "Transactions", "count"),
  field("outer_instructions", "Outer instructions", "count"),
  field("inner_instructions", "Inner instructions", "count"),
  field("log_lines", "Log lines", "count"),
];

/** @type {Column[]} */
const ENTITY_COUNTS = [field("transactions", "Transactions", "count"), field("occurrences", "Occurrences", "count")];

/** @param {Ranking} ranking */
function noteOn({ outdated_spans: outdated, complete_above: completeAbove }) {
  const behind = `The counts are catching up with the latest changes (${plural(outdated, "span")} of transactions to go).`;
  const rare = `Keys in ${count(completeAbove)} transactions or fewer may be missing here. Type one above to have it counted.`;
  return [outdated && behind, completeAbove && rare].filter(Boolean).join(" ");
}

/** @param {string} path */
export function rankingView(path) {
  const { subject, label, about } = RANKINGS[path];
  const isProgram = subject === "program";
  /** @type {Column[]} */
  const columns = [
    { key: subject, label, value: (row) => row.key, show: (row) => keyLink(subject, row.key) },
    ...(isProgram ? PROGRAM_COUNTS : ENTITY_COUNTS),
    field("min_slot", "First slot", "digits"),
    field("max_slot", "Last slot", "digits"),
  ];
  const input = { placeholder: "Any whole address", list: isProgram && "program-names" };
  /** @type {import("./selector-table.js").Layout<KeyCounts>} */
  const layout = { path, noun: label.toLowerCase(), columns, transactionsOf: (row) => transactionsOf(subject, row.key) };
  const filters = [{ name: "key", label, wide: true, input }, LIMIT];
  return [heading(`${label}s`, quiet(about, " Most transactions first.")), ...selector(layout, filters, noteOn)];
}
