import assert from "node:assert/strict";
import { MARKUP, downloadBy, reads, scenario, sees, showsMarkupAsText } from "./harness.js";
import { button, numbered, run, until, write } from "./support.js";

const cells = (page) => page.getByRole("gridcell");

async function drop(page, name, text) {
  const dataTransfer = await page.evaluateHandle(
    ([name, text]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], name));
      return transfer;
    },
    [name, text],
  );
  await page.getByRole("textbox", { name: "Pipeline" }).dispatchEvent("drop", { dataTransfer });
}

scenario("the editor colours, completes from the registry, and points at a mistake", async (node, open) => {
  await node.start();
  const page = await open();
  const editor = page.getByRole("textbox", { name: "Pipeline" });
  for (const [typed, offered] of [
    ["from kaf", "kafka"],
    ["from a.csv read csv --sep", "--separator"],
    ["export | where is_priv", "is_private"],
    ["export | summ", "summarize"],
  ]) {
    await write(page, typed);
    await page.keyboard.press("Control+Space");
    await page.getByRole("option", { name: offered }).waitFor();
  }
  await page.getByRole("option", { name: "summarize" }).click();
  await reads(editor, ["export | summarize"]);

  await write(page, 'export | where a == "😀é" | sotr n');
  await reads(page.locator(".cm-lintRange-error"), ["sotr"]);
  await sees(page.locator(".mistake"), "did you mean `sort`");
  const colourOf = (text) =>
    editor.getByText(text, { exact: true }).evaluate((span) => getComputedStyle(span).color);
  assert.equal(await colourOf("export"), await colourOf("where"));
  assert.notEqual(await colourOf("where"), await colourOf('"😀é"'));
  await page.keyboard.press("Control+Enter");
  await sees(page.getByRole("alert"), "The pipeline cannot run");
});

