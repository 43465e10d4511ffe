import type { Hop, ThreadEntry, Usage } from "../api/types";
import { isObject, type Json, printJson } from "./json";

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** Turns a name from code, such as "apply_change", into words. */
export function words(name: string): string {
  const text = name.replace(/([a-z\d])([A-Z])(?=[a-z])/g, (_, a, b) => `${a} ${b.toLowerCase()}`).replace(/_+/g, " ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Spells out the characters that would otherwise hide, or reorder, the text around them. */
export function visible(text: string): string {
  return text.replace(/[^\P{Cc}\t\n\r]|[\u202A-\u202E\u2066-\u2069]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** Go writes a time that was never set as the first moment of the year 1. */
export function isZeroTime(value: unknown): boolean {
  return value === "0001-01-01T00:00:00Z";
}

/** Puts a value in a line of prose. */
export function inWords(value: Json): string {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (value === "" || value === null || isZeroTime(value)) return "blank";
  if (!isObject(value)) return printJson(value);
  const members = Object.entries(value).map(([key, inner]) => `${words(key)}: ${inWords(inner)}`);
  return `(${members.join(", ")})`;
}

export function pathName(path: Hop[]): string {
  return path.map((hop) => hop.node).join(" › ");
}

export function threadName(thread: ThreadEntry): string {
  const name = thread.metadata.name ?? thread.metadata.title;
  return visible(typeof name === "string" && name.trim() ? name : thread.thread_id);
}

/** Milliseconds since the epoch, with the fraction that Date drops. */
export function millis(time: string): number {
  return Date.parse(time) + Number(`0.${/\.\d{3}(\d+)/.exec(time)?.[1] ?? 0}`);
}

export function duration(ms: number): string {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
}

const relativeFormat = new Intl.RelativeTimeFormat("en");
const units = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

export function relative(time: string, now: number): string {
  const ahead = Date.parse(time) - now;
  const unit = units.find(([, size]) => Math.abs(ahead) >= size);
  if (unit) return relativeFormat.format(Math.round(ahead / unit[1]), unit[0]);
  return ahead > 5000 ? "in under a minute" : "just now";
}

export function absolute(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** A cost has no currency: it is in that of the model's price. */
export function cost(usage: Usage): string {
  return Number(String(usage.cost ?? 0)).toLocaleString("en", { maximumSignificantDigits: 4 });
}

export function usageText(usage: Usage | undefined): string {
  const tokens = (usage?.input ?? 0) + (usage?.output ?? 0);
  return [tokens > 0 && count(tokens, "token"), usage?.cost && `cost ${cost(usage)}`].filter(Boolean).join(" · ");
}
