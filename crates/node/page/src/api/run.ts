// One run of a pipeline, and all that it has given so far.

import { signal } from "@preact/signals";
import { Failure, call, eventIn } from "./client";
import type { DraftStage, Message, Problem, Progress } from "./types";

/** Browsers cannot scroll much further, nor hold much more. */
const MOST_EVENTS = 500_000;
const MOST_CHARACTERS = 256 << 20;
const MOST_WARNINGS = 50;
const REDRAW_MS = 150;

export class Run {
  /** Each as its JSON text. Only the first `count` are shown yet. */
  readonly events: string[] = [];
  readonly count = signal(0);
  readonly phase = signal<"running" | "done" | "cancelled" | "full" | "failed">("running");
  readonly start = signal<{ stages: DraftStage[]; is_endless: boolean } | null>(null);
  readonly progress = signal<Progress>({ sent: [], rejected: 0 });
  readonly warnings = signal<Problem[]>([]);
  readonly failure = signal<Failure | null>(null);
  readonly replayed = signal<number | null>(null);
  readonly seconds = signal(0);
  readonly ended: Promise<void>;
  private readonly abort = new AbortController();
  private characters = 0;

  constructor(path: string, body: BodyInit) {
    const began = performance.now();
    const redraw = (): void => {
      this.count.value = this.events.length;
      this.seconds.value = (performance.now() - began) / 1000;
    };
    const timer = setInterval(redraw, REDRAW_MS);
    this.ended = this.listen(path, body)
      .catch((error: unknown) => this.fail(Failure.of(error)))
      .finally(() => {
        clearInterval(timer);
        redraw();
      });
  }

  cancel(): void {
    this.end("cancelled");
  }

  private end(phase: typeof this.phase.value): void {
    if (this.phase.peek() !== "running") return;
    this.count.value = this.events.length;
    this.phase.value = phase;
    if (phase === "cancelled" || phase === "full") this.abort.abort();
  }

  private fail(failure: Failure): void {
    if (this.phase.peek() === "running") this.failure.value = failure;
    this.end("failed");
  }

  private async listen(path: string, body: BodyInit): Promise<void> {
    const answer = await call(path, { method: "POST", body, signal: this.abort.signal });
    const reader = answer.body!.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop()!;
      for (const line of lines) if (this.phase.peek() === "running") this.hear(line);
    }
    this.fail(new Failure("the node broke the run off"));
  }

  private hear(line: string): void {
    const event = eventIn(line);
    if (event !== undefined) {
      this.characters += event.length;
      if (this.events.length === MOST_EVENTS || this.characters > MOST_CHARACTERS) this.end("full");
      else this.events.push(event);
      return;
    }
    const { start, progress, warning, end } = JSON.parse(line) as Message;
    if (start) this.start.value = start;
    if (progress) this.progress.value = progress;
    if (warning) this.warnings.value = [...this.warnings.peek(), warning].slice(0, MOST_WARNINGS);
    if (!end) return;
    this.progress.value = end;
    this.replayed.value = end.replayed;
    if (end.error) this.fail(new Failure("the run failed", 0, [end.error]));
    this.end("done");
  }
}
