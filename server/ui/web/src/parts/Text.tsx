import { useState } from "preact/hooks";
import { count, visible } from "../lib/format";
import { Button } from "./basics";
import { Patch, patchStart } from "./Patch";

const shownAtFirst = 4000;

/** Shows text as text. A unified diff in it is coloured, and a long one is cut until asked for. */
export function Text({ text, whole: always = false }: { text: string; whole?: boolean }) {
  const [whole, setWhole] = useState(always);
  const hidden = whole ? 0 : Math.max(text.length - shownAtFirst, 0);
  const lines = visible(text.slice(0, text.length - hidden)).split("\n");
  const start = patchStart(lines);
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
