const vendors = require("./vendors.json");

exports.handler = (event) => {
  const prefix = event.network?.src_mac?.replace(/[:.-]/g, "").slice(0, 6).toLowerCase();
  if (Object.hasOwn(vendors, prefix)) {
    event.producer ??= {};
    event.producer.vendor = vendors[prefix];
  }
  return event;
};
