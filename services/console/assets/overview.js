// The overview: panels that each keep themselves fresh.

import { get } from "./api.js";
import { drawCoverage, drawIncompleteDocuments } from "./coverage.js";
import { fill, h } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { shorten } from "./identifiers.js";
import { pipelineDrawer } from "./pipeline.js";
import { field, table } from "./table.js";
import { badge, facts, failure, heading, loading, message, panel, quiet } from "./widgets.js";

const FAST_MS = 2000;
const SLOW_MS = 10000;
const TABLES_SHOWN = 8;

/**
 * Asks for `path` again and again while the page is seen, and draws each answer in one element per drawer.
 * @param {string} path
 * @param {number} everyMs
 * @param {((answer: any) => import("./dom.js").Child)[]} drawers
 */
function follow(path, everyMs, ...drawers) {
  const elements = drawers.map(() => h("div", {}, loading()));
  async function refresh() {
    const draw = await get(path).then(
      (answer) => (/** @type {number} */ index) => drawers[index](answer),
      (error) => () => failure(error),
    );
    // Redrawing would take the keyboard's focus, or fold what the reader has opened.
    elements.forEach((element, index) => element.matches(":has(:focus-visible, [open])") || fill(element, [draw(index)]));
    // An animation frame does not come while the page is hidden.
    setTimeout(() => requestAnimationFrame(refresh), everyMs);
  }
  refresh();
  return elements;
}

/**
 * @param {string} figure
 * @param {import("./dom.js").Child} detail
 * @param {boolean} [alarming]
 */
function headline(figure, detail, alarming) {
  return h("span", { class: alarming && "bad" }, figure, h("small", {}, detail));
}

/** @param {Holdings} store */
function drawTotals(store) {
  const slots = store.min_slot === null ? "nothing is stored yet" : `slots ${store.min_slot}..${store.max_slot}`;
  const failures = h("a", { href: "/transactions?ledger_status=failed" }, "list them");
  const totals = facts([
    ["Transactions", headline((store.transactions_estimated ? "about " : "") + count(store.transactions), slots)],
    ["Size", headline(bytes(store.database_bytes), "in PostgreSQL")],
    ["Waiting", headline(count(store.awaiting_hydration + store.awaiting_extraction), `${count(store.awaiting_hydration)} of them to be fetched`)],
    ["Conflicts", headline(count(store.conflicts), "slotkeep conflicts", store.conflicts > 0)],
    ["Dead letters", headline(count(store.dead_letters), "slotkeep dead-letters", store.dead_letters > 0)],
    ["Failed extractions", headline(count(store.failed), store.failed > 0 ? failures : "slotkeep replay --failed", store.failed > 0)],
  ]);
  totals.classList.add("headline");
  return totals;
}

/** @param {Holdings} store */
function drawInventory({ tables, migrations }) {
  /** @type {import("./table.js").Column<Holdings["tables"][number]>[]} */
  const columns = [
    field("name", "Table"),
    field("rows", "Rows, about", "count"),
    { ...field("bytes", "Size", "count"), show: (row) => bytes(row.bytes) },
    { ...field("index_bytes", "Of which indexes", "count"), show: (row) => bytes(row.index_bytes) },
  ];
  const [largest, others] = [tables.slice(0, TABLES_SHOWN), tables.slice(TABLES_SHOWN)];
  const applied = table(migrations, [
    field("version", "Version"),
    field("description", "Migration"),
    field("success", "Applied", "flag"),
    field("installed_on", "On (UTC)", "time"),
  ]);
  return h(
    "div",
    { class: "inventory" },
    table(largest, columns),
    h("details", {}, h("summary", {}, plural(others.length, "smaller table")), table(others, columns)),
    h("details", {}, h("summary", {}, `${plural(migrations.length, "migration")} applied`), applied),
  );
}

/**
 * @param {number} value
 * @param {number} whole
 */
function share(value, whole) {
  const percent = `${((100 * value) / Math.max(whole, 1)).toFixed(1)}% `;
  return h("span", {}, percent, h("progress", { value, max: Math.max(whole, 1), "aria-hidden": "true" }));
}

/** @param {Campaign[]} campaigns */
function drawCampaigns(campaigns) {
  if (!campaigns.length) return message("No campaign yet", "`slotkeep replay` rebuilds core from the stored documents.");
  return table(campaigns, [
    { ...field("id", "Campaign"), show: (row) => h("span", { class: "mono", title: row.id }, shorten(row.id)) },
    field("mode", "Mode"),
    { ...field("state", "State"), show: (row) => h("span", { title: row.reason }, badge(row.state)) },
    { ...field("completed", "Done", "count"), show: (row) => share(row.completed, row.selected) },
    field("extracted", "Extracted", "count"),
    field("skipped", "Skipped", "count"),
    field("failed", "Failed", "count"),
  ]);
}

/** @param {Providers} comparison */
function drawProviders({ transactions, min_slot: first, max_slot: last, sources, endpoints }) {
  if (!sources.length) return message("No live observations yet", "Follow two sources or more to see which is faster.");
  const standings = table(sources, [
    field("source", "Source"),
    field("provider", "Provider"),
    { ...field("seen_first", "Seen first", "count"), show: (row) => share(row.seen_first, transactions) },
    { ...field("delay_p50_ms", "Delay p50", "count"), show: (row) => `${row.delay_p50_ms.toFixed(1)} ms` },
    { ...field("delay_p90_ms", "p90", "count"), show: (row) => `${row.delay_p90_ms.toFixed(1)} ms` },
    { ...field("delay_p99_ms", "p99", "count"), show: (row) => `${row.delay_p99_ms.toFixed(1)} ms` },
    field("missed", "Missed", "count"),
  ]);
  const misses = table(endpoints, [
    field("endpoint", "RPC endpoint"),
    field("not_found", "Null answers", "count"),
    field("errors", "Errors", "count"),
  ]);
  const basis = `${plural(transactions, "transaction")} in slots ${first}..${last}. Delays are behind the first source.`;
  return h("div", {}, standings, endpoints.length > 0 && misses, h("p", { class: "note quiet" }, basis));
}

export function overviewView() {
  const [network, pipeline] = follow("pipeline", FAST_MS, (answer) => answer.network, pipelineDrawer());
  const [totals, inventory] = follow("store", SLOW_MS, drawTotals, drawInventory);
  const [coverage] = follow("coverage", FAST_MS, drawCoverage);
  const [incompleteDocuments] = follow("incomplete-documents", SLOW_MS, drawIncompleteDocuments);
  const [providers] = follow("providers", SLOW_MS, drawProviders);
  const [campaigns] = follow("campaigns", FAST_MS, drawCampaigns);
  network.className = "network";
  const stack = h("div", { class: "stack" }, panel("Providers", providers), panel("Campaigns", campaigns));
  return [
    heading("Overview", quiet(network)),
    h("section", { class: "panel", "aria-label": "Totals" }, totals),
    panel("Pipeline", pipeline, quiet("Hydration fetches only what a source does not deliver whole")),
    panel("Coverage", h("div", {}, coverage, incompleteDocuments)),
    h("div", { class: "columns stack-and-tables" }, stack, panel("Tables", inventory)),
  ];
}
