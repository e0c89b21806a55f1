// What the API answers. openapi.json describes each field.

export type Extent = [start: number, end: number] | null;

export interface Problem {
  message: string;
  help?: string;
  line?: number;
  rendered: string;
  extent?: Extent;
}

export interface Stage {
  operator: string;
  text: string;
  received: number;
  sent: number;
  rejected: number;
  busy_seconds: number;
  lag_seconds: number;
  is_sink: boolean;
  is_step: boolean;
  queue: string | null;
}

export interface Pipeline {
  name: string;
  state: "starting" | "running" | "stalled" | "failed" | "finished" | "stopping" | "paused";
  text: string;
  error: Problem | null;
  error_stage: number | null;
  warning: Problem | null;
  stages: Stage[];
}

export interface FlowNode {
  kind: "source" | "pipeline" | "topic" | "sink";
  name: string;
}

export interface Edge {
  from: number;
  to: number;
  stage: number;
}

export interface Flow {
  has_stack: boolean;
  is_editable: boolean;
  problems: Problem[];
  pipelines: Pipeline[];
  nodes: FlowNode[];
  edges: Edge[];
  topics: { name: string; bytes: number }[];
  unread_bytes: Record<string, number>;
}

export interface DraftStage {
  operator: string;
  text: string;
  extent: Extent;
  is_sink: boolean;
  is_step: boolean;
}

export interface Verdict {
  problems: Problem[];
  stages: DraftStage[];
  has_source?: boolean;
  has_sink?: boolean;
}

export interface Entry {
  name: string;
  synopsis: string;
  summary: string;
  options: { name: string; usage: string; doc: string }[];
}

export type Reference = Record<
  "operators" | "sources" | "sinks" | "readers" | "writers" | "functions",
  Entry[]
>;

export interface Selection {
  group: string;
  until: string;
}

export interface Trial {
  pipeline: string;
  rejects?: Selection;
  stage?: number;
  format?: string;
}

export interface Progress {
  sent: number[];
  rejected: number;
}

export interface Message {
  start?: { stages: DraftStage[]; is_endless: boolean };
  progress?: Progress;
  warning?: Problem;
  end?: Progress & { error: Problem | null; replayed: number | null };
}

export interface Group {
  id: string;
  pipeline: string | null;
  stage: string;
  reason: string;
  count: number;
  first: string;
  last: string;
}

export interface Letter {
  time: string;
  source: string | null;
  line: number | null;
  reason: string;
  data?: string;
  data_base64?: string;
}
