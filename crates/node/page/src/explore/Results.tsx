// A run's events, as a table or a chart.

import { signal } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Failure, call, trialBody } from "../api/client";
import type { Run } from "../api/run";
import { Chart, Histogram } from "../events/Chart";
import { EventTable } from "../events/EventTable";
import { FieldList } from "../events/FieldList";
import { useScan } from "../events/scan";
import { type Field, Overview } from "../events/statistics";
import { Switch, useAttempt } from "../parts/Controls";
import { Icon } from "../parts/Icon";
import { Empty, Failed, Loading, Notice } from "../parts/Notices";
import { counted, duration, exact } from "../parts/format";
import { saveFile } from "../parts/save";

/** How many fields get a column without being asked for. */
const FIRST_COLUMNS = 24;
const ENDINGS = {
  running: "so far",
  done: "in",
  cancelled: "until cancelled after",
  full: "in",
  failed: "until it failed after",
};

/** Those of the last results, for completion. */
export const knownFields = signal<string[]>([]);
const form = signal<"Table" | "Chart">("Table");

const linesOf = (run: Run): string[] => run.events.slice(0, run.count.value).map((event) => `${event}\n`);

/** The node writes it, as it would any other CSV. */
async function saveCsv(run: Run): Promise<void> {
  const body = trialBody({ pipeline: "read json", format: "csv" }, new File(linesOf(run), "events.json"));
  const answer = await call("trials", { method: "POST", body });
  const csv = await answer
    .blob()
    .catch(() => Promise.reject(new Failure("the node could not write these events as CSV")));
  saveFile("events.csv", [csv]);
}

export function Warnings({ run }: { run: Run }): VNode | null {
  const warnings = run.warnings.value;
  return warnings.length === 0 ? null : (
    <Notice tone="warn">
      {warnings.map(({ message, help }) => (
        <p>{help ? `${message}: ${help}` : message}</p>
      ))}
    </Notice>
  );
}

function Nothing({ run }: { run: Run }): VNode | null {
  if (run.phase.value === "running")
    return <Loading>{run.start.value?.is_endless ? "Waiting for events" : "Running"}</Loading>;
  return run.failure.value ? null : (
    <Empty icon="explore" title="No events">
      <p>The counts above show how far they came. Choose an operator to see what leaves it.</p>
    </Empty>
  );
}

export function Results({ run }: { run: Run }): VNode {
  const { events } = run;
  const [count, phase, { rejected }] = [run.count.value, run.phase.value, run.progress.value];
  const [overview, scanned] = useScan(events, count, () => new Overview(), []);
  const [switched, setSwitched] = useState<ReadonlyMap<Field, boolean>>(new Map());
  const download = useAttempt();
  const all = [...overview.fields.values()];
  const wanted = all.filter((field, index) => switched.get(field) ?? index < FIRST_COLUMNS);
  const columns = useMemo(
    () => wanted,
    [wanted.map(({ name, kinds, width }) => [name, kinds.size, width]).join()],
  );
  useEffect(() => void (all.length > 0 && (knownFields.value = all.map(({ name }) => name))), [all.length]);
  const toggle = (field: Field): void => setSwitched(new Map(switched).set(field, !columns.includes(field)));
  return (
    <section class="results" aria-label="Results">
      <div class="notices">
        <Failed failure={run.failure.value ?? download.failure} />
        {phase === "full" && (
          <Notice tone="warn">
            The page holds no more, so the run was stopped and there are more events than these. Filter or
            summarize them.
          </Notice>
        )}
        <Warnings run={run} />
      </div>
      {count === 0 ? (
        <Nothing run={run} />
      ) : (
        <>
          <div class="bar">
            <Switch
              label="Show the events as"
              choices={["Table", "Chart"]}
              value={form.value}
              onChange={(choice) => (form.value = choice)}
            />
            <p class="summary" role={phase === "running" ? undefined : "status"}>
              <strong>{counted(count, "event")}</strong> {ENDINGS[phase]}{" "}
              {phase !== "running" && duration(run.seconds.value)}
              {rejected > 0 && <span class="rejected">{exact(rejected)} rejected</span>}
            </p>
            <span class="spacer" />
            <button aria-label="Download as JSON" onClick={() => saveFile("events.json", linesOf(run))}>
              <Icon name="download" /> JSON
            </button>
            <button
              aria-label="Download as CSV"
              disabled={download.isBusy}
              onClick={() => download.start(() => saveCsv(run))}
            >
              <Icon name="download" /> CSV
            </button>
          </div>
          <div class="split">
            <FieldList
              events={events}
              count={count}
              overview={overview}
              scanned={scanned}
              columns={columns}
              onToggle={toggle}
            />
            <div class="main">
              {form.value === "Chart" ? (
                <Chart events={events} count={count} fields={all} timeField={overview.timeField} />
              ) : (
                <>
                  <Histogram overview={overview} scanned={scanned} />
                  <EventTable events={events} count={count} columns={columns} />
                </>
              )}
            </div>
          </div>
        </>
      )}
    </section>
  );
}
