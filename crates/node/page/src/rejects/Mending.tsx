// Trying a pipeline on a group of letters, and then replaying or discarding them.

import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { post, trialBody } from "../api/client";
import { Run } from "../api/run";
import type { Group, Pipeline, Selection } from "../api/types";
import { Editor } from "../editor/Editor";
import { check, indexAt } from "../editor/checking";
import { EventTable } from "../events/EventTable";
import { useScan } from "../events/scan";
import { Overview } from "../events/statistics";
import { Warnings } from "../explore/Results";
import { Dialog, useAttempt } from "../parts/Controls";
import { Icon } from "../parts/Icon";
import { Failed } from "../parts/Notices";
import { counted, exact } from "../parts/format";

export interface Outcome {
  tone: "good" | "warn";
  text: string;
}

const selectionOf = (group: Group): Selection => ({ group: group.id, until: group.last });

/** The pipeline's text, with only the format left of its source. */
async function withoutSource({ text }: Pipeline): Promise<string> {
  const extent = (await check(text)).stages[0]?.extent;
  if (!extent) return text;
  const [start, end] = [indexAt(text, extent[0]), indexAt(text, extent[1])];
  const source = text.slice(start, end);
  const format = /\.(csv|tsv|yaml|xml)\b/.exec(source)?.[1] ?? "json";
  return (
    text.slice(0, start) +
    (/(?<=\s)read\s.*/s.exec(source)?.[0] ?? `read ${format}`) +
    text.slice(end).trimEnd()
  );
}

function Preview({ run }: { run: Run }): VNode {
  const [count, { rejected }] = [run.count.value, run.progress.value];
  const [overview, scanned] = useScan(run.events, count, () => new Overview(), []);
  const columns = useMemo(() => [...overview.fields.values()], [overview, scanned]);
  return (
    <div class="preview">
      <Failed failure={run.failure.value} />
      <Warnings run={run} />
      {!run.failure.value && (
        <p role="status">
          {run.phase.value === "running"
            ? "Trying…"
            : `The trial gives ${counted(count, "event")} and ${counted(rejected, "reject")}. Nothing was written.`}
        </p>
      )}
      {count > 0 && <EventTable events={run.events} count={count} columns={columns} />}
    </div>
  );
}

export function Mending({
  group,
  pipeline,
  onSettled,
}: {
  group: Group;
  pipeline?: Pipeline;
  onSettled: (outcome: Outcome) => void;
}): VNode {
  const [text, setText] = useState("");
  const [current, setCurrent] = useState<{ run: Run; isTrial: boolean } | null>(null);
  /** The group as it was when the user was asked. */
  const [doomed, setDoomed] = useState<Group | null>(null);
  const discarding = useAttempt();
  useEffect(() => {
    const suggest = (suggestion: string): void => setText((typed) => typed || suggestion);
    if (pipeline) withoutSource(pipeline).then(suggest, () => suggest(pipeline.text));
  }, []);
  // A replay goes on when the user looks elsewhere.
  useEffect(() => () => void (current?.isTrial && current.run.cancel()), [current]);

  const isBusy = current?.run.phase.value === "running";
  const tryOut = (): void => {
    if (!isBusy)
      setCurrent({
        run: new Run("trials", trialBody({ pipeline: text, rejects: selectionOf(group) })),
        isTrial: true,
      });
  };
  const replay = async (): Promise<void> => {
    const run = new Run("rejects/replay", JSON.stringify({ pipeline: text, rejects: selectionOf(group) }));
    setCurrent({ run, isTrial: false });
    await run.ended;
    const [replayed, { rejected }] = [run.replayed.value, run.progress.value];
    const again = rejected > 0 ? ` ${exact(rejected)} of them failed again, and are listed anew.` : "";
    if (replayed)
      onSettled({ tone: again ? "warn" : "good", text: `Replayed ${counted(replayed, "reject")}.${again}` });
  };
  const discard = async (chosen: Group): Promise<void> => {
    const { discarded } = await post<{ discarded: number }>("rejects/discard", selectionOf(chosen));
    setDoomed(null);
    onSettled({ tone: "good", text: `Discarded ${counted(discarded, "reject")}.` });
  };
  const isBlocked = isBusy || text.trim() === "";
  return (
    <section class="mending" aria-label="Mend and replay">
      <div class="bar">
        <h3>Mend and replay</h3>
        <small>Each record goes through this pipeline. Change it until a trial gives what you want.</small>
      </div>
      <div class="composer">
        <Editor
          label="Pipeline for the replay"
          text={text}
          hint="read lines | publish mended"
          onChange={setText}
          onRun={tryOut}
        />
        <div class="bar">
          <button disabled={isBlocked} onClick={tryOut}>
            <Icon name="explore" /> Try
          </button>
          <button class="primary" disabled={isBlocked} onClick={replay}>
            <Icon name="play" /> Replay {exact(group.count)}
          </button>
          {isBusy && <button onClick={() => current.run.cancel()}>Cancel</button>}
          {isBusy && <span class="spinner" />}
          <span class="spacer" />
          <button class="quiet danger" disabled={isBusy} onClick={() => setDoomed(group)}>
            Discard…
          </button>
        </div>
      </div>
      {current?.isTrial && <Preview key={current.run} run={current.run} />}
      {current?.isTrial === false && [
        <Failed failure={current.run.failure.value} />,
        <Warnings run={current.run} />,
      ]}
      {doomed && (
        <Dialog
          title={`Discard ${counted(doomed.count, "reject")}?`}
          action="Discard"
          isDangerous
          isDisabled={discarding.isBusy}
          onSubmit={() => discarding.start(() => discard(doomed))}
          onClose={() => setDoomed(null)}
        >
          <p>
            They will no longer be listed or replayed. Their bytes stay in the state folder, where{" "}
            <code>weir rejects list --all</code> finds them.
          </p>
          <Failed failure={discarding.failure} />
        </Dialog>
      )}
    </section>
  );
}
