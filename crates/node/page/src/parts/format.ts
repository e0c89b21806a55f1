// Numbers and times for people. Events' own values never pass through here.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const relative = new Intl.RelativeTimeFormat("en");

export const exact = (number: number): string => whole.format(number);
export const short = (number: number): string => compact.format(number);
export const about = (number: number): string => rounded.format(number);
export const rate = (perSecond: number): string => `${short(Math.round(perSecond * 10) / 10)}/s`;
export const counted = (count: number, noun: string): string =>
  `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text: string): string =>
  text.replace(/^[a-z]+(?= )/, (word) => word[0]!.toUpperCase() + word.slice(1));

export function size(bytes: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes * 1.0005)) / 3));
  return `${short(bytes / 1000 ** power)} ${units[power]}`;
}

const UNITS = [
  ["day", "d", 86_400],
  ["hour", "h", 3600],
  ["minute", "min", 60],
  ["second", "s", 1],
] as const;

const unitFor = (seconds: number): (typeof UNITS)[number] =>
  UNITS.find(([, , length]) => seconds >= length) ?? UNITS[3];

export function duration(seconds: number): string {
  const [, unit, length] = unitFor(seconds);
  return seconds < 1
    ? `${Math.round(seconds * 1000)} ms`
    : `${short(Math.round((seconds / length) * 10) / 10)} ${unit}`;
}

export function ago(time: string): string {
  const seconds = Math.max(1, (Date.now() - Date.parse(time)) / 1000);
  const [unit, , length] = unitFor(seconds);
  return relative.format(-Math.floor(seconds / length), unit);
}

/** Spells out what would be invisible, or would turn the text around. */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (letter) => {
    const code = letter.codePointAt(0)!;
    return code < 32 ? JSON.stringify(letter).slice(1, -1) : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}
