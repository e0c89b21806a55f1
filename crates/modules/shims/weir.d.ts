// The types of a module's functions, for editors. weir does not read this file.

/** An integer that a number cannot hold exactly is a bigint. Times, addresses and bytes are strings. */
export type Event = { [field: string]: any };

/** An event, several, or nothing to drop it. */
export type Result = Event | Event[] | null | undefined | false | void;

export type Config = { [setting: string]: any };
export type Labels = { [name: string]: string | number };

export interface Metrics {
  counter(name: string, labels?: Labels): { inc(amount?: number): void };
  gauge(name: string, labels?: Labels): { set(level: number): void };
  /** `start` gives a function that records the time since. */
  timer(name: string, labels?: Labels): { record(seconds: number): void; start(): () => void };
}

export interface Context {
  name: string;
  config: Config;
  metrics: Metrics;
}

export interface StatefulContext extends Context {
  /** It outlasts a restart, as JSON. */
  state: { [key: string]: any };
}

export type Handler = (event: Event, context: Context) => Result | Promise<Result>;
export type Create = (config: Config, context: StatefulContext) => Handler | Promise<Handler>;
export type Write = (events: Event[], context: Context) => void | Promise<void>;
export type Read = (context: Context) => Iterable<Event | Event[]> | AsyncIterable<Event | Event[]>;
/** `setup` and `teardown`. */
export type Hook = (context: Context) => void | Promise<void>;
