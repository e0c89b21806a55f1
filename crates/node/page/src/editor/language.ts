// Colours for a pipeline's text. It only guesses from words; the node's parser says what is valid.

import { HighlightStyle, StreamLanguage, type StringStream, syntaxHighlighting } from "@codemirror/language";
import { tags } from "@lezer/highlight";

interface State {
  expects: "operator" | "part" | "words" | "expression";
  /** For each open brace, whether it is a block's rather than a record's. */
  braces: boolean[];
  operator: string;
  isInComment: boolean;
}

const BEFORE_PART = new Set(["from", "to", "load", "save", "read", "write", "compress", "decompress"]);
const BEFORE_WORDS = new Set(["subscribe", "publish", "module", "normalize", "show", "sigma"]);
const BEFORE_BLOCK = new Set(["if", "else", "fork", "by", "window", "def", "try"]);
const KEYWORDS = /^(?:and|or|not|in|if|else|by|asc|desc|this)$/;
export const STRING = /r"[^"]*"?|f?"(?:[^"\\]|\\.)*"?|'[^']*'?/;

function comment(stream: StringStream, state: State): boolean {
  const standsAlone = stream.sol() || /\s/.test(stream.string[stream.pos - 1]!);
  if (!state.isInComment && standsAlone && stream.match(/^\/\/(?:\s.*|$)/)) return true;
  state.isInComment ||= standsAlone && Boolean(stream.match(/^\/\*(?=\s|$)/));
  if (!state.isInComment) return false;
  if (stream.match(/^.*?\*\//)) state.isInComment = false;
  else stream.skipToEnd();
  return true;
}

function word(stream: StringStream, state: State): string | null {
  stream.match(/^(?:\$\{[^}]*\}|[^\s|}"'])+/);
  const [text, wasPart] = [stream.current(), state.expects === "part"];
  const isKeyword = text === "read" || text === "write";
  state.expects = isKeyword ? "part" : "words";
  return isKeyword ? "keyword" : wasPart && /^[a-z][a-z\d-]*$/.test(text) ? "typeName" : null;
}

function term(stream: StringStream): string | null {
  if (stream.match(/^\$\w+|^#\w+/)) return "typeName";
  if (/[~(,=]\s*$/.test(stream.string.slice(0, stream.pos)) && stream.match(/^\/(?:[^/\\]|\\.)+\/[imsx]*/))
    return "string";
  if (stream.match(/^\d[\w.:/]*(?:-\d\d-\d\d[\w:.+]*)?|^(?:true|false|null)\b/)) return "number";
  if (stream.match(/^`[^`]*`?/)) return null;
  if (stream.match(/^[\p{L}_@][\p{L}\w]*/u)) {
    return KEYWORDS.test(stream.current()) ? "keyword" : stream.peek() === "(" ? "typeName" : null;
  }
  if (!stream.match("||")) stream.next();
  return "punctuation";
}

function token(stream: StringStream, state: State): string | null {
  if (stream.eatSpace()) return null;
  if (comment(stream, state)) return "comment";
  if (stream.match(STRING)) return "string";
  if (stream.match(/^\|(?!\|)/) || (state.operator === "let" && stream.eat(";"))) {
    state.expects = "operator";
    return "punctuation";
  }
  if (stream.eat("}")) {
    if (state.braces.pop()) state.expects = "operator";
    return "punctuation";
  }
  if (state.expects === "operator" && stream.match(/^\w+/)) {
    state.operator = stream.current();
    state.expects = BEFORE_PART.has(state.operator)
      ? "part"
      : BEFORE_WORDS.has(state.operator)
        ? "words"
        : "expression";
    return "keyword";
  }
  if (stream.match(/^--[a-z][\w-]*/)) return "attributeName";
  if (state.expects === "part" || state.expects === "words") return word(stream, state);
  if (!stream.eat("{")) return term(stream);
  const isBlock = BEFORE_BLOCK.has(state.operator);
  state.braces.push(isBlock);
  if (isBlock) state.expects = "operator";
  return "punctuation";
}

const style = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--keyword)", fontWeight: "600" },
  { tag: tags.typeName, color: "var(--name)" },
  { tag: tags.attributeName, color: "var(--soft)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.number, color: "var(--number)" },
  { tag: tags.punctuation, color: "var(--soft)" },
  { tag: tags.comment, color: "var(--faint)", fontStyle: "italic" },
]);

export const language = [
  StreamLanguage.define<State>({
    startState: () => ({ expects: "operator", braces: [], operator: "", isInComment: false }),
    token,
    languageData: { commentTokens: { line: "//" }, closeBrackets: { brackets: ["(", "[", "{", '"'] } },
  }),
  syntaxHighlighting(style),
];
