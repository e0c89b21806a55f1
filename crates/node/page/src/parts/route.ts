import { signal } from "@preact/signals";

export const VIEWS = ["flow", "explore", "rejects", "state"] as const;
export type View = (typeof VIEWS)[number];

const named = (): View | undefined => VIEWS.find((name) => location.hash === `#/${name}`);

/** The view that the address names, if any. */
export const view = signal(named());
addEventListener("hashchange", () => (view.value = named()));

export function show(name: View): void {
  location.hash = `#/${name}`;
}
