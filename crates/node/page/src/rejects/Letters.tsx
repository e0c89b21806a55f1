// The last letters of a group, with their bytes as they came.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get } from "../api/client";
import { usePolled } from "../api/polling";
import type { Group, Letter } from "../api/types";
import { Switch } from "../parts/Controls";
import { IconButton } from "../parts/Icon";
import { Failed, Loading } from "../parts/Notices";
import { ago, counted, exact, visible } from "../parts/format";
import { saveFile } from "../parts/save";

const LISTED = 20;
const SHOWN_BYTES = 4096;
const ROW = 16;
const HOUR_MS = 3_600_000;

function bytesOf({ data, data_base64 = "" }: Letter): Uint8Array<ArrayBuffer> {
  return data === undefined
    ? Uint8Array.from(atob(data_base64), (letter) => letter.charCodeAt(0))
    : new TextEncoder().encode(data);
}

const hex = (number: number, digits: number): string => number.toString(16).padStart(digits, "0");

function dump(bytes: Uint8Array): string {
  const rows = Array.from({ length: Math.ceil(bytes.length / ROW) }, (_, row) => {
    const own = Array.from(bytes.subarray(row * ROW, (row + 1) * ROW));
    const letters = own.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·"));
    return `${hex(row * ROW, 4)}  ${own
      .map((byte) => hex(byte, 2))
      .join(" ")
      .padEnd(ROW * 3)} ${letters.join("")}`;
  });
  return rows.join("\n");
}

function LetterView({
  letter,
  isHex,
  usualReason,
}: {
  letter: Letter;
  isHex: boolean;
  usualReason: string;
}): VNode {
  const bytes = bytesOf(letter);
  const text = isHex ? undefined : letter.data?.slice(0, SHOWN_BYTES);
  const isCut = text === undefined ? bytes.length > SHOWN_BYTES : text !== letter.data;
  return (
    <li>
      <div class="bar">
        <code>
          {visible(letter.source ?? "made by an operator")}
          {letter.line !== null && `:${letter.line}`}
        </code>
        {letter.reason !== usualReason && <small>{visible(letter.reason)}</small>}
        <span class="spacer" />
        <small>
          {counted(bytes.length, "byte")}
          {isCut && ", of which the first are shown"}
          {letter.data === undefined && ", not UTF-8"} · <time title={letter.time}>{ago(letter.time)}</time>
        </small>
        <IconButton
          icon="download"
          label="Download the bytes"
          onClick={() => saveFile("reject.bin", [bytes])}
        />
      </div>
      <pre class={text === undefined ? "dump" : ""}>
        {text === undefined ? dump(bytes.subarray(0, SHOWN_BYTES)) : visible(text)}
      </pre>
    </li>
  );
}

/** They are fetched once, so that they stay still while they are read. */
export function Letters({ group }: { group: Group }): VNode {
  const [form, setForm] = useState<"Text" | "Hex">("Text");
  const ask = (): Promise<{ total: number; rejects: Letter[] }> =>
    get("rejects", { group: group.id, limit: LISTED });
  const { value, failure } = usePolled(ask, HOUR_MS, [group.id]);
  return (
    <section class="letters" aria-label="Original bytes">
      <div class="bar">
        <h3>Original bytes</h3>
        {value && value.total > value.rejects.length && (
          <small>
            the last {value.rejects.length} of {exact(value.total)}
          </small>
        )}
        <span class="spacer" />
        <Switch label="Show the bytes as" choices={["Text", "Hex"]} value={form} onChange={setForm} />
      </div>
      <Failed failure={failure} />
      {!value && !failure && <Loading />}
      <ol>
        {value?.rejects.toReversed().map((letter) => (
          <LetterView letter={letter} isHex={form === "Hex"} usualReason={group.reason} />
        ))}
      </ol>
    </section>
  );
}
