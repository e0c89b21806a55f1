import { useLayoutEffect, useState } from "preact/hooks";

/** The size of an element's content, which is 0 until it is laid out. */
export function useSize(element: { current: HTMLElement | null }): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, []);
  return size;
}
