// The searching, sorting, paging and selecting of loaded rows. It touches no element.

export const PAGE_SIZES = [10, 25, 50, 100];

/**
 * Unknown values come first.
 * @param {import("./table.js").Value} left
 * @param {import("./table.js").Value} right
 */
function compare(left, right) {
  if (left === right) return 0;
  if (left === null || left === undefined) return -1;
  if (right === null || right === undefined) return 1;
  return left < right ? -1 : 1;
}

/** @template Row */
export class TableState {
  /** @param {import("./table.js").Column<Row>[]} columns */
  constructor(columns) {
    this.columns = columns;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Set<Row>} */
    this.selected = new Set();
    /** @type {{column: import("./table.js").Column<Row>, descending: boolean} | null} */
    this.sort = null;
    this.search = "";
    this.page = 0;
    this.pageSize = PAGE_SIZES[0];
  }

  /** @param {Row[]} rows */
  load(rows) {
    this.rows = rows;
    this.selected.clear();
    this.page = 0;
  }

  /**
   * Ascending, then descending, then as loaded.
   * @param {import("./table.js").Column<Row>} column
   */
  cycleSort(column) {
    if (this.sort?.column !== column) this.sort = { column, descending: false };
    else this.sort = this.sort.descending ? null : { column, descending: true };
    this.page = 0;
  }

  sorted() {
    if (!this.sort) return this.rows;
    const { column, descending } = this.sort;
    return [...this.rows].sort((left, right) => (descending ? -1 : 1) * compare(column.value(left), column.value(right)));
  }

  /** The rows, on every page, that have the searched text in some whole value. */
  matching() {
    const wanted = this.search.trim().toLowerCase();
    /** @param {Row} row */
    const matches = (row) => this.columns.some((column) => String(column.value(row) ?? "").toLowerCase().includes(wanted));
    return this.sorted().filter(matches);
  }

  /** What copying and export take: the selected rows or, with none selected, all that match. */
  chosen() {
    return this.selected.size ? this.sorted().filter((row) => this.selected.has(row)) : this.matching();
  }

  /**
   * @param {Row[]} rows
   * @param {boolean} selected
   */
  select(rows, selected) {
    for (const row of rows) {
      if (selected) this.selected.add(row);
      else this.selected.delete(row);
    }
  }
}
