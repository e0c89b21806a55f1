// The stack as boxes and lines, with what passes along each line.

import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { IconButton } from "../parts/Icon";
import { rate, size } from "../parts/format";
import { useSize } from "../parts/size";
import { isNarrow } from "../parts/theme";
import { type Picking, boxesOf } from "./Boxes";
import type { Stack } from "./health";
import { arrange } from "./layout";

/** A smaller graph could not be read, so it scrolls instead. */
const LEAST_FIT = 0.7;
const LEAST_ZOOM = 0.2;
/** Less than this is on its way through a subscriber that keeps up. */
const NOTABLE_BACKLOG = 256 << 10;

export function Graph({ stack, ...picking }: { stack: Stack } & Picking): VNode {
  const viewport = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(viewport);
  const [zoom, setZoom] = useState<number | null>(null);
  const { edges, nodes } = stack.flow;
  const boxes = boxesOf(stack, picking);
  const sizes = boxes.map((box) => box.size);
  const layout = useMemo(
    () => arrange(sizes, edges, isNarrow.value),
    [JSON.stringify([sizes, edges]), isNarrow.value],
  );
  const scale =
    zoom ?? Math.max(LEAST_FIT, Math.min(1.1, width / layout.width, Math.max(0.85, height / layout.height)));
  useEffect(
    () =>
      void viewport.current?.querySelector(".placed")?.scrollIntoView({ block: "nearest", inline: "center" }),
    [width],
  );
  useEffect(() => {
    viewport.current
      ?.querySelector("[aria-pressed=true]")
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [picking.chosen]);

  const lines = edges.map((edge, index) => {
    const reading = stack.read(stack.placeOf(edge))!;
    const isStuck = reading.worker.state !== "running";
    // A subscriber's counts do not say which of several topics its events came from.
    const isShared =
      nodes[edge.from]!.kind === "topic" && edges.some((other) => other !== edge && other.to === edge.to);
    return {
      ...layout.lines[index]!,
      tone: reading.trouble ? "stuck" : reading.rate ? "moving" : "",
      rate: reading.rate === null || reading.trouble ? "" : `${isShared ? "Σ " : ""}${rate(reading.rate)}`,
      backlog: reading.backlog > (isStuck ? 0 : NOTABLE_BACKLOG) ? reading.backlog : 0,
    };
  });
  // The tab key follows the flow.
  const along = isNarrow.value ? "y" : "x";
  const order = [...boxes.keys()].sort(
    (a, b) => layout.boxes[a]![along] - layout.boxes[b]![along] || layout.boxes[a]!.y - layout.boxes[b]!.y,
  );
  const at = ({ x, y }: { x: number; y: number }): Record<string, string> => ({
    left: `${x}px`,
    top: `${y}px`,
  });
  return (
    <div class="graph">
      <div ref={viewport} class="viewport">
        <div
          class="canvas"
          style={{ width: `${layout.width}px`, height: `${layout.height}px`, zoom: String(scale) }}
        >
          <svg width={layout.width} height={layout.height} aria-hidden="true">
            {lines.map(({ path, tone }) => (
              <g class={tone}>
                <path d={path} />
                <path class="drops" d={path} />
              </g>
            ))}
          </svg>
          {lines.map((line) => (
            <div class="label" style={at(line.label)}>
              {line.rate && <span>{line.rate}</span>}
              {line.backlog > 0 && <span class="backlog">{size(line.backlog)} behind</span>}
            </div>
          ))}
          {order.map((index) => (
            <div
              key={`${nodes[index]!.kind} ${nodes[index]!.name}`}
              class="placed"
              style={{
                ...at(layout.boxes[index]!),
                width: `${sizes[index]!.width}px`,
                height: `${sizes[index]!.height}px`,
              }}
            >
              {boxes[index]!.content}
            </div>
          ))}
        </div>
      </div>
      <div class="zoom">
        <IconButton
          icon="minus"
          label="Zoom out"
          onClick={() => setZoom(Math.max(LEAST_ZOOM, scale / 1.25))}
        />
        <IconButton
          icon="fit"
          label="Fit the graph"
          onClick={() =>
            setZoom(Math.max(LEAST_ZOOM, Math.min(1.1, width / layout.width, height / layout.height)))
          }
        />
        <IconButton icon="plus" label="Zoom in" onClick={() => setZoom(Math.min(2, scale * 1.25))} />
      </div>
    </div>
  );
}
