// What the counts and states say about each place in the stack.

import type { Flow, Pipeline, Stage } from "../api/types";
import { duration } from "../parts/format";
import { historyOf, rateOf, unreadBy } from "./watch";

/** A stage of a pipeline. */
export interface Place {
  pipeline: string;
  stage: number;
}

export interface Trouble {
  state: "stalled" | "failed";
  /** The one at fault, if that is known. */
  stage: number | null;
  cause: string;
}

export interface Reading {
  /** The pipeline that does the work, which for a sink with a queue is the one that delivers from it. */
  worker: Pipeline;
  index: number;
  stage: Stage;
  /** Events that leave it, for each second. */
  rate: number | null;
  /** The bytes that wait for it on disk. */
  backlog: number;
  trouble?: Trouble;
}

/** A message may begin with the address that its stage already shows. */
function withoutSubject(message: string, stage?: Stage): string {
  const [, subject, rest] = /^(\S+): (.+)$/s.exec(message) ?? [];
  return subject && rest && stage?.text.includes(subject) ? rest : message;
}

export function troubleOf({ state, error, error_stage, warning, stages }: Pipeline): Trouble | undefined {
  if (state === "failed") return { state, stage: error_stage, cause: error?.message ?? "the log says why" };
  if (state !== "stalled") return undefined;
  // A block lags with what is in it, and earlier stages only wait their turn.
  const stage = stages.findLastIndex(({ lag_seconds }) => lag_seconds > 1);
  const isAboutEvents = warning && (warning.line !== undefined || warning.message.startsWith("rejected"));
  const silence = `it has taken nothing${stage < 0 ? "" : ` for ${duration(Math.round(stages[stage]!.lag_seconds))}`}`;
  return {
    state,
    stage: stage < 0 ? null : stage,
    cause: warning && !isAboutEvents ? withoutSubject(warning.message, stages[stage]) : silence,
  };
}

export class Stack {
  private readonly pipelines: Map<string, Pipeline>;

  constructor(readonly flow: Flow) {
    this.pipelines = new Map(flow.pipelines.map((pipeline) => [pipeline.name, pipeline]));
  }

  pipeline(name: string): Pipeline | undefined {
    return this.pipelines.get(name);
  }

  read(place: Place): Reading | undefined {
    const written = this.pipeline(place.pipeline);
    const delivery = this.pipeline(written?.stages[place.stage]?.queue ?? "");
    const [worker, index] = delivery ? [delivery, delivery.stages.length - 1] : [written, place.stage];
    const stage = worker?.stages[index];
    if (!worker || !stage) return undefined;
    const trouble = troubleOf(worker);
    return {
      worker,
      index,
      stage,
      rate: rateOf(historyOf(worker.name, index), "sent"),
      backlog: delivery || index === 0 ? unreadBy(this.flow, worker.name) : 0,
      trouble: delivery || trouble?.stage === index ? trouble : undefined,
    };
  }

  /** Where an edge meets its pipeline. */
  placeOf({ from, to, stage }: Flow["edges"][number]): Place {
    const end = this.flow.nodes[from]!.kind === "pipeline" ? from : to;
    return { pipeline: this.flow.nodes[end]!.name, stage };
  }

  /** Each at the place where the user has written it. */
  troubles(): (Trouble & { place: Place; subject: string })[] {
    const written = this.flow.nodes
      .filter(({ kind }) => kind === "pipeline")
      .flatMap(({ name }) => this.pipeline(name) ?? []);
    return written.flatMap((pipeline) => {
      const own = troubleOf(pipeline);
      const whole =
        own?.stage === null
          ? [{ ...own, place: { pipeline: pipeline.name, stage: 0 }, subject: pipeline.name }]
          : [];
      const parts = pipeline.stages.flatMap(({ text }, stage) => {
        const place = { pipeline: pipeline.name, stage };
        const trouble = this.read(place)?.trouble;
        return trouble ? [{ ...trouble, place, subject: `${pipeline.name} › ${text}` }] : [];
      });
      return [...whole, ...parts];
    });
  }
}
