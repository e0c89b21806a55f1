// Shows a file's events in Explore, scrolls through them, and prints each frame's length. `bench/run --scroll` runs it.

import assert from "node:assert/strict";
import { Node, launch, run, visit } from "./support.js";

const FRAMES = 240;

/** Runs in the page. A frame counts only if it has rows in the middle of the table. */
async function scroll(table, { pixels, frames }) {
  const { left, top, height } = table.getBoundingClientRect();
  const nextFrame = () => new Promise(requestAnimationFrame);
  const lengths = [];
  let last = await nextFrame();
  while (lengths.length < frames) {
    table.scrollTop += pixels ?? (table.scrollHeight - table.scrollTop) / (frames - lengths.length + 1);
    let now;
    do now = await nextFrame();
    while (!document.elementFromPoint(left + 40, top + height / 2).closest(".row"));
    lengths.push(now - last);
    last = now;
  }
  return lengths;
}

const [node, browser] = [await new Node().start(), await launch()];
try {
  const { page, faults } = await visit(browser, node);
  await run(page, `from '${process.argv[2]}'`);
  const summary = await page.locator(".summary[role=status]").textContent();
  const [table, frames] = [page.getByRole("treegrid"), {}];
  frames["At once, while statistics are gathered"] = await table.evaluate(scroll, {
    pixels: 60,
    frames: FRAMES,
  });
  await page.locator(".fields[aria-busy=false]").waitFor();
  frames["60 pixels a frame"] = await table.evaluate(scroll, { pixels: 60, frames: FRAMES });
  frames["To the end, with all rows new in each frame"] = await table.evaluate(scroll, { frames: FRAMES });
  assert.deepEqual(faults, []);
  const columns = await page.getByRole("columnheader").count();
  console.log(JSON.stringify({ summary, columns, frames, browser: `Chromium ${browser.version()}` }));
} finally {
  await browser.close();
  await node.stop();
}
