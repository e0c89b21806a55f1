// What every test of the page has: a browser, a node of its own, and a check that the page had no fault.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { Node, launch, until, visit } from "./support.js";

/** It would run if it were taken for markup. */
export const MARKUP = '<img src="x" onerror="document.title=1"><b id="injected">bold</b>';

const browser = await launch();
after(() => browser.close());

/** `body` gets a node that is not started yet, and what opens its page. */
export function scenario(title, body) {
  test(title, async () => {
    const [node, visits] = [new Node(), []];
    const open = async (options) => {
      visits.push(await visit(browser, node, options));
      return visits.at(-1).page;
    };
    try {
      await body(node, open);
      assert.deepEqual(
        visits.flatMap(({ faults }) => faults),
        [],
      );
    } finally {
      await Promise.all(visits.map(({ page }) => page.close()));
      await node.stop();
    }
  });
}

export const sees = (scope, text) => scope.getByText(text).first().waitFor();

/** Waits for these elements to have these texts. */
export async function reads(elements, expected) {
  let texts;
  const matches = async () =>
    JSON.stringify((texts = await elements.allTextContents())) === JSON.stringify(expected);
  await until(matches).catch(() => assert.deepEqual(texts, expected));
}

export async function showsMarkupAsText(page, scope = page) {
  await sees(scope, "<img src=");
  assert.equal(await page.locator("#injected, img[src=x]").count(), 0);
}

export async function downloadBy(page, control) {
  const [download] = await Promise.all([page.waitForEvent("download"), control.click()]);
  return readFileSync(await download.path());
}
