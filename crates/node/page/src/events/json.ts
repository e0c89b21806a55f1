// Reading an event's JSON with nothing lost. `JSON.parse` would round numbers, sort some keys and drop repeated ones.

import { type Node, parseTree } from "jsonc-parser";
import { visible } from "../parts/format";

export type Kind = "string" | "number" | "boolean" | "null" | "array" | "object";

export interface Cell {
  kind: Kind;
  /** A string's content, or any other value as it is spelled. */
  text: string;
}

/** By dotted name. */
export type Fields = Map<string, Cell>;

export const spelling = (node: Node, json: string): string =>
  json.slice(node.offset, node.offset + node.length);

const nameOf = (key: string): string => (/^[\w@-]+$/.test(key) ? key : `\`${key.replaceAll("`", "``")}\``);

function flatten(record: Node, json: string, lead: string, fields: Fields): Fields {
  for (const property of record.children ?? []) {
    const [key, value] = property.children as [Node, Node];
    const name = lead + nameOf(key.value);
    if (value.type === "object" && value.children?.length) {
      flatten(value, json, `${name}.`, fields);
    } else {
      fields.set(name, {
        kind: value.type as Kind,
        text: value.type === "string" ? value.value : spelling(value, json),
      });
    }
  }
  return fields;
}

export function fieldsOf(json: string): Fields {
  return flatten(parseTree(json)!, json, "", new Map());
}

/** For one line of the page. */
export function shown({ text }: Cell, longest = 200): string {
  return text === "" ? '""' : visible(text.length > longest ? `${text.slice(0, longest)}…` : text);
}
