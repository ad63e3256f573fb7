// The page of one transaction.

import { get } from "./api.js";
import { callTree } from "./call-tree.js";
import { downloadCsv } from "./csv.js";
import { fill, h } from "./dom.js";
import { amount, count, time, words } from "./format.js";
import { identifier, keyLink } from "./identifiers.js";
import { field, table } from "./table.js";
import { badge, button, facts, failure, heading, loading, message, panel, quiet } from "./widgets.js";

const SOL_DECIMALS = 9;

/**
 * @param {"pre_amount" | "post_amount" | "delta"} key
 * @param {string} label
 * @returns {import("./table.js").Column<BalanceChange>}
 */
function amountColumn(key, label) {
  /** @param {BalanceChange} change */
  const show = (change) => {
    const text = amount(change[key], change.decimals);
    const isGain = key === "delta" && BigInt(change.delta) > 0;
    const tone = (isGain && "good") || (text.startsWith("-") && "bad");
    return h("span", { class: tone, title: `${change[key]} base units` }, isGain && "+", text);
  };
  return { key, label, numeric: true, value: (change) => change[key], show };
}

/** @param {BalanceChange} change */
function owner({ owner: after, pre_owner: before }) {
  const hasChanged = before !== null && before !== after;
  return hasChanged ? h("span", {}, keyLink("account_key", before), "→ ", keyLink("owner", after)) : keyLink("owner", after);
}

/** @type {import("./table.js").Column<BalanceChange>[]} */
const BALANCE_COLUMNS = [
  { ...field("account_key", "Account"), show: (change) => keyLink("account_key", change.account_key) },
  { ...field("mint", "Mint"), show: (change) => keyLink("mint", change.mint) ?? "SOL" },
  { ...field("owner", "Owner"), show: owner },
  field("decimals", "Decimals", "digits"),
  amountColumn("pre_amount", "Before"),
  amountColumn("post_amount", "After"),
  amountColumn("delta", "Change"),
];

/** @type {import("./table.js").Column<LogLine>[]} */
const LOG_COLUMNS = [field("position", "Position"), field("program_id", "Program"), field("message", "Message")];

/** @param {string | null} lamports */
function sol(lamports) {
  return lamports && `${amount(lamports, SOL_DECIMALS)} SOL`;
}

/** @param {Details} details */
function summary({ transaction: raw, core }) {
  if (!raw) return message("It is not stored", "It was signalled or asked for. What came of that is below.");
  /** @type {[string, import("./dom.js").Child][]} */
  const entries = [
    ["Slot", h("a", { href: `/transactions?min_slot=${raw.slot}&max_slot=${raw.slot}` }, raw.slot)],
    ["Index in block", raw.tx_index],
    ["Block time (UTC)", raw.block_time && time(raw.block_time)],
    ["Raw state", words(raw.processing_state)],
    ["Retention", raw.retention_state],
    ["Content hash", identifier(raw.content_hash)],
  ];
  if (core) {
    entries.push(
      ["On chain", core.success === null ? null : badge(core.success ? "success" : "failed")],
      ["Fee payer", keyLink("account_key", core.fee_payer)],
      ["Fee", sol(core.fee)],
      ["Priority fee", sol(core.priority_fee)],
      ["Compute units", core.compute_units && count(core.compute_units)],
      ["Version", core.version],
    );
  }
  const reason = raw.lifecycle_reason && h("p", { class: "note warn" }, raw.lifecycle_reason);
  return h("div", {}, facts(entries), core?.error && h("p", { class: "note bad mono" }, core.error), reason);
}

/**
 * @param {Contents} core
 * @param {Record<string, string>} names
 */
