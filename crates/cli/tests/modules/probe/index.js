// Does what each event's `do` says. The other two languages do the same.

const hoard = [];
let calls = 0;
let isSetUp = false;

const actions = {
  drop: () => null,
  several: (event) => [event, { part: 2 }],
  none: () => [],
  envelope: () => ({ event: { kind: "alert" } }),
  text: () => "text",
  add: (event) => Object.assign(event, { zz: true }),
  copy: (event) => ({ ...event }),
  rebuild: (event) => structuredClone(event),
  next: (event) => Object.assign(event, { zz: event.id + 1n }),
  count: (event) => Object.assign(event, { zz: isSetUp ? calls : 0 }),
  settings: (_, context) => ({ config: context.config, env: process.env.MAX_AGE }),
  edit(event) {
    delete event.gone;
    event.nested.inner = "new";
    event.list.push(3);
    return event;
  },
  async later(event) {
    await new Promise((wake) => setTimeout(wake, 1));
    return event;
  },
  print(event) {
    console.log('{"count":0}', process.env.API_TOKEN);
    return event;
  },
  measure(event, { metrics }) {
    metrics.counter("seen", { kind: 'a"b' }).inc(2);
    metrics.gauge("level").set(event.level);
    metrics.timer("work").record(0.25);
    return event;
  },
  throw() {
    throw new Error(`no good: ${process.env.API_TOKEN}`); // throw
  },
  spin() {
    for (let turn = 0; ; turn++) Math.sqrt(turn); // spin
  },
  hoard() {
    for (;;) hoard.push(Array(100_000).fill(1.5)); // hoard
  },
  die: () => process.exit(7),
};

function handler(event, context) {
  calls += 1;
  return Object.hasOwn(actions, event.do) ? actions[event.do](event, context) : event;
}

const roles = {
  handler: { handler },
  factory: {
    create(_, { state }) {
      return (event, context) => {
        if (event.do) return handler(event, context);
        state.sum = (state.sum ?? 0) + event.n;
        return { sum: state.sum };
      };
    },
  },
  sink: {
    write(events) {
      if (events.some((event) => event.do === "throw")) throw new Error("refused");
      if (events[0].do === "outage" && ++calls < 5) throw Object.assign(new Error("down"), { retry: true });
      console.log("wrote", events.map((event) => event.n).join(" "));
    },
    teardown: () => console.log("stopped"),
  },
  source: {
    *read({ config }) {
      yield { n: 18446744073709551615n };
      yield [{ n: 2 }, { n: 3 }];
      if (config.fails) throw new Error("dried up");
    },
    teardown: () => console.log("stopped"),
  },
};

module.exports = { ...roles[process.env.ROLE], setup: () => (isSetUp = true) };
