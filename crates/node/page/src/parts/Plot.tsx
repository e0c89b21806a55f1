// Series over time.

import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { short } from "./format";
import { useSize } from "./size";
import { colour, isDark } from "./theme";

export interface Series {
  label: string;
  colour: string;
  values: (number | null)[];
}

interface Props {
  title: string;
  /** In seconds. */
  times: number[];
  series: Series[];
  format?: (value: number) => string;
  /** Draws bars that begin at each time and last this long. */
  step?: number;
  /** Events' times are in UTC, and the node's own in the viewer's zone. */
  isUtc?: boolean;
}

const DAY = 86_400;
const TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{YYYY}-{MM}", null, null, null, null, null, null, 1],
  [DAY, "{MMM} {D}", null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", null, null, "{MMM} {D}, {HH}:{mm}", null, null, null, 0],
  [1, "{HH}:{mm}:{ss}", null, null, null, null, null, null, 1],
  [0.001, "{ss}.{fff}", null, null, null, null, null, null, 1],
];
const stamp = uPlot.fmtDate("{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}");

function dateOf(seconds: number, isUtc?: boolean): Date {
  const date = new Date(seconds * 1000);
  return isUtc ? uPlot.tzDate(date, "Etc/UTC") : date;
}

function optionsFor(props: { current: Props }, onPoint: (index: number | null) => void): uPlot.Options {
  const { series, format = short, step, isUtc } = props.current;
  const axis = { stroke: colour("faint"), font: `11px ${colour("sans")}`, ticks: { show: false }, gap: 4 };
  return {
    width: 0,
    height: 0,
    padding: [8, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: !step } },
    tzDate: (seconds) => dateOf(seconds, isUtc),
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
    scales: {
      x: {
        range: (_, min, max) =>
          step ? [min, max + props.current.step!] : [Math.min(min, max - (isUtc ? 1 : 30)), max],
      },
      y: { range: (_, min, max) => [Math.min(0, min), Math.max(max * 1.1, max > 0 && isUtc ? 0 : 1)] },
    },
    axes: [
      { ...axis, size: 22, space: 90, grid: { show: false }, values: TICKS },
      {
        ...axis,
        size: 54,
        space: (_plot, _axis, _min, _max, height) => Math.max(24, height / 8),
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(format),
      },
    ],
    series: [
      {},
      ...series.map((one) => ({
        stroke: colour(one.colour),
        fill: colour(one.colour) + (step ? "b0" : "1c"),
        width: step ? 0 : 1.5,
        points: { show: false },
        paths: step ? uPlot.paths.bars!({ align: 1, size: [0.88] }) : undefined,
      })),
    ],
  };
}

export function Plot(props: Props): VNode {
  const { title, times, series, format = short, isUtc } = props;
  const [box, plot, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot | null>(null), useRef(props)];
  const [pointed, setPointed] = useState<number | null>(null);
  const [{ width, height }, theme] = [useSize(box), isDark.value];
  latest.current = props;
  useLayoutEffect(() => {
    plot.current = new uPlot(
      { ...optionsFor(latest, setPointed), width, height },
      [[], ...series.map(() => [])],
      box.current!,
    );
    return () => plot.current?.destroy();
  }, [theme, title, series.length, width, height]);
  useLayoutEffect(() => plot.current?.setData([times, ...series.map((one) => one.values)]));
  const at = pointed ?? (isUtc ? -1 : times.length - 1);
  return (
    <figure class="plot">
      <figcaption>
        <span>{title}</span>
        {pointed !== null && times[at] !== undefined && isUtc && (
          <time>{stamp(dateOf(times[at], isUtc))}</time>
        )}
        {series.map(({ label, values, colour: name }) => {
          const value = values[at] ?? null;
          return (
            value !== null && (
              <span class="key">
                <i style={{ background: `var(--${name})` }} />
                {label} <b>{format(value)}</b>
              </span>
            )
          );
        })}
      </figcaption>
      <div ref={box} role="img" aria-label={title} />
    </figure>
  );
}
