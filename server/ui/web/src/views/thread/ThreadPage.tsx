import { useRef, useState } from "preact/hooks";
import { apiPath } from "../../api/client";
import { inputFields, useGraphOf } from "../../api/graphs";
import { useLive } from "../../api/live";
import type { Run, Snapshot, ThreadEntry } from "../../api/types";
import { isOver, targetOf } from "../../api/verbs";
import { count, threadName, visible } from "../../lib/format";
import { reloadAll, useLoad } from "../../lib/load";
import { link, type Query, type Route, useTitle } from "../../lib/route";
import { Button, StatusBadge, When } from "../../parts/basics";
import { Await, Empty, Notice } from "../../parts/states";
import { CancelDialog, canCancel } from "./Cancel";
import { Chat, conversationField } from "./Chat";
import type { Opened, ThreadView } from "./context";
import { Decisions } from "./Decisions";
import { Parent } from "./Family";
import { History } from "./History";
import { Overview } from "./Overview";
import { Queued } from "./Queued";
import { RunDialog } from "./RunDialog";
import { SignalDialog } from "./SignalDialog";
import { StateDialog } from "./StateDialog";
import { Trace } from "./Trace";
import { StopButton, Trouble } from "./Trouble";

/** A view that has questions also places the thread's trouble, below them. */
const views = [
  { name: "", label: "Overview", View: Overview, hasQuestions: true },
  { name: "history", label: "History", View: History },
  { name: "trace", label: "Trace", View: Trace },
  { name: "chat", label: "Chat", View: Chat, hasQuestions: true },
  { name: "decisions", label: "Decisions", View: Decisions },
];

/** Each tab leads back to its view as it was left. */
function Tabs({ view, current }: { view: ThreadView; current?: string }) {
  const queries = useRef(new Map<string | undefined, Query>()).current;
  queries.set(current, Object.fromEntries(view.route.query));
  const offered = views.filter(({ name }) => name !== "chat" || conversationField(view) !== undefined);
  return (
    <nav class="tabs" aria-label="Views of the thread">
      {offered.map(({ name, label }) => (
        <a
          key={name}
          href={link(
            ["threads", view.thread.thread_id, name].filter(Boolean),
            name === current ? {} : queries.get(name),
          )}
          aria-current={name === current ? "page" : undefined}
        >
          {label}
        </a>
      ))}
    </nav>
  );
}

function Dialogs({ view, opened }: { view: ThreadView; opened?: Opened }) {
  const { graph, target, open } = view;
  if (!opened || !graph || !target) return null;
  const { topology } = graph;
  const onClose = () => open(undefined);
  switch (opened.dialog) {
    case "run":
      return <RunDialog target={target} fields={inputFields(graph)} onClose={onClose} />;
    case "signal":
      return <SignalDialog view={view} topics={topology.topics ?? []} onClose={onClose} />;
    case "cancel":
      return <CancelDialog view={view} topology={topology} onClose={onClose} />;
    default:
      return <StateDialog verb={opened.dialog} view={view} target={target} at={opened.at} onClose={onClose} />;
  }
}

function Body(view: ThreadView) {
  const { route, thread } = view;
  const waiting = view.head.questions.length;
  const current = views.find(({ name }) => name === (route.path[2] ?? ""));
  return (
    <>
      <Tabs view={view} current={current?.name} />
      {!current?.hasQuestions && <Trouble {...view} />}
      {!current?.hasQuestions && waiting > 0 && (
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
  const version = `${thread.head} ${thread.mail} ${thread.status}`;
  const runs = useLoad<Run[]>(
    graph &&
      apiPath(["threads", id, "runs"], {
        limit: 20,
        select: "run_id,thread_id,status,error,reason,created_at,updated_at",
      }),
    { every: 2000, version },
  );
  const active = runs.data?.findLast((run) => !isOver(run));
  const head = useLoad<Snapshot>(thread.head > 0 ? apiPath(["fermata", "threads", id, "snapshot"]) : undefined, {
    version,
  });
  const live = useLive(active, reloadAll);
  const [opened, open] = useState<Opened>();
  const busy = active !== undefined || thread.status === "running";
  const target = graph && targetOf(thread, graph);
  const view = { route, thread, graph, target, runs: runs.data ?? [], active, busy, live, open };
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
            <Parent thread={thread} />
            {" · updated "}
            <When time={thread.updated_at} />
          </p>
        </div>
        <span class="row controls">
          {active?.status === "pending" && thread.status !== "running" ? (
            <span class="badge status next">Queued</span>
          ) : (
            <StatusBadge status={busy ? "running" : thread.status} />
          )}
          {active && (route.path[2] !== "chat" || thread.head === 0) && <StopButton run={active} />}
          {head.data && canCancel({ head: head.data, graph }) && (
            <Button tone="quiet" onClick={() => open({ dialog: "cancel" })}>
              Cancel thread…
            </Button>
          )}
        </span>
      </header>
      {thread.head > 0 ? (
        <Await loaded={head}>
          {(snapshot) => (
            <>
              <Body {...view} head={snapshot} />
              <Dialogs view={{ ...view, head: snapshot }} opened={opened} />
            </>
          )}
        </Await>
      ) : (
        <Empty icon="clock" title={busy ? "The first run is about to start" : "Nothing has run on this thread"}>
          <p>{visible(runs.data?.[0]?.error?.message ?? "")}</p>
          <Queued runs={view.runs} running={false} />
        </Empty>
      )}
    </div>
  );
}

export function ThreadPage({ id, route }: { id: string; route: Route }) {
  const loaded = useLoad<ThreadEntry>(apiPath(["fermata", "threads", id]), { every: 1000 });
  return <Await loaded={loaded}>{(thread) => <Loaded thread={thread} route={route} />}</Await>;
}
