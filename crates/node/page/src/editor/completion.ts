// Completion from the node's registry, its topics, and the fields of the last results.

import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { get } from "../api/client";
import type { Entry, Reference } from "../api/types";
import { flow } from "../flow/watch";
import { STRING } from "./language";

let reference: Reference | undefined;

const PARTS: Record<string, keyof Reference | undefined> = Object.assign(Object.create(null), {
  from: "sources",
  load: "sources",
  to: "sinks",
  save: "sinks",
  read: "readers",
  write: "writers",
});

const offer = ({ name, synopsis, summary }: Entry): Completion => ({
  label: name,
  info: `${synopsis}\n\n${summary}`,
});

/** The operator, connector or format whose options may follow these words. */
function owner(words: string[], all: Reference): Entry | undefined {
  const lead = words.findLastIndex((word) => PARTS[word]);
  if (lead < 0) return all.operators.find(({ name }) => name === words[0]);
  const [entries, word] = [all[PARTS[words[lead]!]!], words[lead + 1] ?? ""];
  const named = (wanted: string): Entry | undefined => entries.find(({ name }) => name === wanted);
  return named(word.split("://")[0]!) ?? named("file");
}

function choices(words: string[], typed: string, all: Reference, fields: string[]): Completion[] {
  const [first, last] = [words[0], words.at(-1) ?? ""];
  if (first === undefined) return all.operators.map(offer);
  if (typed.startsWith("-")) {
    const options = owner(words, all)?.options ?? [];
    return options.map(({ name, usage, doc }) => ({ label: `--${name}`, info: `${usage}\n\n${doc}` }));
  }
  if (PARTS[first]) return PARTS[last] ? all[PARTS[last]].map(offer) : [];
  if (first === "parse" && words.length === 2) return all.readers.map(offer);
  if (first === "subscribe" || first === "publish") {
    const topics = (words.length === 1 && flow.peek().value?.topics) || [];
    return topics
      .filter(({ name }) => /^[\w.-]+$/.test(name))
      .map(({ name }) => ({ label: name, detail: "topic" }));
  }
  return [
    ...fields.filter((name) => !name.includes("``")).map((label) => ({ label, detail: "field", boost: 1 })),
    ...all.functions.map((entry) => ({ ...offer(entry), apply: `${entry.name}(`, detail: "function" })),
  ];
}

export async function complete(
  context: CompletionContext,
  fields: string[],
): Promise<CompletionResult | null> {
  if (context.tokenBefore(["string", "comment"])) return null;
  const before = context.state.sliceDoc(0, context.pos);
  const bare = before.replace(new RegExp(`${STRING.source}|(?:^|\\s)//\\s.*|\\|\\|`, "g"), (found) =>
    found.includes("// ") ? " " : "_",
  );
  const stage = bare.split(/[|;]|(?<!\$)\{/).at(-1)!;
  const typed = /(?:(?<=\s)--?[\w-]*|[\w.]*)$/.exec(stage)![0];
  if (/^\d/.test(typed) || (typed === "" && !context.explicit)) return null;
  reference ??= await get<Reference>("reference").catch(() => undefined);
  if (!reference) return null;
  const words = stage
    .slice(0, stage.length - typed.length)
    .split(/\s+/)
    .filter(Boolean);
  return { from: context.pos - typed.length, options: choices(words, typed, reference, fields) };
}
