// Speaks the batch protocol for a module that runs on Node.
/* global contract */

const PROTOCOL = 1;
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG = /[:,[]-?\d{16}/;
const HALF_PAIRS = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;

delete process.env.WEIR_SHIM;
const entry = process.argv[1];
const socket = new (require("node:net").Socket)({ fd: 3 });
let bound;

/** An integer that a number cannot hold becomes a BigInt. */
function parse(text) {
  if (!LONG.test(text)) return JSON.parse(text);
  const isLong = (token) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  const marked = text.replace(TOKENS, (token) => (isLong(token) ? `"${contract.MARK}${token}"` : token));
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(contract.MARK) ? BigInt(value.slice(contract.MARK.length)) : value,
  );
}

/** Only half of a surrogate pair is ever escaped, and UTF-8 has no place for it. */
function spell(value) {
  const text = JSON.stringify(value) ?? "null";
  return text.includes("\\ud") ? text.replace(HALF_PAIRS, (found) => (found.length > 2 ? "\ufffd" : found)) : text;
}

async function load() {
  try {
    return require(entry);
  } catch (error) {
    if (!/^ERR_REQUIRE_(ESM|ASYNC_MODULE)$/.test(error?.code)) throw error;
    return import(require("node:url").pathToFileURL(entry));
  }
}

async function answer(request, lines) {
  request.release?.forEach(bound.release);
  const { handler, context } = await bound.open(request.instance ?? 0, request.state);
  const answers = [];
  for (const line of lines) {
    try {
      let result = handler(parse(line), context, context);
      if (typeof result?.then === "function") result = await result;
      // A string by itself would be taken for an error.
      const text = spell(result || null);
      answers.push(text[0] === '"' ? `[${text}]` : text);
    } catch (error) {
      answers.push(spell(contract.describe(error)));
    }
  }
  return [{ state: context.state }, answers];
}

/** Gives the reply, and the lines that follow it. */
async function serve(request, lines) {
  switch (request.op) {
    case "load":
      bound = contract.bind(await load(), request.name, request.config);
      return [{ protocol: PROTOCOL, exports: bound.exports }, []];
    case "events":
      return answer(request, lines);
    case "read": {
      const yielded = await bound.read();
      return [{}, yielded ? [spell(yielded)] : []];
    }
    default:
      await bound[request.op](lines.map(parse));
      return [{}, []];
  }
}

async function respond(request, lines) {
  const message = (reply, answers) =>
    [spell({ ...reply, count: answers.length, metrics: bound?.drain() }), ...answers, ""].join("\n");
  try {
    socket.write(message(...(await serve(request, lines))));
  } catch (error) {
    socket.write(message({ error: contract.describe(error), retry: Boolean(contract.isOutage(error)) }, []));
  }
}

let partial = "";
let received = [];
let request;
socket.setEncoding("utf8");
socket.on("close", () => process.exit());
socket.on("data", (text) => {
  const lines = text.split("\n");
  lines[0] = partial + lines[0];
  partial = lines.pop();
  for (const line of lines) {
    if (request) received.push(line);
    else request = parse(line);
    if (received.length === request.count) {
      respond(request, received);
      [request, received] = [undefined, []];
    }
  }
});
