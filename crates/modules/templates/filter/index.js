/** @type {import("./weir").Handler} */
exports.handler = (event, context) => (event.level === context.config.level ? null : event);
