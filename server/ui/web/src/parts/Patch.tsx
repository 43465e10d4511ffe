import type { ComponentChildren } from "preact";

const hunkHeader = /^@@ -(\d+).* @@/;

function namesFile(lines: string[], at: number): boolean {
  const [before = "", after = "", hunk = ""] = lines.slice(Math.max(at, 0), at + 3);
  return before.startsWith("--- ") && after.startsWith("+++ ") && hunkHeader.test(hunk);
}

/** Finds where a unified diff starts in some lines, or returns -1. */
export function patchStart(lines: string[]): number {
  return lines.findIndex((line, i) => namesFile(lines, i) || hunkHeader.test(line));
}

/** Marks the words of a line that its replacement lacks, or the other way round. */
function marked(line: string, other: string): ComponentChildren {
  const split = (text: string) => text.slice(1).split(/([^\p{L}\p{N}.]+)/u);
  const [own, others] = [split(line), split(other)];
  const most = Math.min(own.length, others.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === others[head]) head++;
  while (head + tail < most && own.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const end = own.length - tail;
  return (
    <>
      {line[0] + own.slice(0, head).join("")}
      <mark>{own.slice(head, end).join("")}</mark>
      {own.slice(end).join("")}
    </>
  );
}

function Line({ lines, at }: { lines: string[]; at: number }) {
  const [line = "", next = "", previous = ""] = [lines[at], lines[at + 1], lines[at - 1]];
  if (namesFile(lines, at - 1)) return null;
  if (namesFile(lines, at)) {
    const names = new Set([line.replace(/^--- (a\/)?/, ""), next.replace(/^\+\+\+ (b\/)?/, "")]);
    return <span class="file">{[...names].join(" → ")}</span>;
  }
  if (hunkHeader.test(line)) return <span class="hunk">{line.replace(hunkHeader, "From line $1")}</span>;
  if (line.startsWith("-")) return <span class="removed">{next.startsWith("+") ? marked(line, next) : line}</span>;
  if (line.startsWith("+"))
    return <span class="added">{previous.startsWith("-") ? marked(line, previous) : line}</span>;
  return <span>{line || " "}</span>;
}

export function Patch({ lines }: { lines: string[] }) {
  return (
    <pre class="patch">
      {lines.map((_, at) => (
        <Line key={at} lines={lines} at={at} />
      ))}
    </pre>
  );
}
