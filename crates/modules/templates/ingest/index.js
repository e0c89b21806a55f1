/** @type {import("./weir").Read} */
exports.read = async function* (context) {
  for (let number = 1; number <= context.config.count; number++) {
    yield { number };
  }
};
