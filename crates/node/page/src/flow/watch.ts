// The stack as it is now, and its counts over the last minutes.

import { signal } from "@preact/signals";
import { get } from "../api/client";
import { type Polled, poll } from "../api/polling";
import type { Flow, Stage } from "../api/types";

const PAUSE_MS = 1000;
const KEPT_SECONDS = 300;
/** A rate is the mean over this many samples. */
const SMOOTHING = 3;

export type Sample = Pick<Stage, "received" | "sent" | "rejected" | "busy_seconds" | "lag_seconds"> & {
  time: number;
  unread: number;
};

export const flow = signal<Polled<Flow>>({});
let samples = new Map<string, Sample[]>();

export function unreadBy(now: Flow, subscriber: string): number {
  return Object.hasOwn(now.unread_bytes, subscriber) ? now.unread_bytes[subscriber]! : 0;
}

function record(now: Flow): void {
  const [time, earlier] = [Date.now() / 1000, samples];
  samples = new Map();
  for (const { name, stages } of now.pipelines) {
    for (const [stage, { received, sent, rejected, busy_seconds, lag_seconds }] of stages.entries()) {
      const key = `${name} ${stage}`;
      const kept = (earlier.get(key) ?? []).filter((sample) => sample.time > time - KEPT_SECONDS);
      const sample = {
        time,
        received,
        sent,
        rejected,
        busy_seconds,
        lag_seconds,
        unread: unreadBy(now, name),
      };
      // A pipeline that is changed counts from zero again.
      samples.set(key, busy_seconds < (kept.at(-1)?.busy_seconds ?? 0) ? [sample] : [...kept, sample]);
    }
  }
}

/** Returns what ends the watch, and forgets all. */
export function watch(): () => void {
  const stop = poll(
    () => get<Flow>("flow"),
    PAUSE_MS,
    (news) => {
      if (news.value && !news.failure) record(news.value);
      flow.value = news;
    },
  );
  return () => {
    stop();
    [samples, flow.value] = [new Map(), {}];
  };
}

export function historyOf(pipeline: string, stage: number): Sample[] {
  return samples.get(`${pipeline} ${stage}`) ?? [];
}

/** How fast a count grew up to one of the samples, for each second. */
export function rateOf(history: Sample[], count: keyof Sample, index = history.length - 1): number | null {
  const [from, to] = [history[Math.max(0, index - SMOOTHING)], history[index]];
  return from && to && to.time > from.time ? (to[count] - from[count]) / (to.time - from.time) : null;
}
