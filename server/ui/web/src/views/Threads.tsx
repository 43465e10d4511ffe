import { useContext } from "preact/hooks";
import { apiPath } from "../api/client";
import { Graphs } from "../api/graphs";
import type { ThreadEntry, ThreadPage } from "../api/types";
import { count, threadName, visible } from "../lib/format";
import { type Loaded, useLoad } from "../lib/load";
import { amend, link, type Route, replace, useTitle } from "../lib/route";
import { StatusBadge, statusNames, When } from "../parts/basics";
import { Icon } from "../parts/Icon";
import { offsetIn, Pager } from "../parts/Pager";
import { Await, Empty } from "../parts/states";

const pageSize = 50;

export function ThreadRow({ thread }: { thread: ThreadEntry }) {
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
        {thread.questions === 0 && thread.due && Date.parse(thread.due) > Date.now() && (
          <small class="muted">
            wakes <When time={thread.due} />
          </small>
        )}
        {thread.error && <small class="mistake">damaged</small>}
      </span>
      <span class="muted">
        <When time={thread.updated_at} />
      </span>
    </a>
  );
}

function Filters({ route }: { route: Route }) {
  const served = useContext(Graphs).map((graph) => graph.topology.name);
  // A server that runs no graphs knows them only from its threads.
  const sample = useLoad<ThreadPage>(
    served.length === 0 ? apiPath(["fermata", "threads"], { limit: 1000 }) : undefined,
  );
  const stored = sample.data?.threads.map((thread) => thread.graph) ?? [];
  const names = new Set([...served, ...stored, route.query.get("graph") ?? ""].filter(Boolean).sort());
  const bound = (name: string) => ({
    value: route.query.get(name) ?? "",
    onInput: (event: Event) =>
      replace(amend(route, { [name]: (event.currentTarget as HTMLInputElement).value, page: 0 })),
  });

  return (
    <search class="filters">
      <input
        type="search"
        aria-label="Find by name, or by the start of the ID"
        placeholder="Find by name, or by the start of the ID"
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

/** Joins the same page of two lists. Its total is that of the longer, which is all that paging needs. */
function merged(byId: Loaded<ThreadPage>, byName: Loaded<ThreadPage> | undefined): Loaded<ThreadPage> {
  if (!byName || !byId.data) return byId;
  if (!byName.data) return byName;
  const threads = new Map([...byName.data.threads, ...byId.data.threads].map((thread) => [thread.thread_id, thread]));
  return { ...byId, data: { threads: [...threads.values()], total: Math.max(byId.data.total, byName.data.total) } };
}

export function Threads({ route }: { route: Route }) {
  useTitle("Threads");
  const canRun = useContext(Graphs).length > 0;
  const [prefix, status, graph] = ["q", "status", "graph"].map((name) => route.query.get(name)?.trim());
  const parent = route.query.get("parent") ?? undefined;
  const query = { prefix, status, graph, parent, limit: pageSize, offset: offsetIn(route, pageSize) };
  const loaded = useLoad<ThreadPage>(apiPath(["fermata", "threads"], query), { every: 3000 });
  // A search by name reads many threads, so it is not polled.
  const byName = prefix ? apiPath(["fermata", "threads"], { ...query, prefix: "", name: prefix }) : undefined;
  const named = useLoad<ThreadPage>(byName);
  const found = merged(loaded, prefix ? named : undefined);
  return (
    <div class="page">
      <header class="title">
        <h1>Threads</h1>
        <span class="muted">{!prefix && loaded.data?.total ? loaded.data.total.toLocaleString("en") : ""}</span>
        {canRun && (
          <a class="button primary" href={link(["graphs"])}>
            <Icon name="play" />
            Start a run
          </a>
        )}
      </header>
      <Filters route={route} />
      {parent && (
        <p class="muted">
          Only those that <a href={link(["threads", parent])}>{visible(parent)}</a> started.
        </p>
      )}
      <Await loaded={found}>
        {({ threads, total }) => (
          <>
            {total === 0 && <NoThreads filtered={Boolean(prefix || status || graph || parent)} canRun={canRun} />}
            {threads.length > 0 && (
              <div class="panel rows">
                {threads.map((thread) => (
                  <ThreadRow key={thread.thread_id} thread={thread} />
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
