// From JSON rows to a graph's inputs, as `skftrl.onnx.inputs` makes them. It reads plain numbers,
// times in ISO 8601 or as counts from 1970, and text in scripts that have spaces between words.

const MOST_CELLS = 1e6; // of one input, once its rows are padded
const NUMBER = /^[-+]?(0|[1-9]\d*)?(\.\d+)?(?<=\d)(e[-+]?\d+)?$/i;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(Z|[-+]\d\d:\d\d)?)?$/;
const GAP = /^(|na|nan|nat|n\/a|#n\/a|<na>|null|none)$/i;
const WORD = /[\p{L}\p{M}0-9]+|[\u2600-\u27bf\u{1f000}-\u{1ffff}]/gu; // or an emoji
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\u{20000}-\u{3ffff}]/u;

// Python reads more than this file does. Guessing at the rest would give other predictions.
function unreadable(value, field) {
  return new Error(`The field ${field.field} cannot read ${JSON.stringify(value)}.`);
}

function keyOf(value, field) {
  // A long id must be sent as text, as JSON.parse rounds a number.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) throw unreadable(value, field);
  const text = String(value ?? "");
  const key = field.tidy ? text.normalize("NFC").trim() : text;
  if (/^(true|false)$/i.test(key)) return key.toLowerCase();
  return key.replace(/^(-?\d+)\.0+$/, "$1");
}

function termsOf(value, field) {
  const text = String(value ?? "").normalize("NFC").toLowerCase();
  if (UNSPACED.test(text)) throw unreadable(value, field);
  const words = text.replace(/[\ufe00-\ufe0f]/g, " ").match(WORD) ?? [];
  const terms = [];
  for (let size = 1; size <= field.ngrams; size++) {
    for (let at = size; at <= words.length; at++) terms.push(words.slice(at - size, at).join(" "));
  }
  return terms;
}

// Each item with its weight.
function itemsOf(value, field) {
  if (typeof value === "string" && field.separator) value = value.split(field.separator);
  if (value && typeof value === "object" && !Array.isArray(value)) {
    if (!field.weights) throw new Error(`The field ${field.field} takes no weights.`);
    return Object.entries(value).map(([item, weight]) => [keyOf(item, field), weight ?? NaN]);
  }
  const keys = [...new Set([value].flat().map((item) => keyOf(item, field)))].filter(Boolean);
  return keys.map((key) => [key, 1 / Math.sqrt(keys.length)]);
}

function numberOf(text) {
  return NUMBER.test(text) ? Number(text) : NaN;
}

// Seconds on the field's clock.
function secondsOf(text, field) {
  const { zone, ticks_a_second: ticks } = field;
  if (ticks && NUMBER.test(text)) return Math.floor(Number(text) / ticks);
  const [, date, time = "00:00", offset] = TIME.exec(text) ?? [];
  if (!offset || !zone) return Date.parse(`${date}T${time}Z`) / 1000;
  // Swedish dates are written in ISO 8601.
  const clock = new Date(`${date}T${time}${offset}`).toLocaleString("sv", { timeZone: zone });
  return Date.parse(`${clock.replace(" ", "T")}Z`) / 1000;
}

// The number, and the text of a value that is neither a number nor a gap.
function readingOf(value, field) {
  const text = String(value ?? "").trim();
  const number = field.kind === "time" ? secondsOf(text, field) : numberOf(text);
  if (!Number.isNaN(number) || GAP.test(text)) return [number, ""];
  if (field.misfits && !/[1-9]/.test(text)) return [NaN, keyOf(value, field)];
  throw unreadable(value, field);
}

function valueOf(row, name) {
  if (Object.hasOwn(row, name)) return row[name];
  return String(name).split(".").reduce((record, key) => record?.[key], row); // a leaf
}

export function feedOf(fields, rows, Tensor) {
  const feed = {};
  const add = (name, type, lists) => {
    if (!name) return;
    const width = lists.reduce((most, list) => Math.max(most, list.length), 1);
    if (width * lists.length > MOST_CELLS) throw new Error(`${name} is too long: send fewer rows.`);
    const padding = type === "string" ? "" : NaN;
    const padded = (list) => Array.from({ length: width }, (_, at) => list[at] ?? padding);
    feed[name] = new Tensor(type, lists.flatMap(padded), [lists.length, width]);
  };
  for (const field of fields) {
    const values = rows.map((row) => valueOf(row, field.field));
    const each = (read) => values.map((value) => read(value, field));
    if (field.kind === "category") {
      if (values.some((value) => value && typeof value === "object")) {
        throw new Error(`The field ${field.field} takes no lists.`);
      }
      add(field.input, "string", each(keyOf).map((key) => [key]));
    } else if (field.kind === "text") {
      add(field.input, "string", each(termsOf));
    } else if (field.kind === "list") {
      const items = each(itemsOf);
      add(field.input, "string", items.map((list) => list.map(([key]) => key)));
      add(field.weights, "float64", items.map((list) => list.map(([, weight]) => weight)));
    } else if (field.kind === "vector") {
      const fits = (value) => Array.isArray(value) && value.length === field.length;
      add(field.input, "float64", each((value) => (fits(value) ? value : Array(field.length))));
    } else {
      const readings = each(readingOf);
      add(field.input, "float64", readings.map(([number]) => [number]));
      add(field.misfits, "string", readings.map(([, text]) => [text]));
    }
  }
  return feed;
}
