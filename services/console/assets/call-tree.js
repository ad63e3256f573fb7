// A transaction's instructions as a tree, each with the log lines that it wrote.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { keyLink } from "./identifiers.js";
import { quiet } from "./widgets.js";

/** @typedef {{instruction: Instruction, callees: Call[], lines: LogLine[]}} Call */

/** What the runtime writes around a call, as against what the program says. */
const RUNTIME_LINE = /^Program \w+ (invoke \[|success$|consumed \d)/;
const FAILURE_LINE = /^Program \w+ failed/;

/** @param {{outer_position: number | null, inner_position: number | null}} place */
function placeOf(place) {
  return [place.outer_position, place.inner_position].filter((position) => position !== null).join(".");
}

/** @param {Contents} contents */
function arrange({ instructions, logs }) {
  /** @type {Map<string, Call>} */
  const calls = new Map();
  /** @type {Call[]} */
  const roots = [];
  for (const instruction of instructions) {
    const call = { instruction, callees: [], lines: [] };
    // An outer instruction names itself here, and is not in the map yet.
    const caller = calls.get(placeOf({ ...instruction, inner_position: instruction.parent_position }));
    (caller?.callees ?? roots).push(call);
    calls.set(placeOf(instruction), call);
  }
  /** @type {LogLine[]} */
  const unattached = [];
  for (const line of logs) (calls.get(placeOf(line))?.lines ?? unattached).push(line);
  return { roots, unattached };
}

/** @param {LogLine} line */
function logLine({ message }) {
  const tone = (FAILURE_LINE.test(message) && "bad") || (RUNTIME_LINE.test(message) && "quiet") || "";
  return h("li", { class: `log ${tone}` }, message);
}

/** @param {Instruction} instruction */
function callArguments({ accounts, data }) {
  const summary = h("summary", {}, `${plural(accounts.length, "account")}, ${plural(data.length / 2, "byte")} of data`);
  const keys = h("div", { class: "row" }, ...accounts.map((key) => keyLink("account_key", key) ?? quiet("unknown")));
  return h("li", {}, h("details", { class: "arguments" }, summary, keys, h("div", { class: "mono" }, data)));
}

/**
 * @param {Call} call
 * @param {Record<string, string>} names
 * @returns {HTMLElement}
 */
function callItem({ instruction, callees, lines }, names) {
  // A callee that logged nothing comes after the caller's own lines.
  const steps = [
    ...lines.map((line) => ({ at: line.position, item: logLine(line) })),
    ...callees.map((callee) => ({ at: callee.lines[0]?.position ?? Number.MAX_SAFE_INTEGER, item: callItem(callee, names) })),
  ].sort((left, right) => left.at - right.at);
  const name = names[instruction.program_id ?? ""];
  const program = keyLink("program", instruction.program_id) ?? quiet("unknown program");
  const summary = h("summary", {}, quiet(`#${placeOf(instruction)}`), name && h("strong", {}, name), program);
  return h("li", {}, h("details", { open: true }, summary, h("ol", {}, callArguments(instruction), ...steps.map(({ item }) => item))));
}

/**
 * @param {Contents} contents
 * @param {Record<string, string>} names Of well-known programs, by id.
 */
export function callTree(contents, names) {
  const { roots, unattached } = arrange(contents);
  const title = h("summary", {}, quiet("Log lines whose call is not certain"));
  const rest = unattached.length > 0 && h("li", {}, h("details", { open: true }, title, h("ol", {}, ...unattached.map(logLine))));
  return h("ol", { class: "calls" }, ...roots.map((call) => callItem(call, names)), rest);
}
