import type { Question, ThreadEntry } from "../api/types";
import type { Json } from "../lib/json";
import { type Key, keptBelow } from "../lib/kept";

/** A question with its thread. */
export interface Item {
  thread: ThreadEntry;
  question: Question;
  /** The thread is another's, and the viewer can see nothing of it but this question. */
  answerOnly?: boolean;
}

/** An answer that was sent from this tab. It keeps its card on the page, also after a reload. */
export interface Receipt extends Item {
  answer: Json;
  /** It is unconfirmed until the server has replied, and late if the question had closed or expired by then. */
  state: "unconfirmed" | "received" | "closed" | "expired";
  /** The run that delivers it. */
  run?: string;
  /** All that came of it is known. */
  settled?: boolean;
}

export function receiptKey({ thread, question }: Item): Key {
  return ["receipt", thread.thread_id, question.id];
}

export function draftKey({ thread, question }: Item): Key {
  return ["draft", "answer", thread.thread_id, question.id];
}

export function receipts(thread?: string): Receipt[] {
  return keptBelow<Receipt>(thread === undefined ? ["receipt"] : ["receipt", thread]);
}
