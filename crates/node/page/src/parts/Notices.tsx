// What stands in for content that is absent, on its way or broken.

import type { ComponentChildren, VNode } from "preact";
import type { Failure } from "../api/client";
import type { Problem } from "../api/types";
import { Icon, type IconName } from "./Icon";
import { sentence } from "./format";

export function Empty(props: { icon: IconName; title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Loading({ children = "Loading" }: { children?: string }): VNode {
  return (
    <div class="empty" role="status">
      <span class="spinner" />
      <p>{children}…</p>
    </div>
  );
}

export function Notice(props: { tone: "good" | "warn" | "bad"; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${props.tone}`} role={props.tone === "bad" ? "alert" : "status"}>
      <Icon name={props.tone === "good" ? "check" : "warning"} />
      <div>{props.children}</div>
    </div>
  );
}

export function Problems({ title, problems }: { title: string; problems: Problem[] }): VNode {
  return (
    <Notice tone="bad">
      <strong>{sentence(title)}</strong>
      {problems.map((problem) => (
        <pre>{problem.rendered}</pre>
      ))}
    </Notice>
  );
}

export function Failed({ failure }: { failure?: Failure | null }): VNode | null {
  return failure ? <Problems title={failure.message} problems={failure.problems} /> : null;
}
