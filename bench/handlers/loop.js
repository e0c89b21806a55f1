// Usage: node loop.js HANDLER INPUT OUTPUT
const fs = require("node:fs");
const readline = require("node:readline");

const [script, input, output] = process.argv.slice(2);
const { handler } = require(script);
const file = fs.openSync(output, "w");
let pending = "";

const lines = readline.createInterface({ input: fs.createReadStream(input), crlfDelay: Infinity });
lines.on("line", (line) => {
  pending += `${JSON.stringify(handler(JSON.parse(line)))}\n`;
  if (pending.length > 65536) {
    fs.writeSync(file, pending);
    pending = "";
  }
});
lines.on("close", () => fs.writeSync(file, pending));
