import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Flow } from "../api/types";
import { Icon } from "../parts/Icon";
import { Empty, Problems } from "../parts/Notices";
import type { Choice } from "./Boxes";
import { Graph } from "./Graph";
import { Panel } from "./Panel";
import { Stack } from "./health";

export function FlowView({ flow }: { flow: Flow }): VNode {
  const [chosen, choose] = useState<Choice | null>(null);
  const stack = new Stack(flow);
  return (
    <div class="flow" onKeyDown={(event) => event.key === "Escape" && choose(null)}>
      <div class="alarms" role="status">
        {flow.problems.length > 0 && (
          <Problems
            title="The stack's files have a mistake, so what ran before goes on"
            problems={flow.problems}
          />
        )}
        {stack.troubles().map(({ place, subject, state, cause }) => (
          <button class="plain alarm" onClick={() => choose(place)}>
            <Icon name="warning" />
            <span>
              <strong>
                {subject} {state === "failed" ? "has failed" : "is stalled"}:
              </strong>{" "}
              {cause}
            </span>
          </button>
        ))}
      </div>
      {flow.nodes.length > 0 ? (
        <Graph stack={stack} chosen={chosen} onChoose={choose} />
      ) : flow.has_stack ? (
        <Empty icon="flow" title="This stack has no pipelines yet">
          <p>
            Write one in <a href="#/explore">Explore</a> and save it, or add a file to <code>pipelines/</code>
            .
          </p>
        </Empty>
      ) : (
        <Empty icon="flow" title="This node has no stack">
          <p>
            <code>weir new demo && weir serve demo</code> makes one and runs it. You can still{" "}
            <a href="#/explore">explore</a>.
          </p>
        </Empty>
      )}
      {chosen && <Panel stack={stack} chosen={chosen} onChoose={choose} />}
    </div>
  );
}
