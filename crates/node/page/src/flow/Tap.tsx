// The latest events at one place, newest first.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Failure, call, eventIn, openTap } from "../api/client";
import { EventView } from "../events/EventView";
import { fieldsOf, shown } from "../events/json";
import { Filter } from "../parts/Controls";
import { Icon } from "../parts/Icon";
import { Empty, Failed, Loading } from "../parts/Notices";
import { exact, visible } from "../parts/format";

const KEPT = 100;
const REDRAW_MS = 400;
const RETRY_MS = 2000;

interface Seen {
  events: { id: number; json: string }[];
  /** How many the node has left out, and whether there were more that it did not count. */
  missed: number;
  hasSkipped: boolean;
  isOpen: boolean;
  failure?: Failure;
}

const NOTHING: Seen = { events: [], missed: 0, hasSkipped: false, isOpen: false };
let nextId = 0;

/** A browser does not say why a WebSocket was refused, but a plain request is told the same. */
async function whyRefused(
  path: string,
  query: Record<string, string | number | undefined>,
): Promise<Failure> {
  const failure = await call(`${path}/tap`, { query }).then(() => undefined, Failure.of);
  return failure && !failure.message.includes("WebSocket")
    ? failure
    : new Failure("the tap cannot be opened: the node has too many, or a proxy does not pass WebSockets on");
}

/** Keeps a tap open, also when its pipeline is changed. Returns what closes it. */
function listen(
  path: string,
  query: Record<string, string | number | undefined>,
  show: (seen: Seen) => void,
): () => void {
  const seen: Seen = { ...NOTHING, events: [] };
  let [retry, isOver] = [0, false];
  let socket: WebSocket;
  const connect = (): void => {
    socket = openTap(path, query);
    socket.onopen = () => Object.assign(seen, { isOpen: true, failure: undefined });
    socket.onmessage = ({ data }: MessageEvent<string>) => {
      const json = eventIn(data);
      if (json !== undefined) return void seen.events.push({ id: nextId++, json });
      const { missed } = JSON.parse(data) as { missed: number | null };
      Object.assign(seen, {
        missed: seen.missed + (missed ?? 0),
        hasSkipped: seen.hasSkipped || missed === null,
      });
    };
    socket.onclose = async () => {
      if (!seen.isOpen && !isOver) seen.failure = await whyRefused(path, query);
      seen.isOpen = false;
      if (!isOver && seen.failure?.status !== 400) retry = setTimeout(connect, RETRY_MS);
    };
  };
  connect();
  const redraw = setInterval(() => {
    seen.events = seen.events.slice(-KEPT);
    show({ ...seen, events: seen.events.toReversed() });
  }, REDRAW_MS);
  return () => {
    isOver = true;
    clearInterval(redraw);
    clearTimeout(retry);
    socket.close();
  };
}

function Line({ json, onOpen }: { json: string; onOpen: () => void }): VNode {
  const [isOpen, setOpen] = useState(false);
  const [summary] = useState(() =>
    [...fieldsOf(json)].slice(0, 24).map(([name, cell]) => (
      <span>
        <span class="is-key">{visible(name)}</span> <span class={`is-${cell.kind}`}>{shown(cell, 80)}</span>
      </span>
    )),
  );
  const toggle = (): void => {
    setOpen(!isOpen);
    if (!isOpen) onOpen();
  };
  return (
    <li>
      <button class="plain" aria-expanded={isOpen} onClick={toggle}>
        <Icon name="chevron" />
        <code>{summary}</code>
      </button>
      {isOpen && <EventView json={json} />}
    </li>
  );
}

export function Tap({ path, stage }: { path: string; stage?: number }): VNode {
  const [where, setWhere] = useState("");
  const [isHeld, setHeld] = useState(false);
  const [{ events, missed, hasSkipped, isOpen, failure }, setSeen] = useState(NOTHING);
  useEffect(() => {
    if (isHeld) return undefined;
    setSeen(NOTHING);
    return listen(path, { stage, where }, setSeen);
  }, [path, stage, where, isHeld]);
  const filter = (condition: string): void => {
    setWhere(condition);
    setHeld(false);
  };
  return (
    <section class="tap" aria-label="Tap">
      <div class="bar">
        <Filter label="Filter the tap" example="status >= 500" onChange={filter} />
        <button onClick={() => setHeld(!isHeld)}>
          <Icon name={isHeld ? "play" : "pause"} />
          {isHeld ? "Go on" : "Hold"}
        </button>
      </div>
      <Failed failure={failure} />
      {events.length > 0 ? (
        <ol>
          {events.map(({ id, json }) => (
            <Line key={id} json={json} onOpen={() => setHeld(true)} />
          ))}
        </ol>
      ) : isOpen || isHeld ? (
        <Empty icon="flow" title={isHeld ? "The tap is held" : "Waiting for events"}>
          <p>{where ? "Those that meet the condition" : "They"} appear here as they pass.</p>
        </Empty>
      ) : (
        !failure && <Loading>Opening the tap</Loading>
      )}
      {(missed > 0 || hasSkipped) && (
        <p class="footnote">
          This is a sample, so that the pipeline keeps its speed: {hasSkipped ? "some" : exact(missed)} events
          passed unseen.
        </p>
      )}
    </section>
  );
}
