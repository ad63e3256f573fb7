// Numbers, amounts and times as text.

const WHOLE = new Intl.NumberFormat("en-US");
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/**
 * Exact at any size, since a string is never made a floating-point number.
 * @param {number | string} value
 */
export function count(value) {
  return WHOLE.format(BigInt(value));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * A whole number of base units as an exact decimal.
 * @param {string} units
 * @param {number} decimals
 */
export function amount(units, decimals) {
  const sign = units.startsWith("-") ? "-" : "";
  const digits = units.slice(sign.length).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return sign + digits.slice(0, point) + (fraction && `.${fraction}`);
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

/**
 * The API's times are in UTC, and so are those shown.
 * @param {string} instant
 */
export function time(instant) {
  return instant.slice(0, 19).replace("T", " ");
}

/** @param {string} name */
export function words(name) {
  return name.replaceAll("_", " ");
}
