// The operators of what was run, each with the count of what left it.

import type { VNode } from "preact";
import { Icon } from "../parts/Icon";
import { exact } from "../parts/format";
import { type Outing, showStage } from "./session";

export function Stages({ outing }: { outing: Outing }): VNode | null {
  const stages = outing.whole.start.value?.stages;
  if (!stages) return null;
  const [last, shown] = [stages.length - 1, outing.stage ?? stages.length - 1];
  const chips = stages.map(({ operator, text, is_sink, is_step }, index) => {
    if (is_step) return null;
    const run = index <= shown && !(is_sink && index < shown) ? outing.run : outing.whole;
    // A sink that is not shown has been left out.
    const sent = is_sink && index !== shown && index !== last ? undefined : run.progress.value.sent[index];
    const isStandIn = index === 0 && outing.file;
    const label = isStandIn ? outing.file!.name : operator === "to stdout" ? "results" : text;
    return (
      <li>
        {index > 0 && <Icon name="chevron" />}
        <button title={label} aria-pressed={index === shown} onClick={() => showStage(outing, index)}>
          <code>{label}</code>
          {sent !== undefined && <small>{exact(sent)}</small>}
        </button>
      </li>
    );
  });
  const hasSinks = stages.some(({ operator, is_sink }) => is_sink && operator !== "to stdout");
  return (
    <div class="stages">
      <ol aria-label="See the events after an operator">{chips}</ol>
      {hasSinks && <small>A trial writes nothing to its sinks.</small>}
    </div>
  );
}
