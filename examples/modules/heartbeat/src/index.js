export async function* read({ config }) {
  for (let beat = 1; beat <= config.count; beat++) {
    if (beat > 1) await new Promise((wake) => setTimeout(wake, 1000 * config.interval));
    yield { service: config.service, state: "ok", beat };
  }
}
