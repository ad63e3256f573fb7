// The services in the order that data crosses them, with their rates and the queues between them.

import { h, svg } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { badge, quiet } from "./widgets.js";

/** @typedef {{at: number, services: Pipeline["services"]}} Sample */
/** @typedef {{role: string, counter: string, verb: string}} Stage */

/** @type {Stage[]} */
const STAGES = [
  { role: "signal", counter: "admitted", verb: "received" },
  { role: "hydration", counter: "canonicalised", verb: "fetched" },
  { role: "raw-persist", counter: "persisted", verb: "persisted" },
  { role: "core-extract", counter: "extracted", verb: "extracted" },
];
/** Services report once a second, so a rate over fewer samples would jump about. */
const SAMPLES_PER_RATE = 3;
const SAMPLES_KEPT = 45;

/**
 * Only processes that are in both samples count, so that a start or a stop is no spike.
 * @param {Stage} stage
 * @param {Sample} earlier
 * @param {Sample} later
 */
function rate({ role, counter }, earlier, later) {
  let gained = 0;
  for (const { process, snapshot } of later.services.filter((service) => service.snapshot.role === role)) {
    const before = earlier.services.find((service) => service.process === process && service.snapshot.role === role);
    if (before) gained += snapshot.totals[counter] - before.snapshot.totals[counter];
  }
  return Math.round((1000 * gained) / (later.at - earlier.at));
}

/** @param {number[]} rates */
function sparkline(rates) {
  const highest = Math.max(1, ...rates);
  const points = rates.map((value, index) => `${index},${19 - (18 * value) / highest}`).join(" ");
  const frame = { viewBox: `0 0 ${Math.max(rates.length - 1, 1)} 20`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", frame, svg("polyline", { points }));
}

/**
 * @param {Stage} stage
 * @param {Snapshot[]} replicas
 * @param {Sample[]} samples
 */
function stageBox(stage, replicas, samples) {
  const title = h("strong", { class: "spacer" }, stage.role);
  if (!replicas.length) return h("li", { class: "stage absent" }, h("div", { class: "row" }, title, badge("not_running")));
  const rates = samples.slice(1).map((sample, index) => rate(stage, samples[Math.max(0, index + 1 - SAMPLES_PER_RATE)], sample));
  const states = replicas.map(({ lifecycle, health }) => (lifecycle === "running" ? health : lifecycle));
  const total = replicas.reduce((sum, replica) => sum + replica.totals[stage.counter], 0);
  return h(
    "li",
    { class: "stage" },
    h("div", { class: "row" }, title, badge(states.find((state) => state !== "healthy") ?? "healthy")),
    h("div", {}, h("span", { class: "rate" }, rates.length ? count(rates[rates.length - 1]) : "–"), quiet(" a second")),
    sparkline(rates),
    quiet(`${count(total)} ${stage.verb} · ${plural(replicas.length, "replica")}`),
  );
}

/**
 * Replicas share the one stream in front of them.
 * @param {Stage} stage
 * @param {Snapshot[]} replicas
 */
function queue(stage, replicas) {
  const value = Math.max(0, ...replicas.map((replica) => replica.queue_depth_bytes));
  const max = Math.max(1, ...replicas.map((replica) => replica.queue_capacity_bytes));
  const level = h("progress", { value, max, "aria-label": `The queue of ${stage.role}` });
  const known = replicas.length > 0;
  return h("li", { class: "link" }, known && `${bytes(value)} queued`, h("div", {}, level), known && `of ${bytes(max)}`);
}

/** Returns a function that draws each new answer, with the rates since the ones before. */
export function pipelineDrawer() {
  /** @type {Sample[]} */
  let samples = [];
  return (/** @type {Pipeline} */ { services }) => {
    samples = [...samples, { at: performance.now(), services }].slice(-SAMPLES_KEPT);
    const snapshots = services.map(({ snapshot }) => snapshot);
    const items = STAGES.flatMap((stage, index) => {
      const replicas = snapshots.filter(({ role }) => role === stage.role);
      return [index > 0 && queue(stage, replicas), stageBox(stage, replicas, samples)];
    });
    const faults = snapshots.flatMap(({ role, faults: byActor }) =>
      Object.entries(byActor).map(([actor, fault]) => h("p", { class: "note warn" }, `${role}, ${actor}: ${fault}`)),
    );
    return h("div", { class: "scroll" }, h("ol", { class: "stages" }, ...items), ...faults);
  };
}
