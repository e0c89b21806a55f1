// Adding the text to the stack, or handing it out as a file where there is none to add to.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, pipelinePath } from "../api/client";
import type { Flow } from "../api/types";
import { Dialog, useAttempt } from "../parts/Controls";
import { Failed, Notice } from "../parts/Notices";
import { show } from "../parts/route";
import { saveFile } from "../parts/save";
import { origin, text } from "./session";

export function SaveDialog({ flow, onClose }: { flow: Flow; onClose: () => void }): VNode {
  const [name, setName] = useState(origin.value);
  const attempt = useAttempt();
  const exists = flow.is_editable && flow.pipelines.some((pipeline) => pipeline.name === name);
  const save = async (): Promise<void> => {
    const body = `${text.value.trimEnd()}\n`;
    if (flow.is_editable) {
      await call(pipelinePath(name), { method: "PUT", body, query: { replace: String(exists) } });
      origin.value = name;
      show("flow");
    } else {
      saveFile(`${name}.weir`, [body]);
    }
    onClose();
  };
  return (
    <Dialog
      title="Save as a pipeline"
      action={exists ? "Replace" : flow.is_editable ? "Save and start" : "Download"}
      isDisabled={attempt.isBusy}
      onSubmit={() => attempt.start(save)}
      onClose={onClose}
    >
      <p>
        {flow.is_editable
          ? "It becomes a file in the stack and starts at once, writing to its sinks. It must name a source and a sink."
          : "This node has no stack that it can change, so you get a file. Run it with weir -f, or put it in a stack."}
      </p>
      <label>
        Name
        <input
          required
          autofocus
          pattern="[A-Za-z0-9][A-Za-z0-9._\-]{0,99}"
          title="Up to 100 letters, digits, dots, dashes and underscores, beginning with a letter or digit"
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
      </label>
      {exists && (
        <Notice tone="warn">The stack has a pipeline of this name, which this one will replace.</Notice>
      )}
      <Failed failure={attempt.failure} />
    </Dialog>
  );
}
