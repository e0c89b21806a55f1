import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get } from "../api/client";
import { usePolled } from "../api/polling";
import type { Flow, Group } from "../api/types";
import { Empty, Failed, Loading, Notice } from "../parts/Notices";
import { ago, counted, exact, sentence, visible } from "../parts/format";
import { Letters } from "./Letters";
import { Mending, type Outcome } from "./Mending";

const PAUSE_MS = 3000;

const placeOf = ({ pipeline, stage }: Group): string => `${pipeline ?? "a command or replay"} › ${stage}`;

export function RejectsView({ flow }: { flow: Flow }): VNode {
  const [outcome, setOutcome] = useState<Outcome | null>(null);
  const [id, setId] = useState("");
  const { value, failure } = usePolled(
    () => get<{ total: number; groups: Group[] }>("rejects/groups"),
    PAUSE_MS,
    [outcome],
  );
  if (!value) return failure ? <Failed failure={failure} /> : <Loading />;
  const { total, groups } = value;
  const chosen = groups.find((group) => group.id === id) ?? groups[0];
  // The first stays chosen when another overtakes it.
  if (chosen && chosen.id !== id) setId(chosen.id);
  const unlisted = total - groups.reduce((sum, { count }) => sum + count, 0);
  return (
    <div class="rejects">
      {failure?.status ? <Failed failure={failure} /> : null}
      {outcome && <Notice tone={outcome.tone}>{outcome.text}</Notice>}
      {chosen ? (
        <div class="split">
          <section class="groups" aria-label="Reasons">
            <h3>
              {counted(total, "reject")}, for {counted(groups.length, "reason")}
            </h3>
            {groups.map((group) => (
              <button
                key={group.id}
                class="plain"
                aria-pressed={group === chosen}
                onClick={() => setId(group.id)}
              >
                <strong>{visible(sentence(group.reason))}</strong>
                <b>{exact(group.count)}</b>
                <small>{placeOf(group)}</small>
                <small>{ago(group.last)}</small>
              </button>
            ))}
            {unlisted > 0 && (
              <p class="footnote">
                {exact(unlisted)} more have other reasons, which appear as these are settled.
              </p>
            )}
          </section>
          <article key={chosen.id}>
            <header>
              <h2>{visible(sentence(chosen.reason))}</h2>
              <p>
                {counted(chosen.count, "record")} at <code>{placeOf(chosen)}</code>, first {ago(chosen.first)}{" "}
                and last {ago(chosen.last)}
              </p>
            </header>
            <Mending
              group={chosen}
              pipeline={flow.pipelines.find(({ name }) => name === chosen.pipeline)}
              onSettled={setOutcome}
            />
            <Letters group={chosen} />
          </article>
        </div>
      ) : (
        <Empty icon="rejects" title="No rejects are waiting">
          <p>
            A record that a pipeline cannot read or deliver is kept here with its reason, to be replayed or
            discarded.
          </p>
        </Empty>
      )}
    </div>
  );
}
