import type { Json, JsonObject } from "../lib/json";
import { ApiError, apiPath, hasCode, isUncertain, request } from "./client";
import { isUnconfirmed, once, type Post, sleep } from "./once";
import type { HistoryPage, Preview, Reuse, Run, ServedGraph, ThreadEntry } from "./types";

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

export function isOver(run: Run): boolean {
  return run.status !== "pending" && run.status !== "running";
}

export function getRun(thread: string, run: string): Promise<Run> {
  return request("GET", apiPath(["threads", thread, "runs", run]));
}

function submit(post: Post, { thread, assistant }: Target, body: object): Promise<Run> {
  return post(apiPath(["threads", thread, "runs"]), {
    assistant_id: assistant,
    stream_mode: ["tasks", "messages-tuple"],
    stream_subgraphs: true,
    multitask_strategy: "reject",
    ...body,
  });
}

/** Reports whether a run has written to its thread or has ended, and throws if the thread refused it. */
async function hasBegun({ thread_id: thread, run_id: id }: Run): Promise<boolean> {
  const run = await getRun(thread, id);
  const newest = apiPath(["fermata", "threads", thread, "history"], { limit: 1, subgraphs: true });
  const history = await request<HistoryPage>("GET", newest).catch((error) => {
    if (!hasCode(error, "not_found")) throw error; // a new thread has no history yet
  });
  if (history?.checkpoints[0]?.run_id === id) return true;
  if (run.error) throw new ApiError(run.error);
  return isOver(run);
}

const checkAfter = [50, 100, 200, 400, 800, 1600, 1600];

/**
 * A run is queued before its thread sees it, and may yet be refused. This waits a
 * while for that, so that the form is still there. Later, the thread's page tells.
 */
async function begin(post: Post, target: Target, body: object): Promise<void> {
  const run = await submit(post, target, body);
  for (const wait of checkAfter) {
    await sleep(wait);
    try {
      if (await hasBegun(run)) return;
    } catch (error) {
      if (!isUncertain(error)) throw error;
    }
  }
}

/** Makes the thread first, so that a name already in use is refused. */
export function startThread(graph: ServedGraph, name: string, input: JsonObject): Promise<string> {
  return once(["start", graph.graph_id], [name, input], async (post) => {
    const { thread_id: thread } = await post<Run>("threads", { thread_id: name || undefined });
    try {
      await begin(post, { thread, assistant: graph.graph_id }, { input });
    } catch (error) {
      if (hasCode(error, "invalid_state", "invalid_argument")) await request("DELETE", apiPath(["threads", thread]));
      throw error;
    }
    return thread;
  });
}

export function run(target: Target, input: JsonObject): Promise<void> {
  return once(["run", target.thread], input, (post) => begin(post, target, { input }));
}

/** Waits its turn, as the answer to another of the thread's questions may still be running. */
export function answer(target: Target, question: string, value: Json): Promise<Run> {
  const body = { command: { resume: { [question]: value } }, multitask_strategy: "enqueue" };
  return once(["answer", target.thread, question], value, (post) => submit(post, target, body));
}

/** Answers with no run, as someone must who has no other right to the thread. */
export function accept(thread: string, question: string, value: Json): Promise<unknown> {
  const path = apiPath(["fermata", "threads", thread, "answers"]);
  return once(["answer", thread, question], value, (post) => post(path, { answers: { [question]: value } }));
}

/** The last run tells this Continue from an earlier one whose reply was lost. */
export function carryOn(target: Target, lastRun: string): Promise<Run> {
  return once(["continue", target.thread], lastRun, (post) => submit(post, target, {}));
}

/** What a new branch takes from the old: recorded calls, or the tasks that have finished in its step. */
interface Taken {
  reuse?: Reuse;
  keep_tasks?: string[];
}

/** With no update, this is a replay. */
export function fork(target: Target, checkpoint: number, update: JsonObject, taken: Taken): Promise<void> {
  const body = { checkpoint_id: String(checkpoint), branch: true, ...taken, command: { update } };
  return once(["fork", target.thread], body, (post) => begin(post, target, body));
}

/** It changes nothing, so it needs no key. */
export function preview(
  thread: string,
  body: { checkpoint: number; values: JsonObject; reuse: Reuse },
  signal: AbortSignal,
): Promise<Preview> {
  return request("POST", apiPath(["fermata", "threads", thread, "preview"]), { body, signal });
}

/**
 * Edits the thread as it stands, and returns the new checkpoint. Given an earlier
 * checkpoint, this starts a branch, and does not run it.
 */
export async function edit({ thread }: Target, checkpoint: number | undefined, values: JsonObject): Promise<number> {
  const body = { values, checkpoint_id: checkpoint?.toString() };
  const edited = await once(["edit", thread], body, (post) =>
    post<{ checkpoint: { checkpoint_id: string } }>(apiPath(["threads", thread, "state"]), body),
  );
  return Number(edited.checkpoint.checkpoint_id);
}

export function stop({ thread_id, run_id }: Run): Promise<unknown> {
  const path = apiPath(["threads", thread_id, "runs", run_id, "cancel"], { wait: true });
  return once(["stop", thread_id], run_id, (post) => post(path));
}

export function signal(thread: string, topic: string, value: Json): Promise<unknown> {
  const path = apiPath(["fermata", "threads", thread, "signals", topic]);
  return once(["signal", thread, topic], value, (post) => post(path, value));
}

/** Cancels the thread, which undoes its work. To stop a run undoes nothing. */
export function cancel(thread: string, reason: string): Promise<unknown> {
  return once(["cancel", thread], reason, (post) =>
    post(apiPath(["fermata", "threads", thread, "cancel"]), { reason }),
  );
}

/** The topic on which an agent takes messages while it works. */
export const steering = "steering";

/** Sends a user's message. A retry goes the way that the first try went, though that may have set the agent to work. */
export function say(target: Target, field: string, content: JsonObject, steer: boolean): Promise<unknown> {
  const input = { [field]: [{ role: "user", ...content }] };
  const wasSteered = isUnconfirmed(["signal", target.thread, steering], content);
  const steers = wasSteered || (steer && !isUnconfirmed(["run", target.thread], input));
  return steers ? signal(target.thread, steering, content) : run(target, input);
}
