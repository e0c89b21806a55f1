import { EditorView } from "@codemirror/view";

export const theme = EditorView.theme({
  "&": { fontSize: "13px", maxHeight: "var(--editor-height)" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": {
    fontFamily: "var(--mono)",
    lineHeight: "1.6",
    fontVariantLigatures: "none",
    overflow: "auto",
  },
  ".cm-content": { padding: "10px 0", minHeight: "var(--editor-least)", caretColor: "var(--text)" },
  ".cm-line": { padding: "0 14px" },
  ".cm-placeholder": { fontFamily: "var(--sans)", color: "var(--faint)" },
  ".cm-lintRange-error": {
    background: "none",
    textDecoration: "underline wavy var(--bad)",
    textUnderlineOffset: "4px",
  },
  ".cm-tooltip": {
    color: "var(--text)",
    background: "var(--surface)",
    border: "1px solid var(--edge)",
    borderRadius: "6px",
    boxShadow: "var(--shadow)",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)", borderRadius: "5px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "4px 10px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
    color: "var(--text)",
    background: "var(--accent-wash)",
  },
  ".cm-completionMatchedText": { textDecoration: "none", fontWeight: "700", color: "var(--accent)" },
  ".cm-completionDetail": { color: "var(--faint)", fontStyle: "normal", fontSize: "11px" },
  ".cm-tooltip.cm-completionInfo": { padding: "8px 12px", whiteSpace: "pre-wrap", fontSize: "12px" },
});
