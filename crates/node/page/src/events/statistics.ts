// What is gathered from a run's events.

import { type Cell, type Fields, type Kind, shown } from "./json";
import { TIME_FIELDS, timeOf } from "./time";

export const MOST_FIELDS = 500;
/** How many of a field's values decide the width of its column. */
const MEASURED = 200;

export interface Field {
  name: string;
  count: number;
  kinds: Set<Kind>;
  /** In characters. */
  width: number;
}

export const isNumeric = ({ kinds }: Field): boolean =>
  kinds.has("number") && kinds.size === 1 + Number(kinds.has("null"));

export class Overview {
  readonly fields = new Map<string, Field>();
  hasMoreFields = false;
  timeField?: string;
  readonly times: number[] = [];

  add(fields: Fields): void {
    for (const [name, cell] of fields) {
      if (!this.fields.has(name) && this.fields.size < MOST_FIELDS) {
        this.fields.set(name, { name, count: 0, kinds: new Set(), width: 0 });
      }
      const field = this.fields.get(name);
      this.hasMoreFields ||= !field;
      if (!field) continue;
      if (field.count++ < MEASURED || cell.kind === "number")
        field.width = Math.max(field.width, shown(cell).length);
      field.kinds.add(cell.kind);
    }
    this.timeField ??= TIME_FIELDS.find((name) => timeOf(fields.get(name)) !== undefined);
    const time = timeOf(fields.get(this.timeField ?? ""));
    if (time !== undefined) this.times.push(time);
  }
}

/** Integers that are one float still differ. */
function isLess(left: string, right: string): boolean {
  const [a, b] = [Number(left), Number(right)];
  return a === b && /^-?\d+,-?\d+$/.test(`${left},${right}`) ? BigInt(left) < BigInt(right) : a < b;
}

/** The numbers among some values. */
export class Numbers {
  count = 0;
  /** Both as they are spelled. */
  min?: string;
  max?: string;
  private integers = 0n;
  private fractions?: number;

  add(cell: Cell | undefined): void {
    if (cell?.kind !== "number") return;
    this.count++;
    if (/^-?\d+$/.test(cell.text)) this.integers += BigInt(cell.text);
    else this.fractions = (this.fractions ?? 0) + Number(cell.text);
    if (this.min === undefined || isLess(cell.text, this.min)) this.min = cell.text;
    if (this.max === undefined || isLess(this.max, cell.text)) this.max = cell.text;
  }

  /** Exact if all are integers. */
  get sum(): bigint | number {
    return this.fractions === undefined ? this.integers : Number(this.integers) + this.fractions;
  }

  get mean(): number {
    return Number(this.sum) / this.count;
  }
}

export class Tally {
  events = 0;
  readonly numbers = new Numbers();

  add(measured: Cell | undefined): void {
    this.events++;
    this.numbers.add(measured);
  }
}

/** The events for each value of one field, with the numbers of another. */
export class Breakdown {
  readonly groups = new Map<string, { cell: Cell; tally: Tally }>();
  readonly all = new Numbers();

  constructor(
    private readonly field: string,
    private readonly measured: string,
  ) {}

  add(fields: Fields): void {
    const cell = fields.get(this.field);
    if (!cell) return;
    const key = `${cell.kind} ${cell.text}`;
    if (!this.groups.has(key)) this.groups.set(key, { cell, tally: new Tally() });
    this.groups.get(key)!.tally.add(fields.get(this.measured));
    this.all.add(fields.get(this.measured));
  }
}
