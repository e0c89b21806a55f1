// The node's verdict on a text, in the editor's terms.

import type { Diagnostic } from "@codemirror/lint";
import { post } from "../api/client";
import type { Problem, Verdict } from "../api/types";

export const check = (pipeline: string): Promise<Verdict> => post("check", { pipeline });

/** The node counts bytes, and JavaScript units of UTF-16. */
export function indexAt(text: string, offset: number): number {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(
    new TextEncoder().encode(text).subarray(0, offset),
  ).length;
}

export function diagnosticOf({ message, help, extent }: Problem, text: string): Diagnostic {
  const [from, to] = extent ? [indexAt(text, extent[0]), indexAt(text, extent[1])] : [0, text.length];
  return { from, to, severity: "error", message: help ? `${message}: ${help}` : message };
}
