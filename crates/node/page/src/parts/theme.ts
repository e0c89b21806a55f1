import { computed, effect, signal } from "@preact/signals";

const KEY = "weir.theme";

function matches(query: string): { readonly value: boolean } {
  const list = matchMedia(query);
  const holds = signal(list.matches);
  list.addEventListener("change", () => (holds.value = list.matches));
  return holds;
}

const prefersDark = matches("(prefers-color-scheme: dark)");
const chosen = signal(localStorage.getItem(KEY));

export const isNarrow = matches("(max-width: 760px)");
export const isDark = computed(() => (chosen.value ? chosen.value === "dark" : prefersDark.value));

export function switchTheme(): void {
  chosen.value = isDark.value ? "light" : "dark";
  localStorage.setItem(KEY, chosen.value);
}

effect(() => void (document.documentElement.dataset.theme = isDark.value ? "dark" : "light"));

/** One of the style sheet's colours, for a canvas. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
