// What an action of the trace is to an agent: a model's call, a tool's, or the library's own bookkeeping.
import { asMessage, changedArguments, type Message } from "../../api/messages";
import type { Action } from "../../api/types";
import { printJson } from "../../lib/json";

export function roleOf({ notes }: Action): "model" | "tool" | undefined {
  const operation = notes?.["gen_ai.operation.name"];
  return operation === "chat" ? "model" : operation === "execute_tool" ? "tool" : undefined;
}

/** Returns the message that a call returned, or the last that a task wrote. */
export function messageOf({ value, writes = [] }: Action): Message | undefined {
  return [value, ...writes.map((write) => write.value)].map(asMessage).findLast(Boolean);
}

export function argumentsOf(action: Action): string | undefined {
  return action.arguments && (changedArguments(messageOf(action)) ?? action.arguments);
}

/** A tool's error goes to the model, so its task still ends well. */
export function isToolError({ outcome, notes }: Action): boolean {
  return outcome === "done" && notes?.["error.type"] !== undefined;
}

/** An agent makes calls only to have a key, to save its state or to look for signals, and a gate records what its policy said. */
export function isPlumbing({ kind, name, key, value, outcome }: Action): boolean {
  if (kind === "drain") return !Array.isArray(value) || value.length === 0;
  const isBookkeeping =
    value === key || (["key", "save"].includes(name) && outcome === "reused") || /^approval( \d+)? policy$/.test(name);
  return kind === "do" && (outcome === "done" || outcome === "reused") && isBookkeeping;
}

const kindNames: Record<string, string> = {
  task: "node",
  do: "call",
  graph: "subgraph",
  ask: "question",
  sleep: "timer",
  receive: "signal",
  drain: "signals",
  first: "first of several waits",
};

export function titleOf(action: Action): string {
  const tool = action.notes?.["gen_ai.tool.name"];
  return typeof tool === "string" ? tool : action.name || (kindNames[action.kind] ?? action.kind);
}

/** Returns the few words that tell a row from its like. */
export function gistOf(action: Action): string {
  const reply = roleOf(action) === "model" ? messageOf(action) : undefined;
  const calls = reply?.tool_calls?.map((call) => call.name).join(", ");
  const gist =
    (calls ? `calls ${calls}` : reply?.text) ||
    argumentsOf(action) ||
    (["ask", "receive"].includes(action.kind) && action.outcome === "done" && action.by && `by ${action.by}`) ||
    (action.item !== undefined && printJson(action.item)) ||
    (action.kind === "task" ? `step ${action.step.toLocaleString("en")}` : action.name && kindNames[action.kind]);
  return (gist ?? "").slice(0, 200);
}
