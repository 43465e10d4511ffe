import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { asMessage, type Message } from "../api/messages";
import { count, isZeroTime, visible, words } from "../lib/format";
import { isObject, type Json, type JsonObject, printJson } from "../lib/json";
import { Button } from "./basics";
import { Text } from "./Text";

type Entry = [key: string, value: Json];

function entriesOf(value: Json[] | JsonObject): Entry[] {
  return Object.entries(value);
}

function isFilled(value: Json): value is Json[] | JsonObject {
  return Array.isArray(value) ? value.length > 0 : isObject(value) && Object.keys(value).length > 0;
}

/** Draws the start of a long list, and the rest on request. */
export function Some<T>({ items, children }: { items: T[]; children: (item: T, i: number) => ComponentChildren }) {
  const [limit, setLimit] = useState(50);
  return (
    <>
      {items.slice(0, limit).map(children)}
      {items.length > limit && (
        <Button tone="quiet" onClick={() => setLimit(limit * 4)}>
          Show more ({(items.length - limit).toLocaleString("en")} left)
        </Button>
      )}
    </>
  );
}

function Scalar({ value }: { value: Json }) {
  if (isZeroTime(value)) return <span class="muted">no time set</span>;
  if (typeof value === "string" && value.trim() !== "") return <Text text={value} />;
  return <code class="literal">{printJson(value)}</code>;
}

function clipped(text: string): string {
  return text.length > 80 ? `${text.slice(0, 80)}…` : text;
}

function previewOfMessage({ role, name, text, tool_calls: calls }: Message): string {
  const said = [text && clipped(text), calls && `calls ${calls.map((call) => call.name).join(", ")}`];
  return `${role === "tool" && name ? `tool ${name}` : role}: ${said.filter(Boolean).join(" · ")}`;
}

function preview(value: Json[] | JsonObject): string {
  if (Array.isArray(value)) return count(value.length, "item");
  const message = asMessage(value);
  if (message?.text || message?.tool_calls) return previewOfMessage(message);
  // An ID says the least, but may be all that tells two objects apart.
  const text = entriesOf(value)
    .filter(([, inner]) => !isFilled(inner))
    .sort(([a], [b]) => Number(a === "id") - Number(b === "id"))
    .slice(0, 4)
    .map(([key, inner]) => `${key}: ${isZeroTime(inner) ? "no time set" : clipped(printJson(inner))}`);
  return text.join(", ") || count(Object.keys(value).length, "field");
}

function Member({ entry: [key, value], depth }: { entry: Entry; depth: number }) {
  const [chosen, setOpen] = useState<boolean>();
  const name = <span class="key">{visible(key)}</span>;
  if (!isFilled(value)) {
    return (
      <div class="member">
        {name}
        <Scalar value={value} />
      </div>
    );
  }
  const open = chosen ?? (depth > 0 && Object.keys(value).length <= 8);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {name}
        {(!open || Array.isArray(value)) && <span class="preview">{visible(preview(value))}</span>}
      </summary>
      {open && <Tree value={value} depth={depth - 1} />}
    </details>
  );
}

/** Shows JSON for a programmer: as a tree, open to the given depth. */
export function Tree({ value, depth = 1 }: { value: Json; depth?: number }) {
  if (!isFilled(value)) return <Scalar value={value} />;
  return (
    <div class="tree">
      <Some items={entriesOf(value)}>{(entry) => <Member key={entry[0]} entry={entry} depth={depth} />}</Some>
    </div>
  );
}

/** Shows JSON for anyone: as labelled facts, with nothing folded away. */
export function Facts({ value }: { value: Json }) {
  if (typeof value === "boolean") return <span>{value ? "Yes" : "No"}</span>;
  if (
    value === null ||
    value === "" ||
    isZeroTime(value) ||
    (!isFilled(value) && (Array.isArray(value) || isObject(value)))
  ) {
    return <span class="muted">None</span>;
  }
  if (Array.isArray(value)) {
    return (
      <ul class="bullets">
        <Some items={value}>
          {(item, i) => (
            <li key={i}>
              <Facts value={item} />
            </li>
          )}
        </Some>
      </ul>
    );
  }
  if (!isObject(value)) return <Text text={typeof value === "string" ? value : printJson(value)} whole />;
  return (
    <dl class="facts">
      <Some items={entriesOf(value)}>
        {([key, inner]) => (
          <div key={key}>
            <dt>{visible(words(key))}</dt>
            <dd>
              <Facts value={inner} />
            </dd>
          </div>
        )}
      </Some>
    </dl>
  );
}
