import { announce } from "../../parts/states";
import { Some } from "../../parts/Value";
import { QuestionCard } from "../../questions/QuestionCard";
import type { ThreadView } from "./context";

export function OpenQuestions({ thread, head }: ThreadView) {
  return (
    <Some items={head.questions}>
      {(question) => (
        <QuestionCard key={question.id} thread={thread} question={question} onSettled={({ text }) => announce(text)} />
      )}
    </Some>
  );
}
