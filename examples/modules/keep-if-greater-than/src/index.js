exports.create =
  ({ threshold }) =>
  (event) =>
    event.metric !== null && event.metric > threshold ? event : null;
