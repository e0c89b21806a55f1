// What a module's exports mean. Embedded JavaScript and Node share it.

const MAX_SERIES = 1000;
const OUTAGES = /^(ECONN|EHOST|ENET|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|EPIPE|ENOSPC|UND_ERR_)/;

const plainStringify = JSON.stringify;
// It stands before the digits of a BigInt while they are a string, and no event can guess it.
const MARK = `bigint${Math.random().toString(36).slice(2)}${Math.random().toString(36).slice(2)}`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
exports.MARK = MARK;

// Events hold large integers as BigInts, which the language's own function refuses.
JSON.stringify = function stringify(value, replacer, space) {
  try {
    return plainStringify(value, replacer, space);
  } catch (error) {
    if (!/bigint/i.test(error?.message) || Array.isArray(replacer)) throw error;
  }
  const mark = function (key, member) {
    const replaced = typeof replacer === "function" ? replacer.call(this, key, member) : member;
    return typeof replaced === "bigint" ? MARK + replaced : replaced;
  };
  return plainStringify(value, mark, space).replace(MARKED, "$1");
};

/** What went wrong on one line, and then the trace. */
exports.describe = (error) => {
  const message = error instanceof Error ? `${error.name}: ${error.message}` : `it threw ${String(error)}`;
  return `${message.replaceAll("\n", " ")}\n${error?.stack ?? ""}`;
};

exports.isOutage = (error) =>
  error?.retry ?? (OUTAGES.test(error?.code) || OUTAGES.test(error?.cause?.code));

function registry() {
  const all = new Map();
  const changed = new Set();
  const find = (kind, name, labels = {}) => {
    const texts = Object.fromEntries(Object.entries(labels).map(([key, value]) => [key, String(value)]));
    const key = plainStringify([kind, name, texts]);
    if (!all.has(key)) {
      if (all.size >= MAX_SERIES) throw new RangeError(`a module may have up to ${MAX_SERIES} series of metrics`);
      all.set(key, { kind, name: String(name), labels: texts, value: 0, count: 0 });
      if (kind !== "gauge") changed.add(all.get(key));
    }
    const series = all.get(key);
    return (value) => {
      if (!Number.isFinite(value) || (value < 0 && kind !== "gauge")) {
        throw new RangeError(`the ${kind} ${name} cannot take ${value}`);
      }
      series.value = kind === "gauge" ? value : series.value + value;
      series.count += 1;
      changed.add(series);
    };
  };
  const metrics = {
    counter(name, labels) {
      const add = find("counter", name, labels);
      return { inc: (amount = 1) => add(amount) };
    },
    gauge: (name, labels) => ({ set: find("gauge", name, labels) }),
    timer(name, labels) {
      const record = find("timer", name, labels);
      const start = () => {
        const began = performance.now();
        return () => record((performance.now() - began) / 1000);
      };
      return { record, start };
    },
  };
  const drain = () => {
    if (changed.size === 0) return undefined;
    const measures = [...changed].map((series) => ({ ...series }));
    for (const series of changed) series.value = series.count = 0;
    changed.clear();
    return measures;
  };
  return { metrics, drain };
}

/** Furnace's batch hooks take Kinesis records. */
function furnaceBatch(code, context) {
  if (!code.unpackAndProcess && !code.receive) return undefined;
  let pack = Buffer.from;
  const give = async (events) => {
    const records = events.map((event) => ({ kinesis: { data: pack(JSON.stringify(event)).toString("base64") } }));
    return code.unpackAndProcess ? code.unpackAndProcess(records) : (await code.receive([records, context]))[0].events;
  };
  return (events) =>
    give(events).catch((error) => {
      // A tap for compressed records unpacks them itself, but weir has done that when it read them.
      if (error?.code !== "Z_DATA_ERROR" || pack !== Buffer.from) throw error;
      pack = require("node:zlib").gzipSync;
      return give(events);
    });
}

/** The text of a function whose body is a block with no `return`. */
const NO_RETURN = /^(?![^]*(\breturn\b|\[native code]))[\w\s$]*(\([^()]*\))?\s*(=>\s*)?\{/;

/** A generator gives what it yields. */
const listing = (handler) =>
  /Generator/.test(handler?.[Symbol.toStringTag]) ? (...given) => Array.fromAsync(handler(...given)) : handler;

/** The calls that weir makes, for a module's exports. */
exports.bind = (loaded, name, config) => {
  const main = loaded?.default ?? loaded;
  const code = { ...(typeof main === "function" ? { handler: main } : main), ...loaded };
  const { metrics, drain } = registry();
  const context = { name, config, metrics };
  const batch = furnaceBatch(code, context);
  if (batch) {
    code.handler = (event) => batch([event]);
    code.write ??= batch;
  }
  const instances = new Map([[0, { handler: listing(code.handler), context }]]);
  let source;
  let isForgetful = !code.create && NO_RETURN.test(String(code.handler));
  const names = ["handler", "create", "write", "read", "setup", "teardown"];
  return {
    exports: names.filter((key) => typeof code[key] === "function"),
    drain,
    setup: () => code.setup?.(context),
    teardown: () => code.teardown?.(context),
    async open(id, state) {
      if (isForgetful) console.warn("the handler has no `return`, so it drops every event");
      isForgetful = false;
      if (!instances.has(id)) {
        const own = { ...context, state: state ?? {} };
        const handler = await code.create(config, own);
        if (typeof handler !== "function") throw new TypeError("create must return a function");
        instances.set(id, { handler: listing(handler), context: own });
      }
      return instances.get(id);
    },
    stateOf: (id) => instances.get(id)?.context.state,
    release: (id) => instances.delete(id),
    async write(events) {
      if (code.write) await code.write(events, context);
      else for (const event of events) await instances.get(0).handler(event, context, context);
    },
    /** The list of what is yielded next, or undefined at the end. */
    async read() {
      if (!source) {
        const events = await code.read(context);
        source = events[Symbol.asyncIterator]?.() ?? events[Symbol.iterator]();
      }
      const { done, value } = await source.next();
      if (done) return undefined;
      return Array.isArray(value) ? value : [value];
    },
  };
};
