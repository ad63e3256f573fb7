// The form above a table. Its values live in the page's address, under the API's own names.

import { h } from "./dom.js";
import { words } from "./format.js";

/**
 * @typedef {object} Filter
 * @property {string} name
 * @property {string} label
 * @property {Record<string, string>} [choices] Labels by value. The first is the default.
 * @property {import("./dom.js").Attributes} [input]
 * @property {boolean} [wide]
 * @property {string} [qualifies] The filter without which this one means nothing.
 */

/** @type {Filter} */
export const LIMIT = { name: "limit", label: "Limit", input: { type: "number", min: 1, max: 5000, placeholder: "200" } };

/** @param {string[]} values */
export function anyOf(values) {
  return Object.fromEntries([["", "any"], ...values.map((value) => [value, words(value)])]);
}

/** @param {Filter} filter */
function control({ name, choices, input }) {
  if (!choices) return h("input", { name, autocomplete: "off", spellcheck: "false", ...input });
  return h("select", { name }, ...Object.entries(choices).map(([value, label]) => h("option", { value }, label)));
}

/**
 * A time field has no zone, and is labelled as UTC.
 * @param {HTMLInputElement | HTMLSelectElement} element
 */
function isTime(element) {
  return element.type === "datetime-local";
}

/** @param {string} instant */
function withoutZone(instant) {
  const milliseconds = Date.parse(instant);
  return Number.isNaN(milliseconds) ? "" : new Date(milliseconds).toISOString().slice(0, 19);
}

export class FilterForm {
  /**
   * @param {Filter[]} filters
   * @param {(query: URLSearchParams) => void} apply
   */
  constructor(filters, apply) {
    this.fields = filters.map((filter) => {
      const element = control(filter);
      return { filter, element, label: h("label", { class: filter.wide && "wide" }, filter.label, element) };
    });
    const labels = this.fields.map(({ label }) => label);
    const submit = h("button", { class: "primary" }, "Apply");
    this.element = h("form", { class: "panel padded", "aria-label": "Filters" }, h("div", { class: "filters" }, ...labels, submit));
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      apply(this.read());
    });
  }

  read() {
    const query = new URLSearchParams();
    for (const { filter, element } of this.fields) {
      const value = element.value.trim();
      if (value) query.set(filter.name, isTime(element) ? `${value}Z` : value);
    }
    for (const { filter } of this.fields) {
      if (filter.qualifies && !query.has(filter.qualifies)) query.delete(filter.name);
    }
    return query;
  }

  /** @param {URLSearchParams} query */
  show(query) {
    for (const { filter, element, label } of this.fields) {
      const value = query.get(filter.name) ?? Object.keys(filter.choices ?? {})[0] ?? "";
      element.value = isTime(element) ? withoutZone(value) : value;
      label.classList.toggle("active", query.has(filter.name));
    }
  }
}
