import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Flow } from "../api/types";
import { Editor } from "../editor/Editor";
import { Icon, IconButton } from "../parts/Icon";
import { Empty, Notice } from "../parts/Notices";
import { size } from "../parts/format";
import { Results, knownFields } from "./Results";
import { SaveDialog } from "./SaveDialog";
import { Stages } from "./Stages";
import { file, outing, refusal, run, takeFile, text } from "./session";

function Suggestions({ flow }: { flow: Flow }): VNode {
  const topics = flow.topics.filter(({ name }) => /^\w[\w.-]*$/.test(name)).slice(0, 3);
  const suggestions = [
    ["export | tail 1000", "The latest events in the store"],
    ...topics.map(({ name }) => [`subscribe ${name} --once`, "What this topic holds"]),
    ...topics.slice(0, 1).map(({ name }) => [`subscribe ${name} --start end`, "Its events, as they come"]),
    ["show operators", "What a pipeline can do"],
  ] as [string, string][];
  const start = (pipeline: string): void => {
    text.value = pipeline;
    run();
  };
  return (
    <Empty icon="explore" title="Try a pipeline">
      <p>Write one above, drop a file of logs anywhere here, or begin with one of these.</p>
      <div class="suggestions">
        {suggestions.map(([pipeline, purpose]) => (
          <button onClick={() => start(pipeline)}>
            <code>{pipeline}</code>
            <small>{purpose}</small>
          </button>
        ))}
      </div>
    </Empty>
  );
}

export function ExploreView({ flow }: { flow: Flow }): VNode {
  const picker = useRef<HTMLInputElement>(null);
  const [isSaving, setSaving] = useState(false);
  const [isDragging, setDragging] = useState(false);
  const [last, isBlank] = [outing.value, text.value.trim() === ""];
  const drag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setDragging(event.type === "dragover");
    if (event.type === "drop") takeFile(event.dataTransfer.files[0]);
  };
  const pick = (): void => {
    takeFile(picker.current!.files?.[0]);
    picker.current!.value = "";
  };
  return (
    <div
      class={isDragging ? "explore dragging" : "explore"}
      onDragOver={drag}
      onDragLeave={drag}
      onDrop={drag}
    >
      <section class="composer" aria-label="Pipeline">
        <Editor
          label="Pipeline"
          text={text.value}
          hint={
            file.value
              ? "A pipeline for the file, such as: where status >= 500 | top path"
              : "A pipeline, such as: export | where status >= 500 | top path"
          }
          onChange={(changed) => (text.value = changed)}
          onRun={run}
          fields={() => knownFields.value}
          takesFocus
        />
        <div class="bar">
          <button class="primary" disabled={isBlank && !file.value} onClick={run}>
            <Icon name="play" /> Run{" "}
            <kbd aria-hidden="true">{navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl"} ↵</kbd>
          </button>
          {last?.run.phase.value === "running" && (
            <button onClick={() => last.run.cancel()}>
              <Icon name="stop" /> Cancel
            </button>
          )}
          <input ref={picker} type="file" hidden onChange={pick} />
          {file.value ? (
            <span class="chosen-file" title="This file stands in for the source">
              <Icon name="file" /> <code>{file.value.name}</code> <small>{size(file.value.size)}</small>
              <IconButton icon="close" label="Remove the file" onClick={() => (file.value = null)} />
            </span>
          ) : (
            <button onClick={() => picker.current!.click()}>
              <Icon name="file" /> Choose a file
            </button>
          )}
          <span class="spacer" />
          <button disabled={isBlank} onClick={() => setSaving(true)}>
            Save as a pipeline
          </button>
        </div>
      </section>
      {refusal.value && <Notice tone="bad">{refusal.value}</Notice>}
      {last && <Stages outing={last} />}
      {last ? <Results key={last.run} run={last.run} /> : <Suggestions flow={flow} />}
      {isSaving && <SaveDialog flow={flow} onClose={() => setSaving(false)} />}
    </div>
  );
}