function corePanels(core, names) {
  const changes = core.balance_changes;
  const balances = changes.length ? table(changes, BALANCE_COLUMNS) : message("No balance change is known");
  const accounts = table(core.account_keys, [
    field("position", "#", "digits"),
    { ...field("account_key", "Account"), show: (key) => keyLink("account_key", key.account_key) },
    field("is_signer", "Signer", "flag"),
    field("is_writable", "Writable", "flag"),
    field("source", "Source"),
  ]);
  const exportLogs = button("Export logs", () => downloadCsv("logs", LOG_COLUMNS, core.logs));
  const truncated = core.logs_truncated && h("span", { class: "warn" }, "The node truncated the logs");
  return [
    panel("Balance changes", balances, button("Export CSV", () => downloadCsv("balance-changes", BALANCE_COLUMNS, changes))),
    h(
      "div",
      { class: "columns calls-and-accounts" },
      panel("Calls and logs", callTree(core, names), h("span", { class: "row" }, truncated, exportLogs)),
      panel("Accounts", accounts),
    ),
  ];
}

/** @param {Details["observations"]} observations */
function timeline(observations) {
  if (!observations.length) return message("No observation is kept");
  /** @param {{received_at: string}} seen */
  const delay = (seen) => `+${count(Date.parse(seen.received_at) - Date.parse(observations[0].received_at))} ms`;
  return table(observations, [
    field("received_at", "Received (UTC)", "time"),
    { key: "delay", label: "After the first", numeric: true, value: delay, show: delay },
    field("status", "Outcome", "state"),
    field("provider", "Provider"),
    field("endpoint_code", "Endpoint"),
    field("protocol", "Protocol"),
    field("acquisition_method", "Method"),
    field("origin", "Origin"),
    field("error_code", "Error"),
  ]);
}

/** @param {Details["ledger"]} entries */
function ledger(entries) {
  if (!entries.length) return message("Not started", "No stage has processed this transaction.");
  return table(entries, [
    field("stage", "Stage"),
    field("processor_name", "Processor"),
    field("processor_version", "Version", "digits"),
    field("status", "Status", "state"),
    field("attempt_count", "Attempts", "count"),
    field("input_is_current", "Of the current document", "flag"),
    field("output_removed", "Rows dropped", "flag"),
    field("finished_at", "Finished (UTC)", "time"),
    field("error_message", "Error"),
  ]);
}

/** @param {Details} details */
function troubles({ conflicts, dead_letters: letters }) {
  /** @type {import("./table.js").Column<{resolution: string | null}>} */
  const state = { ...field("resolution", "State"), show: (row) => badge(row.resolution ?? "open") };
  const conflictTable = table(conflicts, [
    field("id", "Id"),
    field("field", "Differs in"),
    field("slot", "Slot of the other side"),
    field("created_at", "Arrived (UTC)", "time"),
    state,
  ]);
  const letterTable = table(letters, [field("id", "Id"), field("error_code", "Error"), field("reason", "Reason"), state]);
  return [
    conflicts.length ? panel("Conflicts", conflictTable, quiet("slotkeep conflicts resolves them")) : panel("Conflicts", null, quiet("none")),
    letters.length > 0 && panel("Dead letters", letterTable, quiet("slotkeep dead-letters retries them")),
  ];
}

/**
 * @param {Element} view
 * @param {string} signature As the address has it.
 * @param {Promise<Record<string, string>>} names
 */
export async function showTransaction(view, signature, names) {
  const top = (/** @type {import("./dom.js").Child} */ verdict) => heading("Transaction", verdict, identifier(signature, { whole: true }));
  fill(view, [top(null), loading()]);
  try {
    /** @type {Details} */
    const details = await get(`transactions/${signature}`);
    fill(view, [
      top(badge(details.verdict)),
      h("section", { class: "panel", "aria-label": "Summary" }, summary(details)),
      ...(details.core ? corePanels(details.core, await names) : []),
      panel("Observations", timeline(details.observations)),
      panel("Ledger", ledger(details.ledger)),
      ...troubles(details),
    ]);
  } catch (error) {
    fill(view, [top(null), h("section", { class: "panel" }, failure(error, () => showTransaction(view, signature, names)))]);
  }
}
