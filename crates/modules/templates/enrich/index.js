/** @type {import("./weir").Handler} */
exports.handler = (event, context) => {
  event.site = context.config.site;
  return event;
};
