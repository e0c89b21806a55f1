/** @type {import("./weir").Write} */
exports.write = async (events, context) => {
  if (events.some((event) => !("message" in event))) throw new Error("an event has no message");
  for (const event of events) console.log(context.config.prefix, event.message);
  context.metrics.counter("written").inc(events.length);
};
