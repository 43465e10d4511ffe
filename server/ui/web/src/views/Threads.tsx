import { useContext } from "preact/hooks";
import { apiPath } from "../api/client";
import { Graphs } from "../api/graphs";
import type { ThreadEntry, ThreadPage } from "../api/types";
import { count, threadName, visible } from "../lib/format";
import { useLoad } from "../lib/load";
import { amend, link, type Route, replace, useTitle } from "../lib/route";
import { StatusBadge, statusNames, When } from "../parts/basics";
import { Icon } from "../parts/Icon";
import { offsetIn, Pager } from "../parts/Pager";
import { Await, Empty } from "../parts/states";

const pageSize = 50;

function Row({ thread }: { thread: ThreadEntry }) {
  const name = threadName(thread);
  return (
    <a class="thread" data-row href={link(["threads", thread.thread_id])}>
      <span class="name">
        <strong>{name}</strong>
        {name !== visible(thread.thread_id) && <small class="muted">{visible(thread.thread_id)}</small>}
      </span>
      <span class="muted">{visible(thread.graph)}</span>
      <span class="row">
        <StatusBadge status={thread.status} />
        {thread.questions > 0 && <small class="muted">{count(thread.questions, "question")}</small>}
        {thread.error && <small class="mistake">damaged</small>}
      </span>
      <span class="muted">
        <When time={thread.updated_at} />
      </span>
    </a>
  );
}

function Filters({ route }: { route: Route }) {
  const names = new Set(useContext(Graphs).map((graph) => graph.topology.name));
  const bound = (name: string) => ({
    value: route.query.get(name) ?? "",
    onInput: (event: Event) =>
      replace(amend(route, { [name]: (event.currentTarget as HTMLInputElement).value, page: 0 })),
  });

  return (
    <search class="filters">
      <input
        type="search"
        aria-label="Find by the start of the ID"
        placeholder="Find by the start of the ID"
        {...bound("q")}
      />
      <select aria-label="Status" {...bound("status")}>
        <option value="">Any status</option>
        {Object.entries(statusNames).map(([status, name]) => (
          <option key={status} value={status}>
            {name}
          </option>
        ))}
      </select>
      {names.size > 1 && (
        <select aria-label="Graph" {...bound("graph")}>
          <option value="">Any graph</option>
          {[...names].map((name) => (
            <option key={name} value={name}>
              {visible(name)}
            </option>
          ))}
        </select>
      )}
    </search>
  );
}

function NoThreads({ filtered, canRun }: { filtered: boolean; canRun: boolean }) {
  return (
    <Empty icon="list" title={filtered ? "No thread matches" : "No threads yet"}>
      {!filtered && (
        <p>
          A thread holds the state and history of a graph’s runs.{" "}
          {canRun ? "Start one to see it here." : "This store has none."}
        </p>
      )}
    </Empty>
  );
}

export function Threads({ route }: { route: Route }) {
  useTitle("Threads");
  const canRun = useContext(Graphs).length > 0;
  const [prefix, status, graph] = ["q", "status", "graph"].map((name) => route.query.get(name)?.trim());
  const query = { prefix, status, graph, limit: pageSize, offset: offsetIn(route, pageSize) };
  const loaded = useLoad<ThreadPage>(apiPath(["fermata", "threads"], query), { every: 3000 });
  return (
    <div class="page">
      <header class="title">
        <h1>Threads</h1>
        <span class="muted">{loaded.data?.total ? loaded.data.total.toLocaleString("en") : ""}</span>
        {canRun && (
          <a class="button primary" href={link(["graphs"])}>
            <Icon name="play" />
            Start a run
          </a>
        )}
      </header>
      <Filters route={route} />
      <Await loaded={loaded}>
        {({ threads, total }) => (
          <>
            {total === 0 && <NoThreads filtered={Boolean(prefix || status || graph)} canRun={canRun} />}
            {threads.length > 0 && (
              <div class="panel rows">
                {threads.map((thread) => (
                  <Row key={thread.thread_id} thread={thread} />
                ))}
              </div>
            )}
            <Pager route={route} size={pageSize} total={total} />
          </>
        )}
      </Await>
    </div>
  );
}
