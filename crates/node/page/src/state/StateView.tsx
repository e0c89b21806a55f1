import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { usePolled } from "../api/polling";
import { EventView } from "../events/EventView";
import { Filter } from "../parts/Controls";
import { IconButton } from "../parts/Icon";
import { Empty, Failed, Loading, Notice } from "../parts/Notices";
import { counted, exact } from "../parts/format";
import { type Entry, TONES, readIndex } from "./entries";

const PAUSE_MS = 2000;

const rank = ({ tone }: Entry): number => TONES.indexOf(tone);

function Grid({
  entries,
  chosen,
  onChoose,
}: {
  entries: Entry[];
  chosen?: Entry;
  onChoose: (key: string) => void;
}): VNode {
  const hosts = Array.from(
    Map.groupBy(entries, ({ host }) => host),
    ([host, own]) => ({ host, own, worst: Math.min(...own.map(rank)) }),
  );
  return (
    <div class="grid">
      {hosts.map(({ host, own, worst }) => (
        <section key={host} aria-label={host}>
          <h3 class={TONES[worst]}>{host}</h3>
          <div>
            {own.map((entry) => (
              <button
                key={entry.key}
                class={`plain tile ${entry.tone}`}
                title={`${entry.service}: ${entry.metric ?? entry.state}`}
                aria-pressed={entry === chosen}
                onClick={() => onChoose(entry.key)}
              >
                <span>{entry.service}</span>
                <b>{entry.metric ?? "–"}</b>
                <small>{entry.state}</small>
              </button>
            ))}
          </div>
        </section>
      ))}
    </div>
  );
}

export function StateView(): VNode {
  const [where, setWhere] = useState("");
  const [only, setOnly] = useState<string | null>(null);
  const [key, setKey] = useState("");
  const { value, failure } = usePolled(() => readIndex(where), PAUSE_MS, [where]);
  const entries = value?.entries ?? [];
  const states = Map.groupBy(
    entries.toSorted((a, b) => rank(a) - rank(b)),
    ({ state }) => state,
  );
  const shown = states.has(only ?? "") ? entries.filter(({ state }) => state === only) : entries;
  const chosen = entries.find((entry) => entry.key === key);
  return (
    <div class="state" onKeyDown={(event) => event.key === "Escape" && setKey("")}>
      <div class="bar">
        <Filter label="Filter the index" example="service =~ /disk/" onChange={setWhere} />
        {[...states].slice(0, 8).map(([state, own]) => (
          <button
            key={state}
            class={`tally ${own[0]!.tone}`}
            aria-pressed={state === only}
            onClick={() => setOnly(state === only ? null : state)}
          >
            <b>{exact(own.length)}</b> {state}
          </button>
        ))}
      </div>
      <Failed failure={failure?.status || !value ? failure : null} />
      {value && value.total > entries.length && (
        <Notice tone="warn">
          These are {exact(entries.length)} of {counted(value.total, "event")}. Filter them to see the others.
        </Notice>
      )}
      {!value ? (
        !failure && <Loading />
      ) : entries.length > 0 ? (
        <div class="split">
          <Grid entries={shown} chosen={chosen} onChoose={setKey} />
          {chosen && (
            <aside aria-label="The latest event">
              <div class="bar">
                <h2>
                  {chosen.host} › {chosen.service}
                </h2>
                <span class="spacer" />
                <IconButton icon="close" label="Close the event" onClick={() => setKey("")} />
              </div>
              <EventView json={chosen.json} />
            </aside>
          )}
        </div>
      ) : where ? (
        <Empty icon="state" title="Nothing meets this condition" />
      ) : (
        <Empty icon="state" title="The index is empty">
          <p>
            A pipeline such as <code>from riemann | index</code> keeps the latest event of each host and
            service, and they appear here.
          </p>
        </Empty>
      )}
    </div>
  );
}
