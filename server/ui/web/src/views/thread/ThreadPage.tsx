import { apiPath } from "../../api/client";
import { useGraphOf } from "../../api/graphs";
import { useLive } from "../../api/live";
import type { Run, Snapshot, ThreadEntry } from "../../api/types";
import { cancel, carryOn, targetOf } from "../../api/verbs";
import { count, threadName, visible } from "../../lib/format";
import { reloadAll, useAction, useLoad } from "../../lib/load";
import { link, type Route, useTitle } from "../../lib/route";
import { Button, StatusBadge, When } from "../../parts/basics";
import { Await, Empty, ErrorNotice, Notice } from "../../parts/states";
import { Text } from "../../parts/Text";
import { Chat, conversationField } from "./Chat";
import type { ThreadView } from "./context";
import { History } from "./History";
import { Overview } from "./Overview";
import { Trace } from "./Trace";

const views = [
  { name: "", label: "Overview", View: Overview },
  { name: "history", label: "History", View: History },
  { name: "trace", label: "Trace", View: Trace },
  { name: "chat", label: "Chat", View: Chat },
];

function Trouble({ head, busy, target }: ThreadView) {
  const action = useAction();
  if (busy || (head.status !== "failed" && head.status !== "stopped")) return null;
  const failed = head.status === "failed";
  return (
    <>
      <Notice tone={failed ? "failed" : undefined}>
        <div>
          <strong>
            {failed ? "The last run failed." : `Stopped before ${visible(head.next.join(", ") || "the end")}.`}
          </strong>{" "}
          Finished work is kept, and will not run again.
          {head.error && <Text text={head.error} />}
        </div>
        {target && (
          <Button icon="play" disabled={action.busy} onClick={() => action.run(() => carryOn(target))}>
            {failed ? "Try again" : "Continue"}
          </Button>
        )}
      </Notice>
      <ErrorNotice error={action.error} />
    </>
  );
}

function Body(view: ThreadView) {
  const { route, thread } = view;
  const waiting = view.head.questions.length;
  const current = views.find(({ name }) => name === (route.path[2] ?? ""));
  const offered = views.filter(({ name }) => name !== "chat" || conversationField(view) !== undefined);
  return (
    <>
      <nav class="tabs" aria-label="Views of the thread">
        {offered.map(({ name, label }) => (
          <a
            key={name}
            href={link(["threads", thread.thread_id, name].filter(Boolean))}
            aria-current={name === current?.name ? "page" : undefined}
          >
            {label}
          </a>
        ))}
      </nav>
      <Trouble {...view} />
      {waiting > 0 && (current?.name === "history" || current?.name === "trace") && (
        <Notice tone="paused">
          Waiting for {count(waiting, "answer")}.
          <a href={link(["threads", thread.thread_id])}>Show the {waiting === 1 ? "question" : "questions"}</a>
        </Notice>
      )}
      {current ? <current.View {...view} /> : <Empty icon="warn" title="A thread has no such view" />}
    </>
  );
}

function Loaded({ thread, route }: { thread: ThreadEntry; route: Route }) {
  useTitle(threadName(thread));
  const id = thread.thread_id;
  const graph = useGraphOf(thread);
  const version = `${thread.head} ${thread.status}`;
  const runs = useLoad<Run[]>(
    graph && apiPath(["threads", id, "runs"], { limit: 20, select: "run_id,thread_id,status,error" }),
    { every: 2000, version },
  );
  const active = runs.data?.findLast((run) => run.status === "running" || run.status === "pending");
  const head = useLoad<Snapshot>(thread.head > 0 ? apiPath(["fermata", "threads", id, "snapshot"]) : undefined, {
    version,
  });
  const live = useLive(active, reloadAll);
  const stopping = useAction();
  const busy = active !== undefined || thread.status === "running";
  const view = { route, thread, graph, target: graph && targetOf(thread, graph), busy, live };
  return (
    <div class="page">
      <header class="title">
        <div>
          <h1>{threadName(thread)}</h1>
          <p class="muted">
            {graph ? (
              <a href={link(["graphs", graph.graph_id])}>{visible(graph.graph_id)}</a>
            ) : (
              visible(thread.graph || "No graph")
            )}
            {" · updated "}
            <When time={thread.updated_at} />
          </p>
        </div>
        {active?.status === "pending" && thread.status !== "running" ? (
          <span class="badge status next">Queued</span>
        ) : (
          <StatusBadge status={busy ? "running" : thread.status} />
        )}
        {active && (
          <Button icon="stop" disabled={stopping.busy} onClick={() => stopping.run(() => cancel(active))}>
            Stop
          </Button>
        )}
      </header>
      <ErrorNotice error={stopping.error} />
      {thread.head > 0 ? (
        <Await loaded={head}>{(snapshot) => <Body {...view} head={snapshot} />}</Await>
      ) : (
        <Empty icon="clock" title={busy ? "The first run is about to start" : "Nothing has run on this thread"}>
          <p>{visible(runs.data?.[0]?.error?.message ?? "")}</p>
        </Empty>
      )}
    </div>
  );
}

export function ThreadPage({ id, route }: { id: string; route: Route }) {
  const loaded = useLoad<ThreadEntry>(apiPath(["fermata", "threads", id]), { every: 1000 });
  return <Await loaded={loaded}>{(thread) => <Loaded thread={thread} route={route} />}</Await>;
}
