// The small pieces that every view is made of.

import { h } from "./dom.js";
import { words } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const TOAST_MS = 2500;

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["stored", "success", "succeeded", "healthy", "finished", "inserted", "enriched", "complete", "applied"],
  warn: ["received", "running", "degraded", "draining", "missing", "purged", "awaiting_hydration", "awaiting_stream", "awaiting_extraction"],
  bad: ["failed", "rejected", "conflict", "in_conflict", "error", "extraction_failed", "dead_lettered", "open"],
};

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = /** @type {HTMLElement} */ (document.getElementById("toast"));
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

/** @param {string} state */
export function badge(state) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "quiet";
  return h("span", { class: `badge ${tone}` }, words(state));
}

/** @param {Child[]} children */
export function quiet(...children) {
  return h("span", { class: "quiet" }, ...children);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 */
export function button(label, onclick) {
  return h("button", { type: "button", onclick }, label);
}

/**
 * @param {string} title
 * @param {Child[]} beside
 */
export function heading(title, ...beside) {
  document.title = `${title} · Slotkeep`;
  return h("div", { class: "heading" }, h("h1", {}, title), ...beside);
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [aside]
 */
export function panel(title, body, aside) {
  const bar = h("div", { class: "bar" }, h("h2", { class: "spacer" }, title), aside);
  return h("section", { class: "panel", "aria-label": title }, bar, body);
}

/**
 * An empty state. What `text` has between backticks is shown as code.
 * @param {string} title
 * @param {string} [text]
 */
export function message(title, text = "") {
  const parts = text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  return h("div", { class: "message" }, h("strong", {}, title), h("p", {}, ...parts));
}

export function loading() {
  return h("div", { class: "message quiet" }, "Loading…");
}

/**
 * @param {unknown} error
 * @param {() => void} [retry]
 */
export function failure(error, retry) {
  const element = message("This could not be loaded", error instanceof Error ? error.message : String(error));
  element.setAttribute("role", "alert");
  element.classList.add("bad");
  if (retry) element.append(button("Try again", retry));
  return element;
}

/**
 * Labelled values. One that is null is unknown.
 * @param {[string, Child][]} entries
 */
export function facts(entries) {
  const items = entries.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value ?? quiet("unknown"))));
  return h("dl", { class: "facts" }, ...items);
}
