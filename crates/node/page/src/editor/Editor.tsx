// A pipeline's text, to edit or only to read.

import { acceptCompletion, autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { type Diagnostic, linter } from "@codemirror/lint";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, placeholder, tooltips } from "@codemirror/view";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "../parts/Icon";
import { check, diagnosticOf } from "./checking";
import { complete } from "./completion";
import { language } from "./language";
import { theme } from "./theme";

interface Props {
  label: string;
  text: string;
  /** Without this, the text cannot be changed. */
  onChange?: (text: string) => void;
  onRun?: () => void;
  hint?: string;
  fields?: () => string[];
  takesFocus?: boolean;
}

/** Chromium would do it with an inline style, which the page's policy forbids. */
function typeOverSelection({ inputType, data }: InputEvent, view: EditorView): boolean {
  if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

function editing(props: { current: Props }, onVerdict: (mistakes: Diagnostic[]) => void): Extension {
  const lint = async (view: EditorView): Promise<Diagnostic[]> => {
    const text = view.state.doc.toString();
    const verdict = text.trim() ? await check(text).catch(() => undefined) : undefined;
    const mistakes = verdict?.problems.map((problem) => diagnosticOf(problem, text)) ?? [];
    if (text === view.state.doc.toString()) onVerdict(mistakes);
    return mistakes;
  };
  const run = (): boolean => {
    props.current.onRun?.();
    return true;
  };
  return [
    history(),
    keymap.of([
      { key: "Mod-Enter", run },
      { key: "Tab", run: acceptCompletion },
      ...defaultKeymap,
      ...historyKeymap,
    ]),
    autocompletion({
      icons: false,
      override: [(context) => complete(context, props.current.fields?.() ?? [])],
    }),
    linter(lint, { delay: 400 }),
    tooltips({ position: "fixed" }),
    placeholder(props.current.hint ?? ""),
    EditorView.domEventHandlers({
      // A file that is dropped is input, not text.
      drop: (event) => Boolean(event.dataTransfer?.files.length),
      beforeinput: typeOverSelection,
    }),
    EditorView.updateListener.of(
      (update) => update.docChanged && props.current.onChange?.(update.state.doc.toString()),
    ),
  ];
}

export function Editor(props: Props): VNode {
  const [host, view, latest] = [useRef<HTMLDivElement>(null), useRef<EditorView | null>(null), useRef(props)];
  const [mistakes, setMistakes] = useState<Diagnostic[]>([]);
  latest.current = props;
  useLayoutEffect(() => {
    // In a shadow root, CodeMirror needs no inline style sheet, which the page's policy forbids.
    const root = host.current!.attachShadow({ mode: "open" });
    const extensions = [
      language,
      theme,
      highlightSpecialChars(),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": props.label }),
      props.onChange ? editing(latest, setMistakes) : EditorState.readOnly.of(true),
    ];
    view.current = new EditorView({ doc: props.text, parent: root, root, extensions });
    if (props.takesFocus) view.current.focus();
    return () => view.current?.destroy();
  }, []);
  useLayoutEffect(() => {
    const { state } = view.current!;
    if (state.doc.toString() !== props.text)
      view.current!.dispatch({ changes: { from: 0, to: state.doc.length, insert: props.text } });
  }, [props.text]);
  return (
    <div class="editor">
      <div ref={host} />
      <div role="status">
        {mistakes.map(({ message }) => (
          <p class="mistake">
            <Icon name="warning" /> {message}
          </p>
        ))}
      </div>
    </div>
  );
}
