// The few of Node's modules and globals that embedded code has.
/* global native, bytes, contract */

const { Buffer } = bytes;

function normalize(text) {
  const parts = [];
  for (const part of text.split("/")) {
    if (part === ".." && parts.length > 0 && parts.at(-1) !== "..") parts.pop();
    else if (part !== "" && part !== "." && !(part === ".." && text[0] === "/")) parts.push(part);
  }
  return (text[0] === "/" ? "/" : "") + parts.join("/") || ".";
}

const path = {
  sep: "/",
  normalize,
  join: (...parts) => normalize(parts.filter(Boolean).join("/")),
  resolve: (...parts) =>
    normalize(parts.reduce((whole, part) => (part[0] === "/" ? part : `${whole}/${part}`), exports.folder)),
  isAbsolute: (text) => text[0] === "/",
  dirname: (text) => text.replace(/\/*[^/]*\/*$/, "") || (text[0] === "/" ? "/" : "."),
  basename(text, ending) {
    const name = /([^/]*)\/*$/.exec(text)[1];
    return ending && name.endsWith(ending) ? name.slice(0, -ending.length) : name;
  },
  extname: (text) => /.(\.[^.]*)$/.exec(path.basename(text))?.[1] ?? "",
};

const fs = {
  existsSync: (file) => native.exists(String(file)),
  readFileSync(file, options) {
    const content = Buffer.from(native.read(String(file)).buffer);
    const encoding = typeof options === "string" ? options : options?.encoding;
    return encoding ? content.toString(encoding) : content;
  },
};

exports.modules = { "node:buffer": { Buffer }, "node:fs": fs, "node:path": path };

function show(value) {
  if (value instanceof Error) return contract.describe(value).trimEnd();
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

function log(...values) {
  const fill = (code) => (code === "%%" ? "%" : values.length > 0 ? show(values.shift()) : code);
  const isFormat = typeof values[0] === "string" && values.length > 1;
  const first = isFormat ? [values.shift().replace(/%[sdifjoO%]/g, fill)] : [];
  native.log([...first, ...values.map(show)].join(" ").toWellFormed());
}

const timers = new Map();
let lastTimer = 0;

function schedule(repeats, callback, delay, ...values) {
  const wait = Math.max(Number(delay) || 0, 0);
  const handle = { id: ++lastTimer, ref: () => handle, unref: () => handle };
  timers.set(handle.id, { due: performance.now() + wait, wait, repeats, run: () => callback(...values) });
  return handle;
}

function fire(id, timer) {
  if (timer.repeats) timer.due = performance.now() + Math.max(timer.wait, 1);
  else timers.delete(id);
  timer.run();
}

exports.timers = {
  hasTimers: () => timers.size > 0,
  /** Runs the next timer if it is due. Gives the milliseconds to wait, or undefined if there is no timer. */
  runTimer() {
    if (timers.size === 0) return undefined;
    const [id, timer] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
    const wait = Math.ceil(timer.due - performance.now());
    if (wait <= 0) fire(id, timer);
    return Math.max(wait, 0);
  },
  /** No event is to blame for these. */
  runDueTimers() {
    if (timers.size === 0) return;
    const now = performance.now();
    for (const [id, timer] of timers) {
      try {
        if (timer.due <= now) fire(id, timer);
      } catch (error) {
        log(error);
      }
    }
  },
};

async function fetch(url, { method = "GET", headers = {}, body } = {}) {
  if (!exports.isStarted) throw new Error("fetch cannot be used while the module loads; call it in setup");
  const pairs = Array.from(headers[Symbol.iterator] ? headers : Object.entries(headers), (pair) => pair.map(String));
  const content = body === undefined || body === null ? undefined : Buffer.from(body);
  const answer = native.fetch({ url: String(url), method: method.toUpperCase(), headers: pairs, body: content });
  if (answer.failure) throw Object.assign(new TypeError(`fetch failed: ${answer.failure}`), { retry: true });
  const received = new Map(answer.headers);
  return {
    status: answer.status,
    ok: answer.status >= 200 && answer.status < 300,
    headers: {
      get: (name) => received.get(name.toLowerCase()) ?? null,
      has: (name) => received.has(name.toLowerCase()),
    },
    text: async () => native.decode(answer.body),
    json: async () => JSON.parse(native.decode(answer.body)),
    arrayBuffer: async () => answer.body.buffer,
  };
}

function structuredClone(original) {
  const copies = new Map();
  const copy = (value) => {
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (value instanceof Date || value instanceof RegExp || ArrayBuffer.isView(value)) return new value.constructor(value);
    if (value instanceof Map || value instanceof Set) return new value.constructor(Array.from(value, copy));
    const made = Array.isArray(value) ? [] : {};
    copies.set(value, made);
    for (const [key, member] of Object.entries(value)) {
      Object.defineProperty(made, key, { value: copy(member), writable: true, enumerable: true, configurable: true });
    }
    return made;
  };
  return copy(original);
}

const cancel = (handle) => void timers.delete(handle?.id);

exports.globals = {
  console: { log, info: log, warn: log, error: log, debug: log, trace: log, dir: log },
  fetch,
  structuredClone,
  setTimeout: (...given) => schedule(false, ...given),
  setInterval: (...given) => schedule(true, ...given),
  setImmediate: (callback, ...values) => schedule(false, callback, 0, ...values),
  clearTimeout: cancel,
  clearInterval: cancel,
  clearImmediate: cancel,
};
