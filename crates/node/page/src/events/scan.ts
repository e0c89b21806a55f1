import { useEffect, useMemo, useState } from "preact/hooks";
import { type Fields, fieldsOf } from "./json";

export interface Gatherer {
  add(fields: Fields): void;
}

/** Short enough to leave each frame time for scrolling. */
const SLICE_MS = 6;
const REDRAW_MS = 300;

/** Lets the browser draw and listen. A timer would wait for 4 ms more. */
function pause(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve)).finally(() => port1.close());
}

/** Gives each of the first `count` events to a gatherer, bit by bit. Also returns how many it has had. */
export function useScan<T extends Gatherer>(
  events: string[],
  count: number,
  make: () => T,
  inputs: unknown[],
): [T, number] {
  const scan = useMemo(() => ({ gatherer: make(), done: 0 }), [events, ...inputs]);
  const [, redraw] = useState({});
  useEffect(() => {
    let [isOver, drawn] = [false, scan.done > 0 ? performance.now() : 0];
    void (async () => {
      while (scan.done < count && !isOver) {
        const until = performance.now() + SLICE_MS;
        do scan.gatherer.add(fieldsOf(events[scan.done++]!));
        while (scan.done < count && performance.now() < until);
        if (scan.done === count || until - drawn > REDRAW_MS) {
          drawn = until;
          redraw({});
        }
        await pause();
      }
    })();
    return () => void (isOver = true);
  }, [scan, count]);
  return [scan.gatherer, scan.done];
}
