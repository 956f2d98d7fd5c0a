// Reading one JSON value as Python does: doc/hashing_format.rst has the rules. Python reads more
// spellings than this file. Guessing at those would give other predictions, so they are refused.

const SPACES = " \t\n\v\f\r";
const NUMBER = /^[-+]?(0|[1-9]\d*)?(\.\d+)?(?<=\d)(e[-+]?\d+)?$/i;
const MISSING = /^(|na|nan|nat|n\/a|#n\/a|<na>|null|none)$/i;
const MAY_BE_NUMBER = /\p{N}|inf|nan|true|false/iu;
const CLOCK = String.raw`(?<clock>(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?<fraction>\.\d{1,9})?)?)`;
const OFFSET = String.raw`(?<offset>Z|[-+](?:[01]\d|2[0-3]):[0-5]\d)`;
const TIME_OF_DAY = new RegExp(`^${CLOCK}$`);
const DATE = new RegExp(String.raw`^(?<date>[1-8]\d{3}-\d\d-\d\d)(?:[T ]${CLOCK}${OFFSET}?)?$`);
const MAY_BE_TIME = /^(\d\d:\d\d|\d{4}-\d\d-\d\d)[-+:.\dTZ ]*$/;

const SEPARATORS = String.raw`\0-\/:-@\[-\x60{-\xa9\xab-\xb4\xb6-\xb9\xbb-\xbf\xd7\xf7\u037e\u0387`
  + String.raw`\u0589\u060c\u061b-\u061f\u06d4\u0964\u0965\u2000-\u2bff\u2e00-\u303f\ufe00-\ufe6f`
  + String.raw`\ufeff-\uff0f\uff1a-\uff20\ufff0-\uffff`;
const EMOJI = String.raw`\u2600-\u27bf\u{1f000}-\u{1ffff}`;
const WORD = new RegExp(`[${EMOJI}]|[^${SEPARATORS}${EMOJI}]+`, "gu");
const CASED = /[\0-\u052f\u1e00-\u1fff]/g;
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\u{20000}-\u{3ffff}]/u;

