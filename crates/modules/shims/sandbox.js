// Loads a module into the embedded runtime, as CommonJS or as an ES module.
/* global native, bytes, builtins, contract */

const ES_SYNTAX = /^\s*(?:import\s*[\w{*"']|export[\s{*])/m;
const { dirname } = builtins.modules["node:path"];
const loaded = new Map();

const textOf = (file) => native.decode(native.read(file)).replace(/^\ufeff/, "").replace(/^#!/, "//");

/** The function that runs a CommonJS file. An ES module has none. */
function compile(file) {
  const text = textOf(file);
  if (file.endsWith(".json")) return (_, __, module) => (module.exports = JSON.parse(text));
  if (file.endsWith(".mjs")) return undefined;
  try {
    return native.evaluate(`(function (exports, require, module, __filename, __dirname) {${text}\n})`, file);
  } catch (error) {
    if (error instanceof SyntaxError && ES_SYNTAX.test(text)) return undefined;
    throw error;
  }
}

function requireFile(file, compiled) {
  if (Object.hasOwn(builtins.modules, file)) return builtins.modules[file];
  if (!loaded.has(file)) {
    const run = compiled ?? compile(file);
    if (!run) throw new Error(`${file} is an ES module, which only import can load`);
    const module = { exports: {}, filename: file };
    const resolve = (name) => native.resolve(file, name);
    const require = Object.assign((name) => requireFile(resolve(name)), { resolve });
    loaded.set(file, module);
    try {
      run.call(module.exports, module.exports, require, module, file, dirname(file));
    } catch (error) {
      loaded.delete(file);
      throw error;
    }
  }
  return loaded.get(file).exports;
}

/** The text of a file for `import`. Any that is not an ES module is wrapped as one. */
function sourceOf(file) {
  const compiled = Object.hasOwn(builtins.modules, file) || compile(file);
  if (!compiled) return textOf(file);
  const names = Object.keys(Object(requireFile(file, compiled))).filter((name) => name !== "default");
  const quoted = names.map((name) => JSON.stringify(name));
  return [
    `const all = __weirSourceOf.require(${JSON.stringify(file)}); export default all;`,
    ...quoted.map((name, index) => `const v${index} = all[${name}]; export { v${index} as ${name} };`),
  ].join("");
}

Object.defineProperty(globalThis, "__weirSourceOf", { value: Object.assign(sourceOf, { require: requireFile }) });
Object.assign(globalThis, bytes, builtins.globals, { global: globalThis });
Object.assign(exports, builtins.timers, { describe: contract.describe, isOutage: contract.isOutage });

exports.drain = () => undefined;

exports.load = async (settings, config) => {
  const { entry, folder, name, environment } = settings;
  const env = Object.fromEntries(Object.entries(environment).filter(([, value]) => value !== null));
  globalThis.process = { env, nextTick: (callback, ...values) => queueMicrotask(() => callback(...values)) };
  builtins.folder = folder;
  const compiled = compile(entry);
  Object.assign(exports, contract.bind(compiled ? requireFile(entry, compiled) : await import(entry), name, config));
};

exports.start = () => {
  builtins.isStarted = true;
  return exports.setup();
};
