// The graph's sources, pipelines, topics and sinks. The sizes here are those that flow.css gives their parts.

import type { VNode } from "preact";
import type { FlowNode, Pipeline } from "../api/types";
import { Icon } from "../parts/Icon";
import { counted, rate, sentence, size } from "../parts/format";
import { type Place, type Reading, type Stack, troubleOf } from "./health";
import type { Size } from "./layout";

export type Choice = Place | { topic: string };

export interface Box {
  size: Size;
  content: VNode;
}

export interface Picking {
  chosen: Choice | null;
  onChoose: (choice: Choice) => void;
}

const [HEAD, LINE, CAUSE, FOOT] = [36, 24, 58, 8];
const MOST_LINES = 8;

const TONES: Record<Pipeline["state"], string> = {
  running: "good",
  stalled: "bad",
  failed: "bad",
  starting: "warn",
  stopping: "warn",
  finished: "",
  paused: "",
};

export function State({ state }: { state: Pipeline["state"] }): VNode {
  return <span class={`pill ${TONES[state]}`}>{state}</span>;
}

function pressing(
  choice: Choice,
  { chosen, onChoose }: Picking,
): { "aria-pressed": boolean; onClick: () => void } {
  return {
    "aria-pressed": JSON.stringify(choice) === JSON.stringify(chosen),
    onClick: () => onChoose(choice),
  };
}

function Rejected({ count }: { count: number }): VNode | null {
  return count > 0 ? (
    <span class="rejected" title={counted(count, "reject")}>
      <Icon name="rejects" />
      {count > 9999 ? "9999+" : count}
    </span>
  ) : null;
}

function pipelineBox(stack: Stack, name: string, picking: Picking): Box {
  const pipeline = stack.pipeline(name)!;
  const inner = [...pipeline.stages.entries()].filter(
    ([stage, { is_sink, is_step }]) => stage > 0 && !is_sink && !is_step,
  );
  const lines = inner.slice(0, inner.length > MOST_LINES ? MOST_LINES - 1 : MOST_LINES);
  const count = Math.min(inner.length, MOST_LINES);
  const content = (
    <div
      class={`box pipeline ${troubleOf(pipeline) ? "troubled" : ""}`}
      role="group"
      aria-label={`Pipeline ${name}`}
    >
      <button class="plain head" {...pressing({ pipeline: name, stage: 0 }, picking)}>
        <strong title={name}>{name}</strong>
        <State state={pipeline.state} />
      </button>
      {lines.map(([stage, { text, rejected }]) => (
        <button class="plain line" title={text} {...pressing({ pipeline: name, stage }, picking)}>
          <code>{text}</code>
          <Rejected count={rejected} />
          <small>{rate(stack.read({ pipeline: name, stage })?.rate ?? 0)}</small>
        </button>
      ))}
      {lines.length < inner.length && (
        <button
          class="plain line"
          onClick={() => picking.onChoose({ pipeline: name, stage: inner[lines.length]![0] })}
        >
          <small>{inner.length - lines.length} more</small>
        </button>
      )}
    </div>
  );
  return { content, size: { width: 220, height: HEAD + count * LINE + (count > 0 ? FOOT : 0) + 2 } };
}

/** Several pipelines may share it, and it then stands for the first that has trouble with it. */
function endBox(stack: Stack, { kind, name }: FlowNode, places: Place[], picking: Picking): Box {
  const readings = places.map((place) => stack.read(place));
  const at = Math.max(
    0,
    readings.findIndex((reading) => reading?.trouble),
  );
  const { trouble, worker } = readings[at] as Reading;
  const rejected = readings.reduce((sum, reading) => sum + (reading?.stage.rejected ?? 0), 0);
  const rest = name.replace(/^(?:from|to|load|save) /, "");
  const title = /^[a-z][a-z\d-]*(?= |$|:\/\/)/.exec(rest)?.[0];
  const detail = title && !rest.startsWith(`${title}:`) ? rest.slice(title.length).trim() : rest;
  const isPaused = worker.name !== places[at]!.pipeline && worker.state === "paused";
  const content = (
    <button
      class={`plain box end ${trouble ? "troubled" : ""}`}
      title={name}
      {...pressing(places[at]!, picking)}
    >
      <span class="head">
        <Icon name={kind === "sink" ? "sink" : "source"} />
        <strong>{title ?? "file"}</strong>
        <Rejected count={rejected} />
        {(trouble || isPaused) && <State state={worker.state} />}
      </span>
      {detail && <code>{detail}</code>}
      {trouble && <span class="cause">{sentence(trouble.cause)}</span>}
    </button>
  );
  return {
    content,
    size: { width: trouble ? 220 : 180, height: HEAD + (detail ? 20 : 0) + (trouble ? CAUSE : 0) + 2 },
  };
}

function topicBox(stack: Stack, name: string, picking: Picking): Box {
  const bytes = stack.flow.topics.find((topic) => topic.name === name)?.bytes;
  const content = (
    <button
      class="plain box topic"
      title={name}
      aria-label={`Topic ${name}`}
      {...pressing({ topic: name }, picking)}
    >
      <Icon name="topic" />
      <strong>{name}</strong>
      {bytes !== undefined && <small>{size(bytes)}</small>}
    </button>
  );
  return { content, size: { width: Math.min(220, 108 + name.length * 7), height: 36 } };
}

export function boxesOf(stack: Stack, picking: Picking): Box[] {
  const { nodes, edges } = stack.flow;
  const places = nodes.map((): Place[] => []);
  for (const edge of edges) for (const end of [edge.from, edge.to]) places[end]!.push(stack.placeOf(edge));
  return nodes.map((node, index) => {
    if (node.kind === "pipeline") return pipelineBox(stack, node.name, picking);
    return node.kind === "topic"
      ? topicBox(stack, node.name, picking)
      : endBox(stack, node, places[index]!, picking);
  });
}
