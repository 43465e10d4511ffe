import { useState } from "preact/hooks";
import { count, visible } from "../lib/format";
import { Button } from "./basics";

const shownAtFirst = 4000;

/** Finds where a unified diff starts in some lines, or returns -1. */
function diffStart(lines: string[]): number {
  const hunk = lines.findIndex((line) => /^@@ -\d.* @@/.test(line));
  return hunk >= 2 && lines[hunk - 2]?.startsWith("--- ") && lines[hunk - 1]?.startsWith("+++ ") ? hunk - 2 : hunk;
}

function lineKind(line: string, i: number, lines: string[]): string {
  const namesFile = (at: number) =>
    lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && lines[at + 2]?.startsWith("@@");
  if (line.startsWith("@@") || namesFile(i) || namesFile(i - 1)) return "heading";
  if (line.startsWith("+")) return "added";
  return line.startsWith("-") ? "removed" : "";
}

function Patch({ lines }: { lines: string[] }) {
  return (
    <pre class="patch">
      {lines.map((line, i) => (
        <span key={i} class={lineKind(line, i, lines)}>{`${line}\n`}</span>
      ))}
    </pre>
  );
}

/** Shows text as text. A unified diff in it is coloured, and a long one is cut until asked for. */
export function Text({ text, whole: always = false }: { text: string; whole?: boolean }) {
  const [whole, setWhole] = useState(always);
  const hidden = whole ? 0 : Math.max(text.length - shownAtFirst, 0);
  const lines = visible(text.slice(0, text.length - hidden)).split("\n");
  const start = diffStart(lines);
  const prose = start < 0 ? lines.join("\n") : lines.slice(0, start).join("\n").trimEnd();
  if (start >= 0 && lines.at(-1) === "") lines.pop();
  return (
    <div class="text">
      {prose && <p dir="auto">{prose}</p>}
      {start >= 0 && <Patch lines={lines.slice(start)} />}
      {hidden > 0 && <Button onClick={() => setWhole(true)}>Show {count(hidden, "more character")}</Button>}
    </div>
  );
}
