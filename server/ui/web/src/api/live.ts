import { useEffect, useState } from "preact/hooks";
import { type RunEvent, runEvents } from "./events";
import { grow, type Message, type Streamed } from "./messages";
import type { Outcome, Run } from "./types";

export interface LiveMessage extends Message {
  /** It belongs to a subgraph's conversation, which the thread's may never get. */
  nested: boolean;
}

/** What a run has streamed so far. */
export interface Live {
  /** Tasks in flight, by ID, each with the names of the nodes that lead to it. */
  running: Map<string, string[]>;
  messages: Map<string, LiveMessage>;
}

function blank(): Live {
  return { running: new Map(), messages: new Map() };
}

function apply(live: Live, { name, within, data }: RunEvent): void {
  if (name === "tasks") {
    const task = data as { id: string; name: string; outcome?: Outcome };
    if (task.outcome) live.running.delete(task.id);
    else live.running.set(task.id, [...within, task.name]);
  } else if (name === "messages") {
    const [piece] = data as unknown as [Streamed];
    if (piece.response_metadata?.fermata?.discard) live.messages.delete(piece.id);
    else live.messages.set(piece.id, { ...grow(live.messages.get(piece.id), piece), nested: within.length > 0 });
  } else if (name === "metadata" || name === "end") {
    live.running.clear();
  }
}

const paintEvery = 40;
const retryAfter = 2000;

/** Follows a run from its first event, and again if the stream breaks. */
export function useLive(run: Run | undefined, onEnd: () => void): Live {
  const [shown, setShown] = useState(blank);
  useEffect(() => {
    if (!run) return;
    const abort = new AbortController();
    let paint: number | undefined;
    let retry: number | undefined;
    const follow = async () => {
      const live = blank();
      for await (const event of runEvents(run, abort.signal)) {
        apply(live, event);
        paint ??= setTimeout(() => {
          paint = undefined;
          setShown({ ...live });
        }, paintEvery);
        // A run whose first events have expired also ends here, and polling takes over.
        if (event.name === "end" || event.name === "error") return onEnd();
      }
      throw new Error("the stream broke off");
    };
    const persist = () => {
      follow().catch(() => {
        if (!abort.signal.aborted) retry = setTimeout(persist, retryAfter);
      });
    };
    persist();
    return () => {
      abort.abort();
      clearTimeout(paint);
      clearTimeout(retry);
      setShown(blank());
    };
  }, [run?.run_id]);
  return shown;
}
