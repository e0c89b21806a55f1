// One event, indented and coloured, with every key and value as it is spelled.

import { type Node, parseTree } from "jsonc-parser";
import type { ComponentChildren, VNode } from "preact";
import { visible } from "../parts/format";
import { spelling } from "./json";

/** A longer event is shown on one line and without colours, which a browser can still lay out. */
const LONGEST_INDENTED = 200_000;

function print(node: Node, json: string, indent: string, kind: string = node.type): ComponentChildren {
  const children = node.children ?? [];
  if (node.type === "property") {
    return [print(children[0]!, json, indent, "key"), ": ", print(children[1]!, json, indent)];
  }
  if (children.length === 0) return <span class={`is-${kind}`}>{visible(spelling(node, json))}</span>;
  const [open, close] = node.type === "array" ? "[]" : "{}";
  const deeper = `${indent}  `;
  const lines = children.map((child, index) => [index > 0 ? "," : "", deeper, print(child, json, deeper)]);
  return [open, lines, indent, close];
}

export function EventView({ json }: { json: string }): VNode {
  return (
    <pre class="event" tabIndex={0}>
      {json.length > LONGEST_INDENTED ? visible(json) : print(parseTree(json)!, json, "\n")}
    </pre>
  );
}
