import type { Decision, Question } from "../api/types";
import { isOver } from "../api/verbs";
import { absolute, inWords } from "../lib/format";
import { type Json, sameJson } from "../lib/json";
import { choicesIn } from "./approval";
import type { Fate } from "./fate";
import type { Receipt } from "./receipts";

/** What a closed card says. */
export interface Verdict {
  tone: "done" | "paused" | "failed" | "running" | "stopped";
  title: string;
  text: string;
  /** The answer that counts, if it is known. */
  answer?: Json;
}

export function rejects(answer: Json): boolean {
  return choicesIn(answer)?.every(({ type }) => type === "reject") ?? false;
}

const choiceNames: Record<string, string> = { approve: "Approved", edit: "Approved with changes", reject: "Rejected" };

export function choiceName(type: string): string {
  return choiceNames[type] ?? "Answered";
}

export function summary(answer: Json): string {
  const names = new Set(choicesIn(answer)?.map(({ type }) => choiceName(type)));
  if (names.size > 0) return names.size > 1 ? "Decided" : [...names].join();
  return inWords(answer).length <= 24 ? `Answered ${inWords(answer)}` : "Answered";
}

/** Says what happens at a deadline. */
export function consequence(fallback: Json, is: "is" | "was"): string {
  return rejects(fallback) ? `it ${is} rejected` : `the answer ${is} ${inWords(fallback)}`;
}

function expiry(fallback: Json): Verdict {
  return { tone: "paused", title: "The deadline passed", text: `By default, ${consequence(fallback, "was")}.` };
}

/** An approval that is followed by another question from the same call has not let the call run. */
function wasFruitless({ void: replaced, next, answer }: Decision): boolean {
  return replaced === true || (next !== undefined && choicesIn(answer) !== undefined && !rejects(answer));
}

/** Says who decided what. */
export function verdictOn(decision: Decision): Verdict {
  const { answer, by } = decision;
  if (decision.expired) return { ...expiry(answer), answer };
  const title = summary(answer) + (by ? ` by ${by}` : "");
  if (decision.unused) {
    return { tone: "paused", title, text: "Nothing went ahead on it: the thread had given the question up.", answer };
  }
  if (wasFruitless(decision)) {
    const text = "Nothing went ahead on it: the step has asked again, as it does when what it asks about has changed.";
    return { tone: "paused", title, text, answer };
  }
  if (decision.error && !rejects(answer)) {
    return { tone: "failed", title, text: `It then failed: ${decision.error}`, answer };
  }
  return { tone: rejects(answer) ? "stopped" : "done", title, text: "", answer };
}

const sequels: Record<string, string> = {
  done: "The run has finished.",
  paused: "The thread now waits for something else.",
  running: "The run is going on.",
};

/** Leaves out the thread, the node and its item, which an error starts with for the sake of logs. */
function cause(error: string): string {
  return error.replace(/^thread ".*?": node ".*?"(, sent .*?)?: /, "");
}

function verdictOnOwn({ answer }: Receipt, { run, thread, decision }: Partial<Fate>): Verdict {
  if (!decision) {
    const wait = run?.reason ? `: ${run.reason}` : " for its turn";
    const text = run?.status === "pending" ? `Your answer is stored, and waits${wait}.` : "Your answer is stored.";
    const what = summary(answer).replace(/^./, (initial) => initial.toLowerCase());
    return { tone: "running", title: `Received: ${what}`, text, answer };
  }
  const verdict = verdictOn(decision);
  if (verdict.tone === "paused" || verdict.tone === "failed") return verdict;
  if (run && !isOver(run)) return { ...verdict, text: `Your answer was received. ${sequels.running}` };
  if (run?.error || thread?.status === "failed") {
    return { ...verdict, tone: "failed", text: `The run then failed. ${cause(run?.error?.message ?? "")}` };
  }
  const sequel = run?.status === "interrupted" ? undefined : sequels[thread?.status ?? ""];
  if (!sequel) return { ...verdict, tone: "paused", text: "The run then stopped before its end." };
  return { ...verdict, text: `${rejects(answer) ? "It does not go ahead" : "Your answer was accepted"}. ${sequel}` };
}

const tooLate = ["unknown_interrupt", "deadline_passed"];

/** Reports whether this tab's answer is the one that counts, as far as is known. */
function isOwn(receipt: Receipt, { run, decision }: Partial<Fate>): boolean {
  if (receipt.state === "closed" || receipt.state === "expired" || tooLate.includes(run?.error?.error ?? ""))
    return false;
  if (!decision) return receipt.state === "received" && !run?.error && run?.status !== "interrupted";
  return !decision.expired && (decision.run_id === receipt.run || sameJson(decision.answer, receipt.answer));
}

/** Returns undefined for a question that can still be answered. */
export function verdictOf(question: Question, receipt?: Receipt, fate?: Fate): Verdict | undefined {
  const replied = receipt !== undefined && receipt.state !== "unconfirmed";
  const withdrawn = fate?.open && fate.run && isOver(fate.run);
  if (withdrawn || (!replied && fate?.open !== false)) return undefined;
  if (receipt && isOwn(receipt, fate ?? {})) return verdictOnOwn(receipt, fate ?? {});

  const expired = receipt?.state === "expired" || fate?.run?.error?.error === "deadline_passed";
  const other = fate?.decision ? verdictOn(fate.decision) : expired ? expiry(question.default ?? null) : undefined;
  if (!other) {
    const text = replied ? "This question is no longer open, so your answer was not used." : "";
    return { tone: "paused", title: "Closed", text: text || "It has been answered, or the thread has moved on." };
  }
  if (!receipt) return fate?.decision && !other.text ? { ...other, text: `${absolute(fate.decision.time)}.` } : other;
  const why = expired || fate?.decision?.expired ? `${other.text} Your` : "This question was no longer open, so your";
  return { ...other, tone: "paused", text: `${why} answer was not used.` };
}
