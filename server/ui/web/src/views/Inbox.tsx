import { apiPath } from "../api/client";
import type { InboxPage, ThreadEntry } from "../api/types";
import { count, pathName, threadName, visible } from "../lib/format";
import { useLoad } from "../lib/load";
import { link, type Route, useTitle } from "../lib/route";
import { When } from "../parts/basics";
import { offsetIn, Pager } from "../parts/Pager";
import { Await, Empty } from "../parts/states";
import { QuestionList } from "../questions/QuestionList";
import { type Item, receipts } from "../questions/receipts";

const pageSize = 25;

function origin(thread: ThreadEntry): string {
  const owner = thread.metadata["fermata:owner"];
  return typeof owner === "string" ? `${threadName(thread)}, from ${visible(owner)}` : threadName(thread);
}

function Origin({ item: { thread, question, answerOnly } }: { item: Item }) {
  const step = pathName(question.path);
  return (
    <>
      {answerOnly ? (
        <strong>{origin(thread)}</strong>
      ) : (
        <a href={link(["threads", thread.thread_id])}>{threadName(thread)}</a>
      )}
      <span class="muted">
        {visible(step === thread.graph ? step : `${thread.graph} › ${step}`)} · <When time={thread.updated_at} />
      </span>
    </>
  );
}

const nothing = (
  <Empty icon="inbox" title="Nothing is waiting for you">
    <p>When a run needs an approval or an answer, its question appears here.</p>
  </Empty>
);

export function Inbox({ route }: { route: Route }) {
  useTitle("Inbox");
  const [offset, only] = [offsetIn(route, pageSize), route.query.get("thread") ?? undefined];
  const path = apiPath(["fermata", "inbox"], { limit: pageSize, offset, thread_id: only });
  const loaded = useLoad<InboxPage>(path, { every: 3000 });
  const total = loaded.data?.total ?? 0;
  return (
    <div class="page narrow">
      <header class="title">
        <h1>Inbox</h1>
        {total > 0 && <span class="muted">{count(total, "thread")} waiting</span>}
      </header>
      <Await loaded={loaded}>
        {({ entries }) => (
          <>
            <QuestionList
              key={path}
              open={entries.flatMap(({ thread, questions, answer_only: answerOnly }) =>
                questions.map((question) => ({ thread, question, answerOnly })),
              )}
              earlier={() => (offset === 0 ? receipts(only) : [])}
              header={(item) => <Origin item={item} />}
              empty={offset === 0 && nothing}
            />
            <Pager route={route} size={pageSize} total={total} />
          </>
        )}
      </Await>
    </div>
  );
}
