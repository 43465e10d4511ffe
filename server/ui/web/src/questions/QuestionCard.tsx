import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { hasCode } from "../api/client";
import { useGraphOf } from "../api/graphs";
import type { Question, ThreadEntry } from "../api/types";
import { answer, targetOf } from "../api/verbs";
import { pathName, visible } from "../lib/format";
import { isObject, type Json, withMember } from "../lib/json";
import { useAction } from "../lib/load";
import { ErrorNotice, Notice } from "../parts/states";
import { Text } from "../parts/Text";
import { Facts } from "../parts/Value";
import { AnswerForm } from "./AnswerForm";
import { ApprovalForm } from "./ApprovalForm";
import { requestsIn } from "./approval";
import { Deadline } from "./Deadline";

const headlineKeys = ["question", "prompt", "title", "message"];

function Wording({ question }: { question: Json }) {
  const members = typeof question === "string" ? { question } : question;
  if (!isObject(members)) return <Facts value={question} />;
  const key = headlineKeys.find((name) => typeof members[name] === "string");
  if (!key) return <Facts value={question} />;
  const rest = withMember(members, key, undefined);
  return (
    <>
      <div class={`headline ${String(members[key]).length > 200 ? "long" : ""}`}>
        <Text text={String(members[key])} whole />
      </div>
      {Object.keys(rest).length > 0 && <Facts value={rest} />}
    </>
  );
}

export interface Verdict {
  tone: "done" | "paused";
  text: string;
}

function staleness(error: unknown): string | undefined {
  if (hasCode(error, "deadline_passed")) return "The deadline has passed, so your answer was not used.";
  if (!hasCode(error, "unknown_interrupt") && !hasCode(error, "not_found")) return undefined;
  return "This question is no longer open, so your answer was not used. Someone else answered it, or the thread moved on.";
}

interface Props {
  thread: ThreadEntry;
  question: Question;
  /** Replaces the line that says where the question comes from. */
  header?: ComponentChildren;
  onSettled?: (verdict: Verdict) => void;
}

export function QuestionCard({ thread, question, header, onSettled }: Props) {
  const graph = useGraphOf(thread);
  const { busy, error, run } = useAction();
  const [verdict, setVerdict] = useState<Verdict>();
  const requests = requestsIn(question.question);

  function settle(outcome: Verdict) {
    setVerdict(outcome);
    onSettled?.(outcome);
  }
  async function send(value: Json) {
    try {
      if (graph) await answer(targetOf(thread, graph), question.id, value);
      settle({ tone: "done", text: "Your answer was accepted." });
    } catch (refusal) {
      const text = staleness(refusal);
      if (!text) throw refusal;
      settle({ tone: "paused", text });
    }
  }

  const form = { schema: question.schema, busy, onAnswer: (value: Json) => run(() => send(value)) };
  const closed = !graph || verdict !== undefined;
  return (
    <article class={`question ${closed ? "closed" : ""}`} data-row tabIndex={-1} aria-busy={busy}>
      <header>
        {header ?? <span class="muted">A question from the step “{visible(pathName(question.path))}”</span>}
      </header>
      {question.deadline && !verdict && <Deadline deadline={question.deadline} fallback={question.default ?? null} />}
      <fieldset class="stack" disabled={closed}>
        {question.rejected && (
          <Notice tone="paused">The last answer could not be used: {visible(question.rejected)}</Notice>
        )}
        {!requests && <Wording question={question.question} />}
        {requests ? <ApprovalForm requests={requests} {...form} /> : !closed && <AnswerForm {...form} />}
      </fieldset>
      <ErrorNotice error={error} />
      {verdict && <Notice tone={verdict.tone}>{verdict.text}</Notice>}
      {!graph && <Notice>To answer this, open the inspector on a server that runs “{visible(thread.graph)}”.</Notice>}
    </article>
  );
}
