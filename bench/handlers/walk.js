// Visits every value.
function leaves(value) {
  if (typeof value !== "object" || value === null) return 1;
  let count = 0;
  for (const member of Object.values(value)) count += leaves(member);
  return count;
}

exports.handler = (event) => {
  event.leaves = leaves(event);
  return event;
};
