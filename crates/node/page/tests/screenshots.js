// Serves a busy stack and photographs each view: `WEIR=PATH node tests/screenshots.js FOLDER`.

import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Node, button, freePort, goTo, launch, lines, numbered, run, visit, write } from "./support.js";

const pick = (choices) => choices[Math.floor(Math.random() ** 2 * choices.length)];
const HOSTS = ["web-1", "web-2", "web-3", "api-1", "api-2", "db-1", "db-2", "cache-1", "queue-1", "edge-1"];

function request(time) {
  const status = pick([200, 200, 200, 200, 304, 404, 401, 500]);
  return {
    time: new Date(time).toISOString(),
    host: pick(HOSTS.slice(0, 5)),
    src: {
      ip: `${pick(["10.0.4", "203.0.113", "198.51.100"])}.${pick([7, 12, 31, 64, 98, 140, 201])}`,
      port: 32768 + Math.floor(Math.random() * 28000),
    },
    method: pick(["GET", "GET", "POST", "PUT"]),
    path: pick(["/", "/api/orders", "/login", "/api/search", "/static/app.js", "/admin"]),
    status,
    bytes: Math.floor(Math.random() ** 3 * 90000),
  };
}

const [node, port, dead] = [new Node(), await freePort(), await freePort()];
const day = (n) => Date.now() - 8.64e7 * (1 - n / 60000 + 0.09 * Math.sin((n / 60000) * 2 * Math.PI));
node.weir(
  ["import"],
  numbered(60000, (n) => request(day(n))),
);
const checks = HOSTS.flatMap((host) =>
  ["cpu", "memory", "disk /", "load", "latency p99", "errors", "connections", "swap"].map((service) => {
    const metric = Math.round(Math.random() ** 1.5 * 100) / 100;
    return {
      host,
      service,
      state: metric > 0.95 ? "critical" : metric > 0.82 ? "warning" : "ok",
      metric,
      tags: ["production"],
    };
  }),
);
node.weir(["index"], lines(checks));
await node.start({
  ingest: `from tcp :${port} --listen\n| where path != "/static/app.js"\n| set internal = src.ip in 10.0.0.0/8\n| publish requests`,
  archive: "subscribe requests | drop internal | to archive/${host}.json.zst",
  errors: `subscribe requests\n| where status >= 500\n| fork { import }\n| to http://127.0.0.1:${dead}/ingest`,
  "brute-force":
    "subscribe requests | where status == 401 | window 2s { summarize n = count() by src.ip } | where n > 3 | to alerts.json",
});
await sleep(1000);
const socket = connect(port, "127.0.0.1");
socket.write('{"time":"2026-01-31T12:00:00Z","host":"web-2","path":"/api/ord\n'.repeat(14));
socket.write("<134>Jan 31 12:00:07 edge-1 haproxy[812]: backend api has no server available\n".repeat(37));
const feed = setInterval(
  () => socket.write(numbered(Math.round(120 + 50 * Math.sin(Date.now() / 2500)), () => request(Date.now()))),
  100,
);

const browser = await launch();
const looks = { wide: {}, dark: { colorScheme: "dark" }, narrow: { viewport: { width: 400, height: 820 } } };
try {
  const visits = await Promise.all(
    Object.entries(looks).map(async ([look, options]) => ({
      look,
      ...(await visit(browser, node, options)),
    })),
  );
  await sleep(30_000);
  for (const { look, page, faults } of visits) {
    const shoot = async (name) => {
      await sleep(1200);
      await page.screenshot({ path: `${process.argv[2]}/${name}-${look}.png` });
    };
    await shoot("graph");
    await button(page, /^set internal/).click();
    await shoot("flow");
    await goTo(page, "Explore");
    await shoot("start");
    await run(
      page,
      'export\n| where status < 500 and path != "/"   // what was served\n| set internal = src.ip in 10.0.0.0/8',
    );
    await page.getByText(/events in/).waitFor();
    await page.getByRole("row").nth(3).click();
    await button(page, /^path/).click();
    await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
    await shoot("explore");
    await run(page, "export | summarize bytes = sum(bytes) by src.ip");
    await page.getByRole("radio", { name: "Chart" }).check();
    await page.getByRole("textbox", { name: "Pipeline" }).press("End");
    await page.keyboard.type(" | so");
    await shoot("chart");
    await goTo(page, "Rejects");
    await write(page, "read syslog | publish logs");
    await button(page, "Try").click();
    await shoot("rejects");
    await goTo(page, "State");
    await button(page, /^load/).first().click();
    await shoot("state");
    await button(page, "Forget the token").click();
    await shoot("token");
    faults.forEach((fault) => console.error(fault));
    await page.close();
  }
} finally {
  clearInterval(feed);
  socket.destroy();
  await browser.close();
  await node.stop();
}
