/** @type {import("./weir").Create} */
exports.create = (config, { state }) => {
  state.seen ??= 0;
  return (event) => {
    state.seen += 1;
    return state.seen % config.every === 0 ? { ...event, seen: state.seen } : null;
  };
};
