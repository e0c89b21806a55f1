// All about the stage or topic that is chosen in the graph.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { pipelinePath, post } from "../api/client";
import type { Pipeline } from "../api/types";
import { Editor } from "../editor/Editor";
import { explore } from "../explore/session";
import { Switch, useAttempt } from "../parts/Controls";
import { Icon, IconButton } from "../parts/Icon";
import { Failed, Notice } from "../parts/Notices";
import { Plot, type Series } from "../parts/Plot";
import { duration, exact, sentence, size } from "../parts/format";
import { type Choice, State } from "./Boxes";
import { Tap } from "./Tap";
import { type Place, type Reading, type Stack, troubleOf } from "./health";
import { type Sample, historyOf, rateOf } from "./watch";

interface Props {
  stack: Stack;
  onChoose: (choice: Choice | null) => void;
}

function rates(history: Sample[], count: keyof Sample, label: string, colour: string): Series {
  return { label, colour, values: history.map((_, index) => rateOf(history, count, index)) };
}

function Charts({
  reading: { worker, index },
  hasBacklog,
}: {
  reading: Reading;
  hasBacklog: boolean;
}): VNode {
  const history = historyOf(worker.name, index);
  const times = history.map(({ time }) => time);
  const series = [
    rates(history, "received", "in", "name"),
    rates(history, "sent", "out", "accent"),
    rates(history, "rejected", "rejected", "bad"),
  ];
  const level = (value: keyof Sample): Series[] => [
    { label: "", colour: "warn", values: history.map((sample) => sample[value]) },
  ];
  return (
    <>
      <Plot title="Events each second" times={times} series={series} />
      {hasBacklog ? (
        <Plot title="Waiting on disk" times={times} series={level("unread")} format={size} />
      ) : (
        <Plot
          title="Wait of the oldest batch"
          times={times}
          series={level("lag_seconds")}
          format={duration}
        />
      )}
    </>
  );
}

function Frame(props: {
  heading: ComponentChildren;
  onClose: () => void;
  children: ComponentChildren;
}): VNode {
  return (
    <section class="panel" aria-label="Details">
      <header class="bar">
        {props.heading}
        <IconButton icon="close" label="Close the details" onClick={props.onClose} />
      </header>
      <div class="halves">{props.children}</div>
    </section>
  );
}

function StagePanel({
  onChoose,
  place,
  pipeline,
  reading,
}: Props & { place: Place; pipeline: Pipeline; reading: Reading }): VNode {
  const [side, setSide] = useState<"Tap" | "Text">("Tap");
  const attempt = useAttempt();
  const { worker, stage } = reading;
  const trouble = troubleOf(worker);
  const isIdle = ["paused", "failed", "finished"].includes(worker.state);
  const switchOver = (): void =>
    attempt.start(() => post(`${pipelinePath(worker.name)}/${isIdle ? "resume" : "pause"}`));
  const heading = (
    <>
      <h2>{pipeline.name}</h2>
      <select
        aria-label="Stage"
        value={place.stage}
        onChange={(event) => onChoose({ ...place, stage: Number(event.currentTarget.value) })}
      >
        {pipeline.stages.map(
          ({ text, is_step }, index) =>
            (!is_step || index === place.stage) && <option value={index}>{text}</option>,
        )}
      </select>
      <State state={worker.state} />
      <span class="spacer" />
      <Switch label="Shown beside the charts" choices={["Tap", "Text"]} value={side} onChange={setSide} />
      <button disabled={attempt.isBusy} onClick={switchOver}>
        <Icon name={isIdle ? "play" : "pause"} />
        {isIdle ? "Resume" : "Pause"}
        {worker !== pipeline && " the sink"}
      </button>
      <button onClick={() => explore(pipeline.text, pipeline.name)}>
        <Icon name="explore" />
        Open in Explore
      </button>
    </>
  );
  return (
    <Frame heading={heading} onClose={() => onChoose(null)}>
      <div class="recent">
        <Failed failure={attempt.failure} />
        {trouble ? (
          <Notice tone="bad">{sentence(trouble.cause)}</Notice>
        ) : (
          worker.warning && <Notice tone="warn">Last warning: {worker.warning.message}</Notice>
        )}
        <Charts reading={reading} hasBacklog={worker !== pipeline || stage.operator === "subscribe"} />
        <p class="footnote">
          So far: {exact(stage.received)} in, {exact(stage.sent)} out,{" "}
          {stage.rejected > 0 ? <a href="#/rejects">{exact(stage.rejected)} rejected</a> : "none rejected"}.
        </p>
      </div>
      {side === "Tap" ? (
        <Tap path={pipelinePath(pipeline.name)} stage={place.stage} />
      ) : (
        <Editor label="The pipeline's text" text={pipeline.text} />
      )}
    </Frame>
  );
}

/** Events may fill in the end of the name, and a tap knows only plain letters. */
function patternFor(topic: string): string {
  return /^[\w.-]*\*?$/.test(topic) ? topic : `${/^(?:[\w-]+\.)*/.exec(topic)![0]}*`;
}

function TopicPanel({ stack, onChoose, topic }: Props & { topic: string }): VNode {
  const { nodes, edges } = stack.flow;
  const own = nodes.findIndex(({ kind, name }) => kind === "topic" && name === topic);
  const historiesAt = (end: "from" | "to"): [string, Sample[]][] =>
    edges
      .filter((edge) => edge[end] === own)
      .map((edge) => stack.placeOf(edge))
      .map(({ pipeline, stage }) => [pipeline, historyOf(pipeline, stage)]);
  const plot = (
    title: string,
    histories: [string, Sample[]][],
    value: (history: Sample[], index: number) => number | null,
    format?: typeof size,
  ): VNode | false => {
    const length = Math.min(...histories.map(([, history]) => history.length));
    const series = histories.map(([label, history], index) => ({
      label,
      colour: ["accent", "name", "warn", "keyword", "string"][index % 5]!,
      values: history.map((_, at) => value(history, at)).slice(-length),
    }));
    return (
      histories.length > 0 && (
        <Plot
          title={title}
          times={histories[0]![1].slice(-length).map(({ time }) => time)}
          series={series}
          format={format}
        />
      )
    );
  };
  const pattern = patternFor(topic);
  const heading = (
    <>
      <Icon name="topic" />
      <h2>{pattern}</h2>
      <span class="spacer" />
      <button onClick={() => explore(`subscribe ${pattern} --once`)}>
        <Icon name="explore" />
        Open in Explore
      </button>
    </>
  );
  return (
    <Frame heading={heading} onClose={() => onChoose(null)}>
      <div class="recent">
        {plot("Published each second", historiesAt("to"), (history, at) => rateOf(history, "sent", at))}
        {plot("Unread", historiesAt("from"), (history, at) => history[at]!.unread, size)}
      </div>
      <Tap path={`topics/${pattern}`} />
    </Frame>
  );
}

export function Panel({ chosen, ...props }: Props & { chosen: Choice }): VNode | null {
  if ("topic" in chosen) return <TopicPanel key={chosen.topic} {...props} topic={chosen.topic} />;
  const [pipeline, reading] = [props.stack.pipeline(chosen.pipeline), props.stack.read(chosen)];
  return pipeline && reading ? (
    <StagePanel key={pipeline.name} {...props} place={chosen} pipeline={pipeline} reading={reading} />
  ) : null;
}
