import assert from "node:assert/strict";
import { createServer } from "node:http";
import { MARKUP, reads, scenario, sees, showsMarkupAsText } from "./harness.js";
import { button, freePort, lines, numbered, until } from "./support.js";

scenario(
  "the graph shows rates, and a stalled sink with its cause and backlog until it recovers",
  async (node, open) => {
    const port = await freePort();
    await node.start({
      first: "subscribe raw | where n >= 0 | publish clean",
      second: `subscribe clean | fork { to out.json } | to http://127.0.0.1:${port}/`,
    });
    const page = await open();
    await reads(page.locator(".box strong"), ["raw", "first", "clean", "second", ...(await sinksOf(page))]);
    assert.deepEqual((await sinksOf(page)).sort(), ["file", "http"]);
    assert.equal(await page.locator(".canvas g").count(), 5);
    await until(async () => {
      await node.push("raw", numbered(10));
      return /[1-9].*\/s/.test(await button(page, /^where n/).textContent());
    });
    await sees(page.locator(".box.end.troubled"), /connection refused/i);
    await sees(page.locator(".label"), /B behind/);
    await reads(page.locator(".box.troubled .pill"), ["stalled"]);
    await button(page, /second › to http.* is stalled: connection refused/).click();
    await page.getByRole("img", { name: "Waiting on disk" }).locator("canvas").waitFor();

    const server = createServer((request, answer) => request.resume().on("end", () => answer.end())).listen(
      port,
      "127.0.0.1",
    );
    try {
      await sees(page, "2 pipelines");
      assert.equal(await page.locator(".troubled, .alarm").count(), 0);
    } finally {
      server.close().closeAllConnections();
    }
  },
);

async function sinksOf(page) {
  await page.locator(".box.end").first().waitFor();
  return page.locator(".box.end strong").allTextContents();
}

scenario("a stage and a topic have charts and a tap that filters, by keyboard too", async (node, open) => {
  await node.start({ p: "subscribe t | set seen = true | to out.json" });
  const page = await open();
  const tap = page.getByRole("region", { name: "Tap" });
  await button(page, /^set seen/).press("Enter");
  await page.getByRole("img", { name: "Events each second" }).locator("canvas").waitFor();
  await sees(tap, "Waiting for events");
  await node.push("t", `{"id":18446744073709551615,"text":${JSON.stringify(MARKUP)}}`);
  await showsMarkupAsText(page, tap);
  await sees(tap, /id 18446744073709551615.*seen true/);

  const filter = async (condition) => {
    await tap.getByRole("textbox").fill(condition);
    await page.keyboard.press("Enter");
  };
  await filter("n >");
  await sees(tap, "`where` is not valid");
  await filter("n == 2");
  await sees(tap, "Those that meet the condition");
  await node.push("t", numbered(4));
  await reads(tap.getByRole("listitem"), ["n 2seen true"]);

  await button(page, "Pause").click();
  await reads(page.locator(".box .pill"), ["paused"]);
  await button(page, "Topic t").click();
  await sees(tap, "They appear here");
  await node.push("t", lines([{ n: 9 }]));
  await reads(tap.getByRole("listitem"), ["n 9"]);
  await sees(page.locator(".label"), /B behind/);
  await page.keyboard.press("Escape");
  await tap.waitFor({ state: "detached" });
});

scenario("a failed source and a mistake in the stack's files are shown", async (node, open) => {
  await node.start({ p: "from missing.json | to out.json" });
  const page = await open();
  await sees(page.locator(".box.end.troubled"), "missing.json");
  await button(page, /p › from missing.json has failed/).waitFor();
  node.write("pipelines/q.weir", "subscribe t | sotr");
  await sees(page.getByRole("alert"), "did you mean `sort`");
});
