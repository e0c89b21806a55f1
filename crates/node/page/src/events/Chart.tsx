// One measure, by the values of a field or over time.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Plot } from "../parts/Plot";
import { about, counted, duration, exact, visible } from "../parts/format";
import { Bars } from "./Bars";
import type { Cell, Fields } from "./json";
import { useScan } from "./scan";
import { Breakdown, type Field, type Overview, Tally, isNumeric } from "./statistics";
import { bucketsFor, timeOf } from "./time";

const MOST_BARS = 25;

/** Each gives a number as it is to be shown, with nothing between the thousands. */
const MEASURES = {
  count: (tally: Tally) => String(tally.events),
  sum: ({ numbers }: Tally) => (numbers.count > 0 ? String(numbers.sum) : undefined),
  mean: ({ numbers }: Tally) => (numbers.count > 0 ? String(numbers.mean) : undefined),
  min: ({ numbers }: Tally) => numbers.min,
  max: ({ numbers }: Tally) => numbers.max,
};

interface Choice {
  measure: keyof typeof MEASURES;
  of: string;
  by: string;
}

interface Props extends Choice {
  events: string[];
  count: number;
  title: string;
}

function ByValue({ events, count, measure, of, by, title }: Props): VNode {
  const [{ groups }, done] = useScan(events, count, () => new Breakdown(by, of), [by, of]);
  const bars = useMemo(
    () =>
      [...groups.values()].flatMap(({ cell, tally }) => {
        const result = MEASURES[measure](tally);
        if (result === undefined) return [];
        const text = /^-?\d+$/.test(result) ? BigInt(result).toLocaleString("en") : about(Number(result));
        return [{ cell, value: Number(result), text }];
      }),
    [groups, done, measure],
  );
  return (
    <div class="by-value" aria-busy={done < count}>
      <Bars label={title} bars={bars} most={MOST_BARS} />
      {bars.length > MOST_BARS && (
        <p>
          The greatest {MOST_BARS} of {counted(bars.length, "value")}.
        </p>
      )}
    </div>
  );
}

function OverTime({ events, count, measure, of, by, title }: Props): VNode | null {
  const gatherer = (): { times: number[]; cells: (Cell | undefined)[]; add: (fields: Fields) => void } => ({
    times: [],
    cells: [],
    add(fields) {
      const time = timeOf(fields.get(by));
      if (time !== undefined) this.cells[this.times.push(time) - 1] = fields.get(of);
    },
  });
  const [{ times, cells }, done] = useScan(events, count, gatherer, [by, of]);
  return useMemo(() => {
    if (times.length === 0) return null;
    const { starts, step, indexOf } = bucketsFor(times);
    const tallies = starts.map(() => new Tally());
    times.forEach((time, index) => tallies[indexOf(time)]!.add(cells[index]));
    const points = tallies.map((tally, index) => [starts[index]!, Number(MEASURES[measure](tally))] as const);
    const drawn = points.filter(([, value]) => Number.isFinite(value));
    const series = [{ label: measure, colour: "accent", values: drawn.map(([, value]) => value) }];
    const caption = `${title}, for each ${duration(step)} (UTC)`;
    return <Plot title={caption} times={drawn.map(([time]) => time)} series={series} isUtc />;
  }, [times, done, measure]);
}

export function Histogram({ overview, scanned }: { overview: Overview; scanned: number }): VNode | null {
  return useMemo(() => {
    if (overview.times.length === 0) return null;
    const { starts, step, indexOf } = bucketsFor(overview.times);
    const values = starts.map(() => 0);
    for (const time of overview.times) values[indexOf(time)]!++;
    const untimed =
      scanned > overview.times.length ? `; ${exact(scanned - overview.times.length)} have none` : "";
    const title = `Events for each ${duration(step)} of ${overview.timeField} (UTC)${untimed}`;
    return (
      <Plot
        title={title}
        times={starts}
        series={[{ label: "events", colour: "accent", values }]}
        step={step}
        isUtc
      />
    );
  }, [overview, scanned]);
}

export function Chart({
  events,
  count,
  fields,
  timeField,
}: {
  events: string[];
  count: number;
  fields: Field[];
  timeField?: string;
}): VNode {
  const numeric = fields
    .filter((field) => isNumeric(field) && field.name !== timeField)
    .map(({ name }) => name);
  const [chosen, setChosen] = useState<Partial<Choice>>({});
  // Few fields are most likely those of a summary: its keys, and then its result.
  const isSummary = fields.length <= 3 && numeric.length > 0;
  const key = isSummary
    ? fields[0]
    : fields.find(({ name, kinds }) => kinds.has("string") && name !== timeField);
  const {
    measure = isSummary ? "sum" : "count",
    of = numeric.at(-1) ?? "",
    by = (key ?? fields[0])?.name ?? "",
  } = chosen;
  const select = (part: keyof Choice, label: string, value: string, choices: string[]): VNode => (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => setChosen({ ...chosen, [part]: event.currentTarget.value })}
    >
      {choices.map((choice) => (
        <option value={choice}>{visible(choice)}</option>
      ))}
    </select>
  );
  const title = `${measure === "count" ? "Events" : `The ${measure} of ${of}`} by ${by}`;
  const Drawing = by === timeField ? OverTime : ByValue;
  return (
    <div class="chart">
      <div class="bar">
        {select("measure", "Measure", measure, numeric.length > 0 ? Object.keys(MEASURES) : ["count"])}
        {measure !== "count" && ["of", select("of", "Measured field", of, numeric)]}
        by
        {select(
          "by",
          "Grouping field",
          by,
          fields.map(({ name }) => name),
        )}
      </div>
      <Drawing events={events} count={count} measure={measure} of={of} by={by} title={title} />
    </div>
  );
}
