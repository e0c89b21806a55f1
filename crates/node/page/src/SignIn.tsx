import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { token, wasRefused } from "./api/token";
import { Notice } from "./parts/Notices";

export function SignIn(): VNode {
  const input = useRef<HTMLInputElement>(null);
  const submit = (event: Event): void => {
    event.preventDefault();
    [token.value, wasRefused.value] = [input.current!.value.trim(), false];
  };
  return (
    <main class="sign-in">
      <form onSubmit={submit}>
        <img src="icon.svg" alt="" />
        <h1>This node needs its token</h1>
        <p>
          Open the link that <code>weir serve</code> printed, or paste what the file <code>token</code> in its
          state folder holds.
        </p>
        {wasRefused.value && <Notice tone="bad">That is not this node's token.</Notice>}
        <input
          ref={input}
          type="password"
          aria-label="Token"
          placeholder="Token"
          autocomplete="off"
          required
          autofocus
        />
        <button class="primary">Open</button>
      </form>
    </main>
  );
}
