// Events' times, and buckets of them.

import type { Cell } from "./json";

export const TIME_FIELDS = [
  "ts",
  "timestamp",
  "@timestamp",
  "time",
  "window_start",
  "Timestamp",
  "Time",
  "TIMESTAMP",
  "TIME",
];

const STEPS = [
  0.001, 0.01, 0.1, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
];
const DAY = 86_400;
const MOST_BUCKETS = 120;

/** In seconds. A number's size tells whether it counts those, or thousandths, millionths or billionths. */
export function timeOf(cell: Cell | undefined): number | undefined {
  let seconds = NaN;
  if (cell?.kind === "number") {
    seconds = Number(cell.text);
    for (let unit = 0; unit < 3 && Math.abs(seconds) >= 1e11; unit++) seconds /= 1000;
  } else if (cell?.kind === "string" && /^\d{4}-\d\d-\d\d/.test(cell.text)) {
    // With no zone, it is drawn where it reads.
    seconds =
      Date.parse(
        /:[\d.]+$/.test(cell.text) && !/[+-]\d\d:\d\d$/.test(cell.text) ? `${cell.text}Z` : cell.text,
      ) / 1000;
  }
  return Math.abs(seconds) < 1e11 ? seconds : undefined;
}

export interface Buckets {
  step: number;
  starts: number[];
  indexOf: (time: number) => number;
}

/** There must be a time. */
export function bucketsFor(times: number[]): Buckets {
  const [first, last] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))];
  const least = (last - first) / MOST_BUCKETS;
  const step = STEPS.find((length) => length >= (least || 1)) ?? Math.ceil(least / DAY) * DAY;
  const offset = Math.floor(first / step);
  const indexOf = (time: number): number => Math.floor(time / step) - offset;
  return {
    step,
    indexOf,
    starts: Array.from({ length: indexOf(last) + 1 }, (_, index) => (offset + index) * step),
  };
}
