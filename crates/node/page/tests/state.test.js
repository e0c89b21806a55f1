import { MARKUP, reads, scenario, sees, showsMarkupAsText } from "./harness.js";
import { button, goTo, lines } from "./support.js";

scenario("the index is a grid of hosts and services that follows their states", async (node, open) => {
  await node.start({ p: "subscribe checks | index" });
  const check = (host, service, state) => ({ host, service, state, metric: 1 });
  await node.push(
    "checks",
    lines([check("web-10", "cpu", "ok"), check("web-9", "disk", "warning"), check(MARKUP, "cpu", "odd")]),
  );
  const page = await open();
  await goTo(page, "State");
  await reads(page.locator(".grid h3"), [MARKUP, "web-9", "web-10"]);
  await showsMarkupAsText(page);
  await reads(page.locator(".tile.good"), ["cpu1ok"]);

  await node.push("checks", '{"host":"web-10","service":"cpu","state":"critical","metric":9007199254740993}');
  await reads(page.locator(".tile.bad"), ["cpu9007199254740993critical"]);
  await button(page, "1 critical").click();
  await reads(page.locator(".grid h3"), ["web-10"]);
  await button(page, /^cpu/).press("Enter");
  await sees(page.getByRole("complementary"), '"metric": 9007199254740993');

  await page.getByLabel("Filter the index").fill('service == "disk"');
  await page.keyboard.press("Enter");
  await reads(page.locator(".tile"), ["disk1warning"]);
  await page.getByLabel("Filter the index").fill("service ==");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("alert"), "`where` is not valid");
});
