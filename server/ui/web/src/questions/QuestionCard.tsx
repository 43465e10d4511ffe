import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { ApiError, hasCode, isUncertain } from "../api/client";
import { useGraphOf } from "../api/graphs";
import type { Question } from "../api/types";
import { accept, answer, targetOf } from "../api/verbs";
import { pathName, visible } from "../lib/format";
import type { Json } from "../lib/json";
import { forget, useKept } from "../lib/kept";
import { useAction } from "../lib/load";
import { ErrorNotice, Notice } from "../parts/states";
import { Facts } from "../parts/Value";
import { AnswerForm } from "./AnswerForm";
import { ApprovalForm } from "./ApprovalForm";
import { Answered, VerdictLine, Wording } from "./Asked";
import { requestsIn } from "./approval";
import { Deadline } from "./Deadline";
import { ElicitationForm, elicitationIn } from "./ElicitationForm";
import { type Fate, isFinal, useFate } from "./fate";
import { draftKey, type Item, type Receipt, receiptKey } from "./receipts";
import { useRejection } from "./rejection";
import { verdictOf } from "./verdict";

/** A card that closes keeps the height that it had, so that nothing below it moves. */
function useHeldHeight(held: boolean) {
  const ref = useRef<HTMLElement>(null);
  const height = useRef<number | undefined>(undefined);
  useLayoutEffect(() => {
    if (held || !ref.current) return;
    const measure = () => {
      height.current = ref.current?.getBoundingClientRect().height;
    };
    const resizes = new ResizeObserver(measure);
    resizes.observe(ref.current);
    measure();
    return () => resizes.disconnect();
  }, [held]);
  return { ref, style: { height: held && height.current ? `${height.current}px` : undefined } };
}

/** Says why a question is open again after its answer was received. */
function withdrawal(fate: Fate | undefined): Error | undefined {
  if (fate?.run?.error) return new ApiError(fate.run.error);
  return fate?.run && new Error("Your answer was withdrawn with its run, so this question is open again.");
}

/** Says why the viewer may not answer a question, if that is so. */
function barrier({ for_others: forOthers, audience, excluded }: Question): string | undefined {
  if (!forOthers) return undefined;
  const who = audience ? `someone in ${audience.join(" or ")}` : "someone";
  return `This is for ${who} to answer${excluded ? `, other than ${excluded.join(" or ")}` : ""}.`;
}

interface Props {
  item: Item;
  /** The list has it among its open questions. */
  listed: boolean;
  /** The answer that could not be used, if that is why it is asked again. */
  previous?: Json;
  /** Replaces the line that says where the question comes from. */
  header?: ComponentChildren;
}

export function QuestionCard({ item, listed, previous, header }: Props) {
  const { thread, question } = item;
  const graph = useGraphOf(thread);
  const action = useAction();
  const [receipt, setReceipt] = useKept<Receipt>(receiptKey(item));
  const [unsent] = useKept<Json>(draftKey(item));
  const fate = useFate(item, receipt, listed);
  const verdict = action.busy ? undefined : verdictOf(question, receipt, fate);
  const rejection = useRejection(question, previous);
  useEffect(() => {
    if (!receipt || receipt.settled || !verdict || !fate || !isFinal(fate)) return;
    setReceipt({ ...receipt, settled: true });
    forget(draftKey(item));
  }, [fate]);

  async function send(value: Json) {
    if (!graph) return;
    const sent = { ...item, answer: value };
    setReceipt({ ...sent, state: "unconfirmed" });
    try {
      if (item.answerOnly) await accept(thread.thread_id, question.id, value);
      const run = item.answerOnly ? undefined : await answer(targetOf(thread, graph), question.id, value);
      setReceipt({ ...sent, state: "received", run: run?.run_id });
    } catch (error) {
      if (hasCode(error, "deadline_passed")) return setReceipt({ ...sent, state: "expired" });
      if (hasCode(error, "unknown_interrupt", "not_found")) return setReceipt({ ...sent, state: "closed" });
      if (!isUncertain(error)) setReceipt(undefined);
      throw error;
    }
  }

  const requests = requestsIn(question.question);
  const barred = graph
    ? barrier(question)
    : `To answer this, open the inspector on a server that runs “${thread.graph}”.`;
  const OwnForm = elicitationIn(question.question) ? ElicitationForm : AnswerForm;
  const error = action.error ?? withdrawal(fate) ?? rejection;
  const form = {
    draft: draftKey(item),
    schema: question.schema,
    busy: action.busy,
    error,
    onAnswer: (value: Json) => action.run(() => send(value)),
  };
  return (
    <article
      class={`question ${verdict || barred ? "closed" : ""}`}
      data-row
      tabIndex={-1}
      aria-busy={action.busy}
      {...useHeldHeight(verdict !== undefined)}
    >
      <header>
        {header ?? <span class="muted">A question from the step “{visible(pathName(question.path))}”</span>}
      </header>
      {question.deadline && !verdict && <Deadline deadline={question.deadline} fallback={question.default ?? null} />}
      {verdict || barred ? (
        <div class="stack asked">
          <Answered question={question.question} answer={verdict?.answer} />
          {verdict && !receipt && unsent !== undefined && <Facts value={{ "typed, and not sent": unsent }} />}
        </div>
      ) : (
        <div class="stack">
          {!requests && <Wording question={question.question} />}
          {requests ? <ApprovalForm requests={requests} {...form} /> : <OwnForm initial={previous} {...form} />}
          <ErrorNotice error={error} />
        </div>
      )}
      {verdict && <VerdictLine verdict={verdict} />}
      {barred && !verdict && <Notice>{visible(barred)}</Notice>}
    </article>
  );
}
