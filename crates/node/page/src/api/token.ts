// The token lives in the tab's own storage. A cookie would also go to other ports of the same host.

import { effect, signal } from "@preact/signals";

const KEY = "weir.token";

export const token = signal(sessionStorage.getItem(KEY));
/** The node has refused the last token. */
export const wasRefused = signal(false);

/** Takes the token from the link that the node prints, and out of the address bar. */
function takeFromLink(): void {
  const parts = [location.hash, location.search].map((part) => new URLSearchParams(part.slice(1)));
  const given = parts.find((part) => part.has("token"))?.get("token");
  if (given === undefined) return;
  token.value = given || null;
  history.replaceState(null, "", location.pathname);
}

takeFromLink();
addEventListener("hashchange", takeFromLink);
effect(() => (token.value ? sessionStorage.setItem(KEY, token.value) : sessionStorage.removeItem(KEY)));
