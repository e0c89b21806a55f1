// The fields of a run's events, each with its statistics and a switch for its column.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { about, counted, exact, visible } from "../parts/format";
import { Bars } from "./Bars";
import { useScan } from "./scan";
import { Breakdown, type Field, MOST_FIELDS, type Overview } from "./statistics";

const SIGNS = { string: "abc", number: "123", boolean: "t/f", null: "null", array: "[ ]", object: "{ }" };

function Statistics({ events, count, field }: { events: string[]; count: number; field: Field }): VNode {
  const [{ groups, all }, done] = useScan(events, count, () => new Breakdown(field.name, field.name), [
    field,
  ]);
  const bars = useMemo(
    () =>
      Array.from(groups.values(), ({ cell, tally }) => ({
        cell,
        value: tally.events,
        text: exact(tally.events),
      })),
    [done],
  );
  const facts = [
    ["Type", [...field.kinds].join(", ")],
    ["Present in", counted(field.count, "event")],
    ["Distinct", exact(groups.size)],
    ...(all.count > 0
      ? [
          ["Least", all.min],
          ["Mean", about(all.mean)],
          ["Greatest", all.max],
        ]
      : []),
  ];
  return (
    <div class="statistics" aria-busy={done < count}>
      <dl>
        {facts.map(([name, value]) => (
          <>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </>
        ))}
      </dl>
      <Bars label={`The commonest values of ${field.name}`} bars={bars} most={8} />
    </div>
  );
}

export function FieldList(props: {
  events: string[];
  count: number;
  overview: Overview;
  scanned: number;
  columns: Field[];
  onToggle: (field: Field) => void;
}): VNode {
  const [open, setOpen] = useState<Field | null>(null);
  const sign = ({ kinds }: Field): string => {
    const others = [...kinds].filter((kind) => kind !== "null");
    return others.length > 1 ? "mix" : SIGNS[others[0] ?? "null"];
  };
  // One that a few events lack is never said to be in all.
  const share = (field: Field): string => `${Math.floor((field.count / props.scanned) * 100) || "<1"}%`;
  return (
    <section class="fields" aria-label="Fields" aria-busy={props.scanned < props.count}>
      <h3>Fields {props.scanned < props.count && <span class="spinner" />}</h3>
      {Array.from(props.overview.fields.values(), (field) => (
        <div key={field.name}>
          <div class="field">
            <input
              type="checkbox"
              aria-label={`Show the column ${field.name}`}
              checked={props.columns.includes(field)}
              onChange={() => props.onToggle(field)}
            />
            <button
              class="plain"
              aria-expanded={field === open}
              onClick={() => setOpen(field === open ? null : field)}
            >
              <code>{visible(field.name)}</code>
              <small>{sign(field)}</small>
              <small>{share(field)}</small>
            </button>
          </div>
          {field === open && <Statistics events={props.events} count={props.count} field={field} />}
        </div>
      ))}
      {props.overview.hasMoreFields && (
        <p>Only the first {MOST_FIELDS} fields are listed. An opened event shows all of its own.</p>
      )}
    </section>
  );
}
