// Serves a model of `scalers export --onnx` over HTTP: node serve_onnx.js MODEL PORT
// POST an object with an array for each column, with null for missing, and get the outputs likewise.
// An int64 may be a number or a string, and comes back as a string. It needs Node.js 26.
const http = require("node:http");
const { text } = require("node:stream/consumers");
const ort = require("onnxruntime-node");

const MISSING_TEXT = "\uffff";
const MISSING_INTEGER = -(2n ** 63n);

// A double would round an id past 2^53 to another id, so its digits are read from the request's text.
function keepLargeIntegers(key, value, { source }) {
  const isLarge = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

function toTensor(input, rows) {
  const width = input.shape[1];
  const values = width ? rows.flatMap((row) => row ?? Array(width).fill(null)) : rows;
  const convert = {
    string: (value) => value ?? MISSING_TEXT,
    int64: (value) => BigInt(value ?? MISSING_INTEGER),
  }[input.type] ?? ((value) => Number(value ?? NaN));
  return new ort.Tensor(input.type, values.map(convert), width ? [rows.length, width] : [rows.length]);
}

// JSON writes NaN as null.
function fromTensor(tensor) {
  const values = Array.from(tensor.data, (value) => {
    if (value === MISSING_TEXT || value === MISSING_INTEGER) return null;
    return typeof value === "bigint" ? String(value) : value;
  });
  const [rows, width] = tensor.dims;
  return width ? Array.from({ length: rows }, (_, row) => values.slice(row * width, (row + 1) * width)) : values;
}

async function transform(session, columns) {
  const feeds = {};
  for (const input of session.inputMetadata) {
    if (!Array.isArray(columns[input.name])) throw new Error(`no column ${input.name}`);
    feeds[input.name] = toTensor(input, columns[input.name]);
  }
  const outputs = await session.run(feeds);
  return Object.fromEntries(session.outputNames.map((name) => [name, fromTensor(outputs[name])]));
}

async function main(model, port) {
  const session = await ort.InferenceSession.create(model);
  const server = http.createServer(async (request, response) => {
    response.setHeader("content-type", "application/json");
    try {
      const columns = JSON.parse(await text(request), keepLargeIntegers);
      response.end(JSON.stringify(await transform(session, columns)));
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: error.message }));
    }
  });
  server.listen(Number(port), "127.0.0.1");
}

main(...process.argv.slice(2));
