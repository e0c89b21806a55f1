// The index's events, by host and service.

import { findNodeAtLocation, parseTree } from "jsonc-parser";
import { call } from "../api/client";
import { fieldsOf, shown, spelling } from "../events/json";

const MOST_ENTRIES = 5000;

/** From the worst to the best. */
export const TONES = ["bad", "warn", "other", "good"] as const;

export interface Entry {
  /** The same from one answer to the next. */
  key: string;
  host: string;
  service: string;
  state: string;
  tone: (typeof TONES)[number];
  metric?: string;
  json: string;
}

export interface Index {
  total: number;
  entries: Entry[];
}

function toneOf(state: string): Entry["tone"] {
  if (/^(?:ok|up|good|normal|resolved)$/i.test(state)) return "good";
  if (/^warn(?:ing)?$/i.test(state)) return "warn";
  return /^(?:crit(?:ical)?|err(?:or)?|fail(?:ed|ure)?|down|firing|fatal)$/i.test(state) ? "bad" : "other";
}

export async function readIndex(where: string): Promise<Index> {
  const answer = await (await call("index", { query: { where, limit: MOST_ENTRIES } })).text();
  const [tree, seen] = [parseTree(answer)!, new Map<string, number>()];
  const entries = findNodeAtLocation(tree, ["events"])!.children!.map((node) => {
    const json = spelling(node, answer);
    const fields = fieldsOf(json);
    const text = (name: string): string | undefined => {
      const cell = fields.get(name);
      return cell && cell.kind !== "null" ? shown(cell) : undefined;
    };
    const [host, service, state] = [
      text("host") ?? "no host",
      text("service") ?? "no service",
      text("state") ?? "no state",
    ];
    // An index with other keys may have several events for one pair.
    const pair = JSON.stringify([host, service]);
    seen.set(pair, (seen.get(pair) ?? 0) + 1);
    return {
      key: pair + seen.get(pair),
      host,
      service,
      state,
      tone: toneOf(state),
      metric: text("metric"),
      json,
    };
  });
  const { compare } = new Intl.Collator("en", { numeric: true });
  entries.sort((a, b) => compare(a.host, b.host) || compare(a.service, b.service));
  return { total: findNodeAtLocation(tree, ["total"])!.value, entries };
}
