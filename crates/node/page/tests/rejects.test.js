import assert from "node:assert/strict";
import { MARKUP, downloadBy, reads, scenario, sees, showsMarkupAsText } from "./harness.js";
import { button, goTo, numbered, write } from "./support.js";

scenario("rejects are grouped with their bytes, and are tried, replayed or discarded", async (node, open) => {
  const damaged = Buffer.concat([Buffer.from('{"a":"'), Buffer.from([0xff, 0xfe])]);
  const cutOff = `{"a":${JSON.stringify(MARKUP)}`;
  node.write(
    "in.json",
    Buffer.concat([
      Buffer.from(`{"n":0}\nx=0 n=1\nx=0 n=2\nx=0 n=3\n${cutOff}\n{"n":4}\n`),
      damaged,
      Buffer.from('\n{"n":5}\n'),
    ]),
  );
  await node.start({ p: "// é\nfrom in.json --follow\n| select n\n| to out.json\n" });
  const page = await open();
  await goTo(page, "Rejects");
  const [counts, letters] = [page.locator(".groups b"), page.getByRole("region", { name: "Original bytes" })];
  await sees(page, "5 rejects, for");
  await sees(letters, "x=0 n=3");

  const editor = page.getByRole("textbox", { name: "replay" });
  await reads(editor.locator(".cm-line"), ["// é", "read json", "| select n", "| to out.json"]);
  await write(page, "read kv | select n | to mended.json");
  await button(page, "Try").click();
  await reads(page.getByRole("gridcell"), ["1", "2", "3"]);
  assert.equal(node.read("mended.json"), "");
  await button(page, "Replay 3").click();
  await sees(page, "Replayed 3 rejects.");
  assert.equal(
    node.read("mended.json"),
    numbered(3, (n) => ({ n: n + 1 })),
  );

  await reads(counts, ["2"]);
  await showsMarkupAsText(page, letters);
  await sees(letters, "7b 22 61 22 3a 22 ff fe");
  const bytes = await downloadBy(page, button(letters, "Download the bytes").first());
  assert.deepEqual(bytes.subarray(0, damaged.length), damaged);
  await button(page, "Discard…").click();
  await button(page.getByRole("dialog"), "Discard").click();
  await sees(page, "No rejects are waiting");
  assert.equal(node.weir(["rejects", "list"]), "");
});
