// Calls of the node's API. Addresses are relative, so that a proxy may serve the page under any path.

import { token, wasRefused } from "./token";
import type { Problem, Trial } from "./types";

export class Failure extends Error {
  constructor(
    message: string,
    readonly status = 0,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }

  static of(error: unknown): Failure {
    return error instanceof Failure ? error : new Failure("the node does not answer");
  }
}

export type Query = Record<string, string | number | undefined>;

function address(path: string, query: Query): URL {
  const url = new URL(`api/v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  return url;
}

export async function call(path: string, options: RequestInit & { query?: Query } = {}): Promise<Response> {
  const used = token.peek();
  const headers = { Authorization: `Bearer ${used?.replace(/[^!-~]/g, "?")}` };
  const answer = await fetch(address(path, options.query ?? {}), { ...options, headers });
  if (answer.ok) return answer;
  if (answer.status === 401 && used && used === token.peek()) [token.value, wasRefused.value] = [null, true];
  const body = (await answer.json().catch(() => ({}))) as { error?: string; problems?: Problem[] };
  throw new Failure(body.error ?? `the answer has the status ${answer.status}`, answer.status, body.problems);
}

export async function get<T>(path: string, query: Query = {}): Promise<T> {
  return (await call(path, { query })).json();
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  return (await call(path, { method: "POST", body: JSON.stringify(body) })).json();
}

export function pipelinePath(name: string): string {
  return `pipelines/${encodeURIComponent(name)}`;
}

export function trialBody(trial: Trial, file?: File | null): Blob {
  return new Blob([JSON.stringify({ ...trial, file: file?.name }), "\n", file ?? ""]);
}

export function openTap(path: string, query: Query): WebSocket {
  const url = address(`${path}/tap`, query);
  url.protocol = url.protocol.replace("http", "ws");
  const digits = Array.from(token.peek() ?? "", (letter) => letter.charCodeAt(0).toString(16));
  return new WebSocket(url, ["weir", `token.${digits.join("")}`]);
}

/** The event of a run's or a tap's message, as it is spelled there. */
export function eventIn(message: string): string | undefined {
  const start = '{"event":';
  return message.startsWith(start) ? message.slice(start.length, -1) : undefined;
}
