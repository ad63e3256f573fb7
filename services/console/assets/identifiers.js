// Signatures and addresses: shown short, and copied whole.

import { h } from "./dom.js";
import { toast } from "./widgets.js";

const END_CHARS = 8;

/**
 * @param {string} text
 * @param {string} what
 */
export async function copy(text, what) {
  try {
    // Browsers keep the clipboard from a page that comes over plain HTTP from another machine.
    if (window.isSecureContext) await navigator.clipboard.writeText(text);
    else copyByCommand(text);
    toast(`Copied ${what}`);
  } catch {
    toast("The browser did not allow copying");
  }
}

/** @param {string} text */
function copyByCommand(text) {
  /** @param {ClipboardEvent} event */
  const write = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", write);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", write);
  if (!copied) throw new Error("refused");
}

/** @param {string} value */
export function shorten(value) {
  return value.length > 2 * END_CHARS + 1 ? `${value.slice(0, END_CHARS)}…${value.slice(-END_CHARS)}` : value;
}

/**
 * @param {string} value
 * @param {{href?: string, whole?: boolean}} options
 */
export function identifier(value, { href, whole } = {}) {
  const text = h(href ? "a" : "span", { class: "mono", href, title: value }, whole ? value : shorten(value));
  const onclick = () => copy(value, shorten(value));
  const copier = h("button", { type: "button", class: "copy", title: "Copy", "aria-label": `Copy ${value}`, onclick });
  return h("span", { class: whole ? "identifier whole" : "identifier" }, text, copier);
}

/**
 * The transactions table, filtered by one key.
 * @param {string} subject `program`, `mint`, `owner` or `account_key`
 * @param {string} key
 */
export function transactionsOf(subject, key) {
  const filter = subject === "program" ? [["program", key]] : [["entity", subject], ["address", key]];
  return `/transactions?${new URLSearchParams(filter)}`;
}

/**
 * @param {string} subject
 * @param {string | null} key
 */
export function keyLink(subject, key) {
  return key === null ? null : identifier(key, { href: transactionsOf(subject, key) });
}
