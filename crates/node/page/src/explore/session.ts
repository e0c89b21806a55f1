// What Explore holds. It outlasts a visit to another view.

import { effect, signal } from "@preact/signals";
import { trialBody } from "../api/client";
import { Run } from "../api/run";
import { token } from "../api/token";
import { show } from "../parts/route";

const KEY = "weir.draft";
const LARGEST_FILE = 1000 << 20;

export interface Outing {
  run: Run;
  /** What was run, which the editor may no longer hold. */
  pipeline: string;
  file: File | null;
  /** The stage that is shown, unless it is the last. */
  stage?: number;
  /** The run to the end, whose counts go on beyond that stage. */
  whole: Run;
}

export const text = signal(sessionStorage.getItem(KEY) ?? "");
export const file = signal<File | null>(null);
/** The pipeline of the stack that the text has come from. */
export const origin = signal("");
export const outing = signal<Outing | null>(null);
/** Why the last file was not taken. */
export const refusal = signal("");

function replace(next: Outing | null): void {
  outing.peek()?.run.cancel();
  outing.value = next;
  refusal.value = "";
}

export function run(): void {
  const pipeline = text.value.trim() === "" && file.value ? "from stdin" : text.value;
  if (pipeline.trim() === "") return;
  const whole = new Run("trials", trialBody({ pipeline }, file.value));
  replace({ run: whole, whole, pipeline, file: file.value });
}

/** Runs the same again, as far as this stage. */
export function showStage(last: Outing, stage: number): void {
  replace({
    ...last,
    stage,
    run: new Run("trials", trialBody({ pipeline: last.pipeline, stage }, last.file)),
  });
}

export function takeFile(given: File | undefined): void {
  if (!given) return;
  if (given.size > LARGEST_FILE) {
    refusal.value = `${given.name} is larger than the limit of 1000 MiB. Put it on the node's machine, and read it with \`from\`.`;
    return;
  }
  file.value = given;
  run();
}

function reset(pipeline: string, name: string): void {
  [text.value, origin.value, file.value] = [pipeline, name, null];
  replace(null);
}

export function explore(pipeline: string, name = ""): void {
  reset(pipeline, name);
  show("explore");
}

effect(() => sessionStorage.setItem(KEY, text.value));
effect(() => void (token.value || reset("", "")));
