// Reads two fields and adds one.
exports.handler = (event) => {
  event.is_web = event.proto === "TCP" && event.dest_port === 443;
  return event;
};
