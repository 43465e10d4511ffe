import { apiPath } from "../../api/client";
import type { InboxPage } from "../../api/types";
import { useLoad } from "../../lib/load";
import { QuestionList } from "../../questions/QuestionList";
import { receipts } from "../../questions/receipts";
import type { ThreadView } from "./context";

export function OpenQuestions({ thread, head }: ThreadView) {
  // Only the inbox knows which questions the viewer may answer.
  const restricted = head.questions.some(({ audience, excluded }) => audience || excluded);
  const inbox = useLoad<InboxPage>(
    restricted ? apiPath(["fermata", "inbox"], { thread_id: thread.thread_id }) : undefined,
    { version: head },
  );
  const own = new Map(
    inbox.data?.entries.flatMap(({ questions }) => questions.map((question) => [question.id, question])),
  );
  return (
    <QuestionList
      open={head.questions.map((question) => ({ thread, question: own.get(question.id) ?? question }))}
      earlier={() => receipts(thread.thread_id).filter((receipt) => !receipt.settled)}
    />
  );
}
