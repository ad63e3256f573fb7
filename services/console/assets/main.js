// Shows the view that the address names, and wires up the header.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { transactionsOf } from "./identifiers.js";
import { overviewView } from "./overview.js";
import { RANKINGS, rankingView } from "./rankings.js";
import { showTransaction } from "./transaction.js";
import { transactionsView } from "./transactions.js";

/**
 * Tells a slot, an address and a signature apart by their shapes.
 * @param {string} text
 */
function destination(text) {
  if (/^\d{1,13}$/.test(text)) return `/transactions?min_slot=${text}&max_slot=${text}`;
  if (/^\w{32,44}$/.test(text)) return transactionsOf("account_key", text);
  if (/^\w{86,88}$/.test(text)) return `/transactions/${text}`;
  return `/transactions?${new URLSearchParams({ signature: text })}`;
}

function wireLookup() {
  const input = /** @type {HTMLInputElement} */ (document.querySelector("#lookup input"));
  input.form?.addEventListener("submit", (event) => {
    event.preventDefault();
    location.assign(destination(input.value.trim()));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || document.activeElement?.matches("input:not([type=checkbox]), select")) return;
    event.preventDefault();
    input.focus();
  });
}

/** The names are a nicety, so the views do without them if they cannot be had. */
async function offerProgramNames() {
  /** @type {Record<string, string>} */
  const names = await get("program-names").catch(() => ({}));
  const options = Object.entries(names).map(([value, name]) => h("option", { value }, name));
  document.body.append(h("datalist", { id: "program-names" }, ...options));
  return names;
}

const view = /** @type {HTMLElement} */ (document.getElementById("view"));
const [, section, signature] = location.pathname.split("/");
const names = offerProgramNames();

wireLookup();
document.querySelector(`nav a[href="/${section}"]`)?.setAttribute("aria-current", "page");
if (signature) showTransaction(view, signature, names);
else if (section === "transactions") fill(view, transactionsView());
else if (section in RANKINGS) fill(view, rankingView(section));
else fill(view, overviewView());
