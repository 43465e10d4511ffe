import { useEffect, useState } from "preact/hooks";
import { apiPath, hasCode, request } from "../api/client";
import { sleep } from "../api/once";
import type { AnswerPage, Decision, InboxPage, Run, ThreadEntry } from "../api/types";
import { getRun, isOver } from "../api/verbs";
import type { Item, Receipt } from "./receipts";

/** What has become of a question. Someone who may only answer it learns no more than whether it is open. */
export interface Fate {
  open: boolean;
  /** The run that delivers this tab's answer. */
  run?: Run;
  thread?: ThreadEntry;
  decision?: Decision;
}

function ifVisible<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error) => {
    if (hasCode(error, "not_found", "forbidden")) return undefined;
    throw error;
  });
}

/** The run is read first, so that whatever it did before it ended shows in the rest. */
async function look(
  { thread: { thread_id: id }, question, answerOnly }: Item,
  runId?: string,
  last?: Fate,
): Promise<Fate> {
  const run = runId === undefined ? undefined : await ifVisible(getRun(id, runId));
  const entry = apiPath(["fermata", "threads", id]);
  const thread = answerOnly ? undefined : await ifVisible(request<ThreadEntry>("GET", entry));
  const { entries } = await request<InboxPage>("GET", apiPath(["fermata", "inbox"], { thread_id: id }));
  const open = entries.some(({ questions }) => questions.some((other) => other.id === question.id));
  if (open || !thread) return { open, run, thread };
  // Decisions take the whole journal to read, and one changes no more while its run is going on.
  const known = last && !last.open && (last.thread?.head === thread.head || (last.decision && run && !isOver(run)));
  if (known) return { open, run, thread, decision: last.decision };
  const path = apiPath(["fermata", "threads", id, "answers"], { question_id: question.id });
  return { open, run, thread, decision: (await ifVisible(request<AnswerPage>("GET", path)))?.answers[0] };
}

/** Reports whether nothing more will be learnt. */
export function isFinal({ open, run, thread, decision }: Fate): boolean {
  if (run && !isOver(run)) return false;
  if (open) return run !== undefined;
  return !thread || Boolean(run?.error) || (decision !== undefined && (!run || thread.status !== "running"));
}

/** Cards look one at a time, so they share one connection, however many they are. */
let line: Promise<unknown> = Promise.resolve();

/** Follows a question that has been answered here, or that has left the list. */
export function useFate(item: Item, receipt: Receipt | undefined, listed: boolean): Fate | undefined {
  const subject = `${receipt?.state} ${receipt?.run}`;
  const [found, setFound] = useState<{ subject: string; fate: Fate }>();
  const wanted = !listed || (receipt !== undefined && receipt.state !== "unconfirmed");
  useEffect(() => {
    let following = wanted;
    async function follow() {
      let fate: Fate | undefined;
      for (let wait = 150; following && !(fate && isFinal(fate)); wait = Math.min(wait * 2, 3000)) {
        const last = fate;
        const turn = line.then(() => (following && !document.hidden ? look(item, receipt?.run, last) : last));
        line = turn.catch(() => undefined);
        fate = await turn.catch(() => last); // the top bar tells of a server that is away
        if (following && fate) setFound({ subject, fate });
        await sleep(wait);
      }
    }
    follow();
    return () => {
      following = false;
    };
  }, [subject, listed]);
  return wanted && found?.subject === subject ? found.fate : undefined;
}
