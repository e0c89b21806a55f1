// Events as rows. Only the rows and columns in sight are in the document.

import { Virtualizer, elementScroll, observeElementOffset, observeElementRect } from "@tanstack/virtual-core";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Icon } from "../parts/Icon";
import { visible } from "../parts/format";
import { EventView } from "./EventView";
import { fieldsOf, shown } from "./json";
import { type Field, isNumeric } from "./statistics";

const ROW_HEIGHT = 28;
const WIDEST_TEXT = 48;
const FIRST_IN_SIGHT = 12;

type Rows = Virtualizer<HTMLDivElement, HTMLDivElement>;

function useRows(scroller: { current: HTMLDivElement | null }, count: number): Rows {
  const [, redraw] = useState({});
  const options = useMemo(
    () => ({
      getScrollElement: () => scroller.current,
      estimateSize: () => ROW_HEIGHT,
      onChange: () => redraw({}),
      scrollToFn: elementScroll,
      observeElementOffset,
      observeElementRect,
      overscan: 4,
      scrollMargin: ROW_HEIGHT,
      scrollPaddingStart: ROW_HEIGHT,
    }),
    [],
  );
  const [rows] = useState<Rows>(() => new Virtualizer({ ...options, count }));
  rows.setOptions({ ...options, count });
  useLayoutEffect(() => rows._didMount(), []);
  useLayoutEffect(() => rows._willUpdate());
  return rows;
}

/** The first column that is in sight or near it, and the one behind the last. */
function useColumnsInSight(scroller: { current: HTMLDivElement | null }, columns: Field[]): [number, number] {
  const [range, setRange] = useState<[number, number]>([0, FIRST_IN_SIGHT]);
  useLayoutEffect(() => {
    const headings = [...scroller.current!.querySelectorAll("[role=columnheader]")];
    const seen = headings.map(() => false);
    const note = (changes: IntersectionObserverEntry[]): void => {
      for (const { target, isIntersecting } of changes) seen[headings.indexOf(target)] = isIntersecting;
      if (seen.includes(true)) setRange([seen.indexOf(true), seen.lastIndexOf(true) + 1]);
    };
    const observer = new IntersectionObserver(note, { root: scroller.current, rootMargin: "0px 200px" });
    headings.forEach((heading) => observer.observe(heading));
    return () => observer.disconnect();
  }, [columns]);
  return range;
}

function Cells({ json, columns, first }: { json: string; columns: Field[]; first: number }): VNode {
  const fields = useMemo(() => fieldsOf(json), [json]);
  const cells = columns.map((column, index) => {
    const cell = fields.get(column.name);
    return (
      <div
        role="gridcell"
        aria-colindex={first + index + 1}
        style={index === 0 && first > 0 ? { gridColumn: String(first + 2) } : undefined}
        class={`is-${cell?.kind ?? "missing"}${isNumeric(column) ? " right" : ""}`}
      >
        {cell && shown(cell)}
      </div>
    );
  });
  return <>{cells}</>;
}

export function EventTable({
  events,
  count,
  columns,
}: {
  events: string[];
  count: number;
  columns: Field[];
}): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useRows(scroller, count);
  const [open, setOpen] = useState<ReadonlySet<number>>(new Set());
  const [current, setCurrent] = useState(0);
  const [first, end] = useColumnsInSight(scroller, columns);
  // A row that stays as it is need not be compared again at every step of a scroll.
  const cells = useMemo(() => new Map<number, VNode>(), [columns, first, end]);
  if (cells.size > 1000) cells.clear();
  const cellsOf = (index: number): VNode => {
    if (!cells.has(index))
      cells.set(index, <Cells json={events[index]!} columns={columns.slice(first, end)} first={first} />);
    return cells.get(index)!;
  };

  const toggle = (index: number): void => {
    const next = new Set(open);
    if (next.delete(index)) rows.resizeItem(index, ROW_HEIGHT);
    else next.add(index);
    setOpen(next);
    setCurrent(index);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.target !== scroller.current) return;
    const page = Math.floor(scroller.current!.clientHeight / ROW_HEIGHT) - 2;
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: count,
      Home: -count,
    };
    const move = moves[event.key];
    if (move !== undefined) {
      const next = Math.max(0, Math.min(count - 1, current + move));
      setCurrent(next);
      rows.scrollToIndex(next);
    } else if (event.key === "Enter" || event.key === " ") {
      toggle(current);
    } else {
      return;
    }
    event.preventDefault();
  };

  const widthOf = (column: Field): number =>
    Math.min(WIDEST_TEXT, Math.max(column.width, column.name.length)) + 3;
  const widths = columns.map(widthOf);
  const template = { "--columns": `28px ${widths.map((width) => `${width}ch`).join(" ")}` };
  const total = `calc(${widths.reduce((sum, width) => sum + width, 0)}ch + 28px)`;
  return (
    <div
      ref={scroller}
      class="table"
      role="treegrid"
      aria-label="Events"
      aria-colcount={columns.length}
      aria-rowcount={count + 1}
      aria-activedescendant={`row-${current}`}
      tabIndex={0}
      style={template}
      onKeyDown={onKeyDown}
    >
      <div class="cells heading" role="row" style={{ width: total }}>
        <span />
        {columns.map((column) => (
          <div role="columnheader" class={isNumeric(column) ? "right" : ""} title={column.name}>
            {visible(column.name)}
          </div>
        ))}
      </div>
      <div class="rows" role="rowgroup" style={{ height: `${rows.getTotalSize()}px`, width: total }}>
        {rows.getVirtualItems().map(({ index, start }) => (
          <div
            key={index}
            ref={open.has(index) ? rows.measureElement : undefined}
            id={`row-${index}`}
            class={index === current ? "row current" : "row"}
            role="row"
            aria-rowindex={index + 2}
            aria-expanded={open.has(index)}
            data-index={index}
            style={{ top: `${start - ROW_HEIGHT}px` }}
          >
            <div class="cells" onClick={() => toggle(index)}>
              <Icon name="chevron" />
              {cellsOf(index)}
            </div>
            {open.has(index) && <EventView json={events[index]!} />}
          </div>
        ))}
      </div>
    </div>
  );
}
