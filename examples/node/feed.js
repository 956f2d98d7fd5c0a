// From JSON rows to a graph's inputs, as `skftrl.onnx.inputs` makes them.

import { categoryOf, isObject, itemsOf, readingOf, refuse, termsOf, vectorOf } from "./values.js";

const MOST_CELLS = 1e6; // of one input, once its rows are padded

function folded(key) {
  return key.trim().toLowerCase().toUpperCase();
}

// The leaf `user.age` is found under that key, or else in the record `user`.
function valueOf(record, name, field) {
  if (Object.hasOwn(record, name)) return record[name];
  let found;
  for (const [key, value] of Object.entries(record)) {
    if (name.startsWith(`${key}.`) && (value === null || isObject(value))) {
      found ??= value && valueOf(value, name.slice(key.length + 1), field);
    } else if (`${folded(name)}.`.startsWith(`${folded(key)}.`)) {
      refuse({ [key]: value }, field); // Python would match a key in another case, too
    }
  }
  return found;
}

export function feedOf(fields, rows, Tensor) {
  const feed = {};
  const add = (name, type, lists) => {
    if (!name) return;
    const width = lists.reduce((most, list) => Math.max(most, list.length), 1);
    if (width * lists.length > MOST_CELLS) throw new Error(`${name} is too long: send fewer rows.`);
    const padding = type === "string" ? "" : 0;
    const padded = (list) => Array.from({ length: width }, (_, at) => list[at] ?? padding);
    feed[name] = new Tensor(type, lists.flatMap(padded), [lists.length, width]);
  };
  for (const field of fields) {
    const values = rows.map((row) => valueOf(row, String(field.field), field));
    const each = (read) => values.map((value) => read(value, field));
    if (field.kind === "category") {
      if (values.some((value) => value && typeof value === "object")) {
        throw new Error(`The field ${field.field} takes no lists.`);
      }
      add(field.input, "string", each(categoryOf).map((key) => [key]));
    } else if (field.kind === "text") {
      add(field.input, "string", each(termsOf));
    } else if (field.kind === "list") {
      const items = each(itemsOf);
      add(field.input, "string", items.map((list) => list.map(([key]) => key)));
      add(field.weights, "float64", items.map((list) => list.map(([, weight]) => weight)));
    } else if (field.kind === "vector") {
      add(field.input, "float64", each(vectorOf));
    } else {
      const readings = each(readingOf);
      add(field.input, "float64", readings.map(([number]) => [number]));
      add(field.misfits, "string", readings.map(([, text]) => [text]));
    }
  }
  return feed;
}
