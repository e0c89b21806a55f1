const fs = require("node:fs");

let file;

exports.setup = ({ config }) => {
  file = fs.openSync(config.path, "a");
};

exports.write = (events, { metrics }) => {
  const stop = metrics.timer("write").start();
  fs.appendFileSync(file, events.map((event) => `${JSON.stringify(event)}\n`).join(""));
  // The events count as delivered once this function returns.
  fs.fsyncSync(file);
  stop();
  metrics.counter("written").inc(events.length);
};

exports.teardown = () => fs.closeSync(file);
