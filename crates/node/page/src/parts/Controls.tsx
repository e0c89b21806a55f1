import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Failure } from "../api/client";

/** One of a few choices. They are radio buttons, so the arrow keys work. */
export function Switch<T extends string>(props: {
  label: string;
  choices: readonly T[];
  value: T;
  onChange: (choice: T) => void;
}): VNode {
  const name = useId();
  return (
    <div class="switch" role="radiogroup" aria-label={props.label}>
      {props.choices.map((choice) => (
        <label>
          <input
            type="radio"
            name={name}
            checked={choice === props.value}
            onChange={() => props.onChange(choice)}
          />
          {choice}
        </label>
      ))}
    </div>
  );
}

/** A condition, which applies on Enter. */
export function Filter(props: {
  label: string;
  example: string;
  onChange: (condition: string) => void;
}): VNode {
  return (
    <label class="filter">
      <span>where</span>
      <input
        aria-label={props.label}
        placeholder={`a condition, such as ${props.example}`}
        spellcheck={false}
        autocomplete="off"
        onChange={(event) => props.onChange(event.currentTarget.value.trim())}
      />
    </label>
  );
}

export function Dialog(props: {
  title: string;
  action: string;
  isDangerous?: boolean;
  isDisabled?: boolean;
  onSubmit: () => void;
  onClose: () => void;
  children: ComponentChildren;
}): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    props.onSubmit();
  };
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClose}>
      <form onSubmit={submit}>
        <h2>{props.title}</h2>
        {props.children}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button class={props.isDangerous ? "danger" : "primary"} disabled={props.isDisabled}>
            {props.action}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

export interface Attempt {
  isBusy: boolean;
  failure: Failure | null;
  start: (work: () => Promise<unknown>) => void;
}

/** The state of a call that the user has asked for. */
export function useAttempt(): Attempt {
  const [state, setState] = useState<Omit<Attempt, "start">>({ isBusy: false, failure: null });
  const start = (work: () => Promise<unknown>): void => {
    setState({ isBusy: true, failure: null });
    work().then(
      () => setState({ isBusy: false, failure: null }),
      (error: unknown) => setState({ isBusy: false, failure: Failure.of(error) }),
    );
  };
  return { ...state, start };
}