scenario(
  "a dropped file's events are shown and downloaded exactly, and markup stays text",
  async (node, open) => {
    await node.start();
    const page = await open();
    const markup = JSON.stringify(MARKUP);
    const events = `{"z":1.50,"10":18446744073709551617,"2":1e3,"__proto__":{"a":"=1+1"},${markup}:${markup}}\n{"z":-0,"z":"\\u202eb\\n","10":18446744073709551616}\n`;
    await drop(page, "odd.json", events);
    await reads(cells(page), [
      "1.50",
      "18446744073709551617",
      "1e3",
      "=1+1",
      MARKUP,
      "\\u202eb\\n",
      "18446744073709551616",
      "",
      "",
      "",
    ]);
    await page.getByRole("treegrid").press("ArrowDown");
    await page.keyboard.press("Enter");
    await reads(page.locator(".event"), [
      '{\n  "z": -0,\n  "z": "\\u202eb\\n",\n  "10": 18446744073709551616\n}',
    ]);
    await button(page, /^10/).click();
    await sees(page.locator("dl"), /Least18446744073709551616.*Greatest18446744073709551617/);
    await button(page, /<img/).click();
    await showsMarkupAsText(page, page.locator(".bars"));

    assert.equal(String(await downloadBy(page, button(page, "Download as JSON"))), events);
    const csv = String(await downloadBy(page, button(page, "Download as CSV")));
    assert.equal(csv, node.weir(["write csv"], events));
    assert.match(csv, /1\.50,18446744073709551617,1e3,'=1\+1/);

    await run(page, "where n > 1");
    await drop(page, "table.csv", "n\n1\n2\n3,4\n");
    await reads(cells(page), ["2"]);
    await sees(page, "rejected table.csv:4");
    await button(page, "Save as a pipeline").click();
    await page.getByLabel("Name").fill("mine");
    assert.equal(String(await downloadBy(page, button(page, "Download"))), "where n > 1\n");
  },
);

scenario(
  "the store's events get statistics, a histogram and charts, after any operator",
  async (node, open) => {
    const event = (n) => ({
      time: new Date(Date.UTC(2026, 0, 31, 12, n)).toISOString(),
      host: n < 7 ? "a" : "b",
      n,
    });
    node.weir(["import"], numbered(10, event));
    await node.start();
    const page = await open();
    await run(page, "export | set m = n * 2 | where m > 4 | summarize total = sum(m) by host");
    await reads(cells(page), ["a", "36", "b", "48"]);
    await reads(page.locator(".stages button small"), ["10", "10", "7", "2", "2"]);
    await page.getByRole("radio", { name: "Chart" }).check();
    await reads(page.getByRole("table", { name: "The sum of total by host" }).getByRole("cell"), [
      "b",
      "48",
      "a",
      "36",
    ]);

    await button(page, /^where m/).click();
    await sees(page, "7 events in");
    await page.getByLabel("Grouping field").selectOption("time");
    await page
      .getByRole("img", { name: /Events by time/ })
      .locator("canvas")
      .waitFor();
    await page.getByRole("radio", { name: "Table" }).check();
    await page.getByLabel("Show the column time").uncheck();
    await reads(page.getByRole("row").nth(1).getByRole("gridcell"), ["a", "3", "6"]);
    await button(page, /^host/).click();
    await reads(page.locator(".statistics").getByRole("cell"), ["a", "4", "b", "3"]);
    await page
      .getByRole("img", { name: "Events for each 5 s of time" })
      .locator(".u-over")
      .hover({ position: { x: 1, y: 20 } });
    await sees(page.locator("figcaption"), /2026-01-31 12:03:00events 1/);
  },
);

scenario("an operator that has many steps is shown once", async (node, open) => {
  node.write("a.json", numbered(3));
  const pipeline = "from a.json | normalize ecs | if n > 0 { top n | head 1 } | discard";
  await node.start({ p: pipeline });
  const page = await open();
  const operators = ["normalize ecs", "if n > 0", "top n", "head 1", "discard"];
  await reads(page.locator(".pipeline code"), operators);
  await page.getByRole("link", { name: "Explore" }).click();
  await run(page, pipeline);
  await reads(page.locator(".stages code"), ["from a.json", ...operators]);
  await button(page, /^normalize/).click();
  await sees(page, "3 events in");
});

scenario("a topic streams until it is cancelled, and the text is saved as a pipeline", async (node, open) => {
  await node.start({ other: "subscribe t | discard" });
  const page = await open();
  await page.getByRole("link", { name: "Explore" }).press("Enter");
  await run(page, "subscribe t | where n > 0 | to out.json");
  await sees(page, "Waiting for events");
  await node.push("t", numbered(2));
  await reads(cells(page), ["1"]);
  await node.push("t", numbered(3));
  await reads(cells(page), ["1", "1", "2"]);
  await Promise.all([page.waitForEvent("requestfailed"), button(page, "Cancel").click()]);
  await sees(page, "3 events until cancelled");
  assert.equal(node.read("out.json"), "");

  await button(page, "Save as a pipeline").click();
  await page.getByLabel("Name").fill("kept");
  await page.keyboard.press("Enter");
  await page.getByRole("group", { name: "Pipeline kept" }).waitFor();
  assert.equal(node.read("pipelines/kept.weir"), "subscribe t | where n > 0 | to out.json\n");
  await node.push("t", '{"n":7}');
  await until(() => node.read("out.json").includes('{"n":7}'));
});

scenario("a column that is scrolled into sight has its values under its heading", async (node, open) => {
  await node.start();
  const page = await open();
  await drop(
    page,
    "wide.json",
    numbered(1, () =>
      Object.fromEntries(Array.from({ length: 24 }, (_, n) => [`field_number_${n}`, `value ${n}`])),
    ),
  );
  const heading = page.getByRole("columnheader", { name: "field_number_23" });
  await heading.scrollIntoViewIfNeeded();
  await reads(cells(page).last(), ["value 23"]);
  assert.equal((await cells(page).last().boundingBox()).x, (await heading.boundingBox()).x);
  assert.ok((await cells(page).count()) < 24);
});

scenario("only the rows in sight are drawn, and a result past the limit says so", async (node, open) => {
  node.write("many.json", numbered(500_001));
  await node.start();
  const page = await open();
  await run(page, "from many.json");
  await sees(page, "The page holds no more");
  await sees(page, "500,000 events");
  await page.getByRole("treegrid").press("End");
  await reads(cells(page).last(), ["499999"]);
  assert.ok((await page.getByRole("row").count()) < 100);
});
