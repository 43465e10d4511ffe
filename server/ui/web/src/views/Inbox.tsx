import { useRef, useState } from "preact/hooks";
import { apiPath } from "../api/client";
import type { InboxPage, Question, ThreadEntry } from "../api/types";
import { count, pathName, threadName, visible } from "../lib/format";
import { useLoad } from "../lib/load";
import { link, type Route, useTitle } from "../lib/route";
import { Button, When } from "../parts/basics";
import { offsetIn, Pager } from "../parts/Pager";
import { Await, Empty } from "../parts/states";
import { Some } from "../parts/Value";
import { QuestionCard } from "../questions/QuestionCard";

const pageSize = 25;

interface Item {
  thread: ThreadEntry;
  question: Question;
}

function itemsOf(page: InboxPage): Map<string, Item> {
  const items = page.entries.flatMap(({ thread, questions }) => questions.map((question) => ({ thread, question })));
  return new Map(items.map((item) => [`${item.question.id} ${item.thread.thread_id}`, item]));
}

function Origin({ item: { thread, question } }: { item: Item }) {
  return (
    <>
      <a href={link(["threads", thread.thread_id])}>{threadName(thread)}</a>
      <span class="muted">
        {visible(`${thread.graph} › ${pathName(question.path)}`)} · <When time={thread.updated_at} />
      </span>
    </>
  );
}

/**
 * A question stays in its place until the user refreshes, and new ones join at
 * the end. Otherwise a click meant for one approval could land on another.
 */
function Questions({ page, onRefresh }: { page: InboxPage; onRefresh: () => void }) {
  const shown = useRef(new Map<string, Item>()).current;
  const open = itemsOf(page);
  const room = Math.max(open.size, 2 * pageSize);
  for (const [key, item] of open) if (!shown.has(key) && shown.size < room) shown.set(key, item);
  const unseen = [...open.keys()].filter((key) => !shown.has(key)).length;

  if (shown.size === 0) {
    return (
      <Empty icon="inbox" title="Nothing is waiting for you">
        <p>When a run needs an approval or an answer, its question appears here.</p>
      </Empty>
    );
  }
  return (
    <div class="stack wide">
      <Some items={[...shown]}>
        {([key, item]) => <QuestionCard key={key} {...item} header={<Origin item={item} />} />}
      </Some>
      {[...shown.keys()].some((key) => !open.has(key)) && (
        <Button icon="replay" onClick={onRefresh}>
          {unseen > 0 ? `Show ${count(unseen, "more question")}` : "Clear those that are settled"}
        </Button>
      )}
    </div>
  );
}

function Listing({ route, onRefresh }: { route: Route; onRefresh: () => void }) {
  const query = {
    limit: pageSize,
    offset: offsetIn(route, pageSize),
    thread_id: route.query.get("thread") ?? undefined,
  };
  const loaded = useLoad<InboxPage>(apiPath(["fermata", "inbox"], query), { every: 3000 });

  const total = loaded.data?.total ?? 0;
  return (
    <div class="page narrow">
      <header class="title">
        <h1>Inbox</h1>
        {total > 0 && <span class="muted">{count(total, "thread")} waiting</span>}
      </header>
      <Await loaded={loaded}>
        {(page) => (
          <>
            <Questions page={page} onRefresh={onRefresh} />
            <Pager route={route} size={pageSize} total={page.total} />
          </>
        )}
      </Await>
    </div>
  );
}

export function Inbox({ route }: { route: Route }) {
  useTitle("Inbox");
  const [refreshes, setRefreshes] = useState(0);
  return <Listing key={`${route.query} ${refreshes}`} route={route} onRefresh={() => setRefreshes(refreshes + 1)} />;
}
