// Joins the page's address, the filter form, the API and the table.

import { get } from "./api.js";
import { FilterForm } from "./filters.js";
import { SelectorTable } from "./selector-table.js";
import { failure, loading, message } from "./widgets.js";

const NOTHING_STORED =
  "Follow a source with `slotkeep run --rpc URL --address PROGRAM`, or load saved blocks with `slotkeep import PATH`.";

/**
 * @template Row
 * @param {import("./selector-table.js").Layout<Row>} layout
 * @param {import("./filters.js").Filter[]} filters
 * @param {(answer: any) => string} noteOn What the reader should know of an answer's bounds.
 */
export function selector(layout, filters, noteOn) {
  const form = new FilterForm(filters, apply);
  const table = new SelectorTable(layout, () => {
    table.restoreDefaults();
    apply(new URLSearchParams());
  });
  let request = new AbortController();

  /** @param {URLSearchParams} query */
  function apply(query) {
    const address = new URL(location.href);
    address.search = query.toString();
    if (address.search !== location.search) history.pushState(null, "", address.pathname + address.search);
    load();
  }

  async function load() {
    request.abort();
    request = new AbortController();
    const { signal } = request;
    form.show(new URLSearchParams(location.search));
    table.showBusy();
    try {
      const answer = await get(layout.path + location.search, signal);
      const empty = location.search
        ? message("Nothing passes these filters", "Loosen one of them, or press Reset.")
        : message("Nothing here yet", NOTHING_STORED);
      table.show(answer.rows, empty, noteOn(answer));
    } catch (error) {
      if (!signal.aborted) table.show([], failure(error, load));
    }
  }

  window.addEventListener("popstate", load);
  table.show([], loading());
  load();
  return [form.element, table.element];
}
