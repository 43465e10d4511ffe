import { absolute, relative, visible, words } from "../lib/format";
import { isObject, type Json, printJson } from "../lib/json";
import { useNow } from "../parts/basics";
import { Icon } from "../parts/Icon";

function inWords(value: Json): string {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (value === "" || value === null) return "blank";
  if (!isObject(value)) return printJson(value);
  return Object.entries(value)
    .map(([key, inner]) => `${words(key)}: ${inWords(inner)}`)
    .join(", ");
}

function consequence(fallback: Json): string {
  const decisions = isObject(fallback) && Array.isArray(fallback.decisions) ? fallback.decisions : [];
  const rejects =
    decisions.length > 0 && decisions.every((decision) => isObject(decision) && decision.type === "reject");
  return rejects
    ? "it is rejected"
    : `the answer is ${isObject(fallback) ? `(${inWords(fallback)})` : inWords(fallback)}`;
}

export function Deadline({ deadline, fallback }: { deadline: string; fallback: Json }) {
  const now = useNow(5000);
  const left = Date.parse(deadline) - now;
  return (
    <div class={`deadline ${left < 3_600_000 ? "soon" : ""}`}>
      <Icon name="clock" />
      <strong>
        {left > 0 ? "Due" : "Was due"} {relative(deadline, now)}.
      </strong>
      <span>
        After {absolute(deadline)}, {visible(consequence(fallback))}.
      </span>
    </div>
  );
}
