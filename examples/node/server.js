// Serves an exported model on this machine alone:  node server.js flights.onnx [port]
// POST a JSON list of rows, and the answer has each output's value for each row.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { feedOf } from "./feed.js";
import { isObject } from "./values.js";

process.env.ORT_DISABLE_TELEMETRY = "1"; // the runtime reads it as it loads
const { InferenceSession, Tensor } = await import("onnxruntime-node");

const MOST_BYTES = 1e6; // of a request

const [path, port = 8080] = process.argv.slice(2);
const session = await InferenceSession.create(path);
const fields = JSON.parse(readFileSync(path.replace(/\.onnx$/, ".json")));

async function rowsOf(request) {
  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    if ((size += chunk.length) <= MOST_BYTES) chunks.push(chunk);
  }
  if (size > MOST_BYTES) throw new Error(`A request may have ${MOST_BYTES} bytes.`);
  const rows = JSON.parse(Buffer.concat(chunks));
  if (!Array.isArray(rows) || !rows.every(isObject)) {
    throw new Error("Send a list of objects.");
  }
  return rows;
}

// A label is an int64. One that a JSON number would round is sent as text.
function plain(value) {
  if (typeof value !== "bigint") return value;
  return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
}

function byRow({ data, dims: [nRows, width] }) {
  const values = Array.from(data, plain);
  if (width === undefined) return values;
  return Array.from({ length: nRows }, (_, row) => values.slice(row * width, (row + 1) * width));
}

const server = createServer(async (request, response) => {
  response.setHeader("content-type", "application/json");
  try {
    const outputs = await session.run(feedOf(fields, await rowsOf(request), Tensor));
    const answer = Object.entries(outputs).map(([name, tensor]) => [name, byRow(tensor)]);
    response.end(JSON.stringify(Object.fromEntries(answer)));
  } catch (error) {
    response.statusCode = 400;
    response.end(JSON.stringify({ error: error.message }));
  }
});
server.listen(Number(port), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
