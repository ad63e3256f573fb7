// Each filter's slots as a strip, with the basis of its ranges and its gaps; and the incomplete documents.

import { h, svg } from "./dom.js";
import { count, plural, words } from "./format.js";
import { keyLink } from "./identifiers.js";
import { field, table } from "./table.js";
import { badge, message, quiet } from "./widgets.js";

const STRIP_WIDTH = 1000;
/** One slot in a million must still be seen. */
const NARROWEST = 2;
const FILTERS_SHOWN = 20;
const GAPS_LISTED = 5;
const GAPS_DRAWN = 2000;
const RANGES_DRAWN = 2000;

/** What each basis proves, from weakest to strongest. */
const BASES = {
  single_source: "One source was consistent with itself",
  cross_checked: "A second endpoint gave the same signatures",
  verified: "Proof of History was recomputed",
};

/** @param {[number, number][]} ranges */
function slotsIn(ranges) {
  return ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

/**
 * Limits the covered ranges to the expected slots, which a wider filter's can exceed. Both lists are ascending.
 * @param {Coverage} coverage
 */
function clipRanges({ wanted, ranges }) {
  const clipped = [];
  for (let [expectedIndex, rangeIndex] = [0, 0]; expectedIndex < wanted.length && rangeIndex < ranges.length; ) {
    const [[start, end], range] = [wanted[expectedIndex], ranges[rangeIndex]];
    const [first, last] = [Math.max(start, range.first), Math.min(end, range.last)];
    if (first <= last) clipped.push({ ...range, first, last });
    if (end < range.last) expectedIndex += 1;
    else rangeIndex += 1;
  }
  return clipped;
}

/**
 * The legend of the strip: the slot count of each basis that occurs.
 * @param {Coverage["ranges"]} ranges
 */
function drawBases(ranges) {
  return Object.entries(BASES).map(([basis, title]) => {
    const slotCount = slotsIn(ranges.filter((range) => range.basis === basis).map(({ first, last }) => [first, last]));
    return slotCount > 0 && h("span", { class: `basis ${basis}`, title }, `${words(basis)}: ${plural(slotCount, "slot")}`);
  });
}

/**
 * @param {Coverage} coverage
 * @param {number} start
 * @param {number} end
 */
function strip({ wanted, ranges, gaps }, start, end) {
  const scale = STRIP_WIDTH / (end - start + 1);
  /** @type {(first: number, last: number, kind: string, label: string) => SVGElement} */
  const piece = (first, last, kind, label) => {
    const width = Math.max((last - first + 1) * scale, NARROWEST);
    const x = Math.min((first - start) * scale, STRIP_WIDTH - width);
    return svg("rect", { class: kind, x, width, height: 1 }, svg("title", {}, label));
  };
  const holes = gaps.slice(0, GAPS_DRAWN).map(({ first, last, reason }) => {
    const kind = reason.startsWith("awaiting") ? "gap" : "gap bad";
    return piece(first, last, kind, `${first}..${last}: ${words(reason)}`);
  });
  const expected = wanted.map(([first, last]) => piece(first, last, "covered", "covered"));
  const proven = ranges
    .slice(0, RANGES_DRAWN)
    .map(({ first, last, basis }) => piece(first, last, `covered ${basis}`, `${first}..${last}: ${words(basis)}`));
  const frame = { class: "strip", viewBox: `0 0 ${STRIP_WIDTH} 1`, preserveAspectRatio: "none", role: "img" };
  const label = `Slots ${start} to ${end}, with ${plural(gaps.length, "gap")}`;
  return svg("svg", { ...frame, "aria-label": label }, ...expected, ...proven, ...holes);
}

/** @param {Coverage} coverage */
function filterCoverage(coverage) {
  const { address, votes, wanted, gaps } = coverage;
  const [start, end] = [wanted[0][0], wanted[wanted.length - 1][1]];
  const ranges = clipRanges(coverage);
  const missing = slotsIn(gaps.map(({ first, last }) => [first, last]));
  const name = keyLink("account_key", address) ?? h("strong", {}, "Every transaction");
  const state = gaps.length ? h("span", { class: "badge warn" }, plural(gaps.length, "gap")) : badge("complete");
  const share = quiet(`${count(slotsIn(wanted) - missing)} of ${plural(slotsIn(wanted), "slot")}`);
  // A healthy source always has its newest slots awaiting hydration, and listing those would make the page jump.
  const lasting = gaps.filter(({ reason }) => reason !== "awaiting_hydration");
  const gapTable = table(lasting.slice(0, GAPS_LISTED), [
    field("first", "Gap from"),
    field("last", "To"),
    field("reason", "Reason", "state"),
    field("error", "Last error"),
  ]);
  return h(
    "div",
    { class: "filter-coverage" },
    h("div", { class: "row" }, name, quiet(votes ? "with votes" : "without votes"), h("span", { class: "spacer" }), share, state),
    strip({ ...coverage, ranges }, start, end),
    h("div", { class: "row quiet" }, h("span", { class: "spacer" }, start), ...drawBases(ranges), h("span", { class: "spacer" }), end),
    lasting.length > 0 && gapTable,
    lasting.length > GAPS_LISTED && quiet("slotkeep coverage lists every gap."),
  );
}

/** @param {Coverage[]} filters */
export function drawCoverage(filters) {
  if (!filters.length) return message("No slots are claimed yet", "A live source or `slotkeep backfill` proves slots complete.");
  const gapsFirst = [...filters].sort((left, right) => Math.sign(right.gaps.length) - Math.sign(left.gaps.length));
  const rest = filters.length - FILTERS_SHOWN;
  const more = rest > 0 && h("p", { class: "padded quiet" }, `slotkeep coverage lists ${plural(rest, "more filter")}.`);
  return h("div", {}, ...gapsFirst.slice(0, FILTERS_SHOWN).map(filterCoverage), more);
}

/** @param {IncompleteDocuments} documents */
export function drawIncompleteDocuments({ count: documentCount, is_truncated: isTruncated, first_slot: first, last_slot: last }) {
  if (!documentCount) return h("div", {});
  const label = `${isTruncated ? "At least " : ""}${plural(documentCount, "incomplete document")}`;
  const detail = `in slots ${first}..${last}, stored without metadata, logs, inner instructions or loaded addresses`;
  return h("div", { class: "row incomplete-documents" }, h("span", { class: "badge warn" }, label), quiet(detail));
}
