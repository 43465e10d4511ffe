import type { Json, JsonObject } from "../lib/json";
import { ApiError, apiPath, request } from "./client";
import { runEvents } from "./events";
import type { Refusal, Run, ServedGraph, ThreadEntry } from "./types";

/** A thread with what runs it. */
export interface Target {
  thread: string;
  assistant: string;
}

/** A thread keeps its assistant, whose settings its nodes may rely on. */
export function targetOf(thread: ThreadEntry, graph: ServedGraph): Target {
  const { assistant_id: assistant, graph_id: labelled } = thread.metadata;
  const own = typeof assistant === "string" && labelled === graph.graph_id;
  return { thread: thread.thread_id, assistant: own ? assistant : graph.graph_id };
}

function submit({ thread, assistant }: Target, body: object): Promise<Run> {
  return request("POST", apiPath(["threads", thread, "runs"]), {
    assistant_id: assistant,
    stream_mode: ["tasks", "messages-tuple"],
    stream_subgraphs: true,
    multitask_strategy: "reject",
    ...body,
  });
}

/** A run is queued before its thread sees it, and may yet be refused. Once a task starts, it was not. */
async function begin(target: Target, body: object): Promise<void> {
  for await (const { name, data } of runEvents(await submit(target, body))) {
    if (name === "error") throw new ApiError(data as unknown as Refusal);
    if (name === "tasks" || name === "end") return;
  }
  throw new Error("The connection broke before the server confirmed this. Check the thread before trying again.");
}

/** Makes the thread first, so that a name already in use is refused. */
export async function startThread(graph: ServedGraph, name: string, input: JsonObject): Promise<string> {
  const { thread_id: thread } = await request<Run>("POST", "threads", { thread_id: name || undefined });
  try {
    await submit({ thread, assistant: graph.graph_id }, { input });
  } catch (error) {
    const refused = error instanceof ApiError && error.code.startsWith("invalid_");
    if (refused) await request("DELETE", apiPath(["threads", thread]));
    throw error;
  }
  return thread;
}

export function run(target: Target, input: JsonObject): Promise<void> {
  return begin(target, { input });
}

/** Waits its turn, as the answer to another of the thread's questions may still be running. */
export function answer(target: Target, question: string, value: Json): Promise<void> {
  return begin(target, { command: { resume: { [question]: value } }, multitask_strategy: "enqueue" });
}

export function carryOn(target: Target): Promise<void> {
  return begin(target, {});
}

/** With no update, this is a replay. */
export function fork(target: Target, checkpoint: number, update: JsonObject): Promise<void> {
  return begin(target, { checkpoint_id: String(checkpoint), branch: true, command: { update } });
}

/** Edits the thread as it stands. Given an earlier checkpoint, this starts a branch, and does not run it. */
export function edit({ thread }: Target, checkpoint: number | undefined, values: JsonObject): Promise<unknown> {
  return request("POST", apiPath(["threads", thread, "state"]), { values, checkpoint_id: checkpoint?.toString() });
}

export function cancel({ thread_id, run_id }: Run): Promise<unknown> {
  return request("POST", apiPath(["threads", thread_id, "runs", run_id, "cancel"], { wait: true }));
}