export function refuse(value, field) {
  throw new Error(`The field ${field.field} cannot read ${JSON.stringify(value)}.`);
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

// JSON.parse rounds larger whole numbers, so a long id must be sent as text.
function isExact(number) {
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER;
}

function textOf(value, field) {
  if (typeof value === "string" && value.isWellFormed()) return value;
  if (typeof value === "boolean" || Number.isSafeInteger(value)) return String(value);
  return value == null ? "" : refuse(value, field);
}

// Without the spaces at its ends. `trim` knows more spaces than Python's readers do.
function trimmed(text, spaces = SPACES) {
  let [start, stop] = [0, text.length];
  while (start < stop && spaces.includes(text[start])) start++;
  while (start < stop && spaces.includes(text[stop - 1])) stop--;
  return text.slice(start, stop);
}

// The whole seconds since 1970 on the text's own clock and in UTC, or null if it is no date.
function momentOf(text) {
  const { date, clock = "00:00", fraction = "", offset } = DATE.exec(text)?.groups ?? {};
  const whole = `${date}T${clock.slice(0, 8)}`;
  const own = new Date(`${whole}Z`);
  // The 30th of February would pass for a day in March.
  if (own.toJSON()?.slice(0, 10) !== date || !date) return null;
  const utc = offset ? new Date(whole + offset) : own;
  return { own: own / 1000, utc: utc / 1000, fraction, hasOffset: Boolean(offset) };
}

// HH:MM, and the seconds and their fraction as far as they are not 0.
function shortClock(clock, fraction) {
  const digits = fraction.replace(/\.?0*$/, "");
  return digits ? clock + digits : clock.replace(/(?<=:\d\d):00$/, "");
}

function keyOfTime(text, field) {
  const [moment, time] = [momentOf(text), TIME_OF_DAY.exec(text)?.groups];
  if (!field.times_as_text || !(moment || time)) refuse(text, field);
  if (time) return shortClock(time.clock.slice(0, 8), time.fraction ?? "");
  const [date, clock] = new Date(1000 * moment.utc).toJSON().slice(0, 19).split("T");
  return `${date}T${shortClock(clock, moment.fraction)}`.replace(/T00:00$/, "");
}

export function keyOf(value, field) {
  let text = textOf(value, field);
  if (field.tidy) text = trimmed(text.normalize("NFC").replaceAll("\xa0", " "), `${SPACES}\u3000`);
  if (MAY_BE_TIME.test(text)) return keyOfTime(text, field);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase();
  return /^-0\.0+$/.test(text) ? "0" : text.replace(/^(-?\d+)\.0+$/, "$1");
}

// Of a value that is not in a list.
export function categoryOf(value, field) {
  const key = keyOf(value, field);
  if (field.flags && (key === "true" || key === "false")) return key === "true" ? "1" : "0";
  return key;
}

// Each item's key with its weight.
export function itemsOf(value, field) {
  if (isObject(value)) {
    const isWeight = (weight) => weight === null || (typeof weight === "number" && isExact(weight));
    if (!field.weights || !Object.values(value).every(isWeight)) refuse(value, field);
    const items = Object.entries(value).map(([item, weight]) => [keyOf(item, field), weight]);
    return items.filter(([key, weight]) => key && weight !== null);
  }
  let keys;
  if (Array.isArray(value)) {
    keys = value.map((item) => keyOf(item, field));
  } else if (typeof value === "string" && field.separator) {
    keys = value.split(field.separator).map((item) => keyOf(item, field));
  } else {
    keys = [categoryOf(value, field)];
  }
  const distinct = [...new Set(keys)].filter(Boolean);
  return distinct.map((key) => [key, 1 / Math.sqrt(distinct.length)]);
}

// Letter by letter, as the lower case of a whole word has more rules: İ becomes i, and not i̇.
function lowerCase(word) {
  return word.replace(CASED, (letter) => letter.toLowerCase()[0]).replace(/(?<=.)σ$/su, "ς");
}

export function termsOf(value, field) {
  const text = field.tidy ? textOf(value, field).normalize("NFC") : textOf(value, field);
  if (UNSPACED.test(text)) refuse(value, field);
  const words = (text.match(WORD) ?? []).map(lowerCase);
  const terms = [];
  for (let size = 1; size <= field.ngrams; size++) {
    for (let at = size; at <= words.length; at++) terms.push(words.slice(at - size, at).join(" "));
  }
  return [...new Set(terms)];
}

export function vectorOf(value, field) {
  if (value == null) return Array(field.length).fill(NaN);
  const isNumber = (item) => item === null || (typeof item === "number" && isExact(item));
  const fits = Array.isArray(value) && value.length === field.length && value.every(isNumber);
  return fits ? value.map((item) => item ?? NaN) : refuse(value, field);
}

// NaN if it is not written plainly.
function numberOf(value, field) {
  if (typeof value !== "string") return typeof value === "object" ? NaN : Number(value);
  const text = trimmed(value);
  return NUMBER.test(text) && !(field.decimal === "," && text.includes(".")) ? Number(text) : NaN;
}

// Seconds on the field's clock, or NaN.
function secondsOf(value, field) {
  const { zone, ticks_a_second: ticks } = field;
  if (ticks) {
    const seconds = typeof value === "boolean" ? NaN : Math.floor(numberOf(value, field) / ticks);
    return Math.abs(seconds) < 2 ** 35 ? seconds : NaN; // the calendar ends not much further
  }
  const moment = typeof value === "string" && momentOf(trimmed(value));
  if (!moment || field.time_format !== "ISO 8601") return NaN;
  if (!moment.hasOffset || !zone) return moment.own;
  if (moment.utc < 0) return NaN; // lists of time zones agree only from 1970 on
  // Swedish dates are written in ISO 8601.
  const clock = new Date(1000 * moment.utc).toLocaleString("sv", { timeZone: zone });
  return Date.parse(`${clock.replace(" ", "T")}Z`) / 1000;
}

// Of a number or a time: the number, and the text of a value that is neither a number nor missing.
export function readingOf(value, field) {
  const isText = typeof value === "string";
  if (value == null || (isText && MISSING.test(trimmed(value)))) return [NaN, ""];
  const number = field.kind === "time" ? secondsOf(value, field) : numberOf(value, field);
  if (isExact(number)) return [number, ""];
  const isMisfit = isText && /^[\p{L} -~]+$/u.test(value) && !MAY_BE_NUMBER.test(value);
  return field.misfits && isMisfit ? [NaN, textOf(value, field)] : refuse(value, field);
}
