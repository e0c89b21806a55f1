import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { SignIn } from "./SignIn";
import { token } from "./api/token";
import type { Flow } from "./api/types";
import { ExploreView } from "./explore/ExploreView";
import { FlowView } from "./flow/FlowView";
import { Stack } from "./flow/health";
import { flow, watch } from "./flow/watch";
import { Icon, IconButton } from "./parts/Icon";
import { Failed, Loading, Notice } from "./parts/Notices";
import { counted, sentence } from "./parts/format";
import { VIEWS, type View, view } from "./parts/route";
import { switchTheme } from "./parts/theme";
import { RejectsView } from "./rejects/RejectsView";
import { StateView } from "./state/StateView";

const CONTENT: Record<View, [string, (props: { flow: Flow }) => VNode]> = {
  flow: ["Flow", FlowView],
  explore: ["Explore", ExploreView],
  rejects: ["Rejects", RejectsView],
  state: ["State", StateView],
};

function Health({ now, isLost }: { now: Flow; isLost: boolean }): VNode {
  const stack = new Stack(now);
  const troubles = stack.troubles().length + now.problems.length;
  const pipelines = now.nodes.filter(({ kind }) => kind === "pipeline").length;
  const [tone, text] = isLost
    ? ["warn", "no answer"]
    : troubles > 0
      ? ["bad", counted(troubles, "problem")]
      : now.has_stack
        ? ["good", counted(pipelines, "pipeline")]
        : ["", "no stack"];
  return (
    <a class={`pill ${tone}`} href="#/flow">
      {text}
    </a>
  );
}

function Node(): VNode {
  useEffect(watch, []);
  const { value: now, failure } = flow.value;
  if (!now) return <main>{failure ? <Failed failure={failure} /> : <Loading />}</main>;
  const current = view.value ?? (now.has_stack ? "flow" : "explore");
  const [title, Content] = CONTENT[current];
  document.title = `${title} · weir`;
  return (
    <>
      <header class="top">
        <h1>
          <img src="icon.svg" alt="" /> <span>weir</span>
        </h1>
        <nav aria-label="Views">
          {VIEWS.map((name) => (
            <a href={`#/${name}`} aria-current={name === current ? "page" : undefined}>
              <Icon name={name} /> {CONTENT[name][0]}
            </a>
          ))}
        </nav>
        <span class="spacer" />
        <Health now={now} isLost={Boolean(failure)} />
        <IconButton icon="theme" label="Switch between light and dark" onClick={switchTheme} />
        <IconButton icon="lock" label="Forget the token" onClick={() => (token.value = null)} />
      </header>
      <main>
        {failure && (
          <Notice tone="warn">
            {sentence(failure.message)}, so this may be out of date. The page keeps trying.
          </Notice>
        )}
        <Content flow={now} />
      </main>
    </>
  );
}

export function App(): VNode {
  return token.value ? <Node key={token.value} /> : <SignIn />;
}
