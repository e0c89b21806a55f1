import { useEffect, useState } from "preact/hooks";
import { Failure } from "./client";

export interface Polled<T> {
  /** The last answer stays while the node fails. */
  value?: T;
  failure?: Failure;
}

/** Asks again and again, and less often if answers are slow. Returns what stops it. */
export function poll<T>(ask: () => Promise<T>, pause: number, tell: (news: Polled<T>) => void): () => void {
  let [timer, isOver] = [0, false];
  let value: T | undefined;
  const round = async (): Promise<void> => {
    const began = performance.now();
    const news = await ask().then(
      (answer) => ({ value: (value = answer) }),
      (error: unknown) => ({ value, failure: Failure.of(error) }),
    );
    if (isOver) return;
    tell(news);
    timer = setTimeout(round, Math.max(pause, (performance.now() - began) * 4));
  };
  void round();
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}

/** Asks anew at once when one of `inputs` changes. */
export function usePolled<T>(ask: () => Promise<T>, pause: number, inputs: unknown[]): Polled<T> {
  const [news, setNews] = useState<Polled<T>>({});
  useEffect(() => poll(ask, pause, setNews), inputs);
  return news;
}
