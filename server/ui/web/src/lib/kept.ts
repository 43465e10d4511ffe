// What the user has typed or sent is kept for the tab, so it outlasts a change of view and a reload.
import { useLayoutEffect, useState } from "preact/hooks";
import { parseJson, printJson } from "./json";
import { forTab } from "./storage";

/** Names a value. One whose key starts with another's parts is below that one. */
export type Key = string[];

const values = new Map<string, unknown>(forTab.keys().map((name) => [name, parseJson(forTab.get(name) ?? "null")]));
const changes = new EventTarget();

function nameOf(key: Key): string {
  return key.map((part) => JSON.stringify(part)).join("");
}

function set(name: string, value: unknown): void {
  if (value === undefined) values.delete(name);
  else values.set(name, value);
  forTab.set(name, value === undefined ? undefined : printJson(value));
  changes.dispatchEvent(new Event(name));
}

function namesBelow(key: Key): string[] {
  return [...values.keys()].filter((name) => name.startsWith(nameOf(key)));
}

export function kept<T>(key: Key): T | undefined {
  return values.get(nameOf(key)) as T | undefined;
}

export function keptBelow<T>(key: Key): T[] {
  return namesBelow(key).map((name) => values.get(name) as T);
}

export function keep(key: Key, value: unknown): void {
  set(nameOf(key), value);
}

/** Drops a value and all those below it. */
export function forget(key: Key): void {
  for (const name of namesBelow(key)) set(name, undefined);
}

/** Is useState for a value that is kept. */
export function useKept<T>(key: Key): [T | undefined, (value: T | undefined) => void] {
  const name = nameOf(key);
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    const listener = () => redraw({});
    changes.addEventListener(name, listener);
    return () => changes.removeEventListener(name, listener);
  }, [name]);
  return [kept(key), (value) => set(name, value)];
}
