import assert from "node:assert/strict";
import { reads, scenario, sees } from "./harness.js";
import { SECRET, button, freePort, goTo, until } from "./support.js";

scenario(
  "without the token the page shows nothing, and with it the token stays out of the address",
  async (node, open) => {
    await node.start({ payroll: "subscribe t | discard" });
    const page = await open({ link: "#/flow" });
    const isLocked = async () => {
      await sees(page, "This node needs its token");
      assert.doesNotMatch(await page.content(), /payroll|subscribe|Explore/);
    };
    await isLocked();
    for (const wrong of ["0123456789abcdef", "ключ"]) {
      await page.getByLabel("Token").fill(wrong);
      await Promise.all([page.waitForResponse(/api\/v1\/flow/), page.keyboard.press("Enter")]);
      await sees(page, "That is not this node's token");
      await isLocked();
    }
    await page.goto(`${node.address}/#token=${node.token}`);
    await sees(page, "payroll");
    await page.reload();
    await sees(page, "payroll");
    assert.ok(!page.url().includes(node.token));
    assert.deepEqual(await page.context().cookies(), []);
    await button(page, "Forget the token").click();
    await page.reload();
    await isLocked();
  },
);

scenario("the policy lets no text become markup or a script", async (node, open) => {
  await node.start();
  const page = await open();
  await sees(page, "Try a pipeline");
  const policy = (await fetch(node.address)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/);
  page.removeAllListeners("console");
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>x</b>")),
    /TrustedHTML/,
  );
});

scenario("no secret is in a pipeline's text, and its stars cannot be saved", async (node, open) => {
  const port = await freePort();
  await node.start({
    spelt: `subscribe t | to http://ann:opensesame@127.0.0.1:${port}/`,
    "looked-up": 'from ${secret("API_KEY")}.json | discard',
  });
  await node.push("t", '{"n":1}');
  const page = await open();
  const answers = [];
  page.on("response", (answer) => answers.push(answer.text().catch(() => "")));
  await sees(page, /looked-up .* has failed/);
  await button(page, /spelt .* is stalled/).click();
  await page.getByRole("radio", { name: "Text" }).check();
  await sees(page.getByRole("textbox", { name: "The pipeline's text" }), "ann:***");
  const shown = await page.content();
  await button(page, "Open in Explore").click();
  await button(page, "Save as a pipeline").click();
  await button(page, "Replace").click();
  await sees(page, "the text has stars");
  assert.doesNotMatch(
    [shown, await page.content(), ...(await Promise.all(answers))].join(),
    new RegExp(`opensesame|${SECRET}`),
  );
  assert.match(node.read("pipelines/spelt.weir"), /opensesame/);
});

scenario(
  "every view has an empty state that fits a phone, in light and dark, and a lost node is noticed",
  async (node, open) => {
    await node.start();
    const page = await open({ viewport: { width: 360, height: 700 }, colorScheme: "dark" });
    await reads(page.locator("[aria-current]"), [" Explore"]);
    const views = {
      Flow: "This node has no stack",
      Rejects: "No rejects",
      State: "The index is empty",
      Explore: "Try a pipeline",
    };
    for (const [view, text] of Object.entries(views)) {
      await goTo(page, view);
      await sees(page, text);
      assert.equal(
        await page.evaluate(() =>
          Math.max(document.body.scrollWidth, document.querySelector("main").scrollWidth),
        ),
        360,
      );
    }
    const isDark = () =>
      page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128);
    assert.ok(await isDark());
    await button(page, "Switch between light and dark").press("Enter");
    await page.reload();
    await sees(page, "Try a pipeline");
    await until(async () => !(await isDark()));
    node.process.kill();
    await sees(page, "The node does not answer");
  },
);
