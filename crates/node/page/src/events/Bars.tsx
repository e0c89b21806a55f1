import type { VNode } from "preact";
import { type Cell, shown } from "./json";

export interface Bar {
  cell: Cell;
  value: number;
  text: string;
}

/** The greatest few, as a table with bars behind its rows. */
export function Bars({ label, bars, most }: { label: string; bars: Bar[]; most: number }): VNode {
  const top = bars.toSorted((a, b) => b.value - a.value).slice(0, most);
  const greatest = Math.max(...top.map((bar) => Math.abs(bar.value))) || 1;
  return (
    <div class="bars" role="table" aria-label={label}>
      {top.map(({ cell, value, text }) => (
        <div role="row" style={{ "--share": `${(Math.abs(value) / greatest) * 100}%` }}>
          <span role="cell" class={`is-${cell.kind}`} title={shown(cell)}>
            {shown(cell)}
          </span>
          <i class={value < 0 ? "negative" : ""} />
          <b role="cell">{text}</b>
        </div>
      ))}
    </div>
  );
}
