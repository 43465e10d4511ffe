import { QuestionList } from "../../questions/QuestionList";
import { receipts } from "../../questions/receipts";
import type { ThreadView } from "./context";

export function OpenQuestions({ thread, head }: ThreadView) {
  return (
    <QuestionList
      open={head.questions.map((question) => ({ thread, question }))}
      earlier={() => receipts(thread.thread_id).filter((receipt) => !receipt.settled)}
    />
  );
}
