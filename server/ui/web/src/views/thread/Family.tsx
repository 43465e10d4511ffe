import { apiPath } from "../../api/client";
import type { ThreadEntry, ThreadPage } from "../../api/types";
import { visible } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { link } from "../../lib/route";
import { Panel } from "../../parts/basics";
import { ThreadRow } from "../Threads";

const shown = 10;

export function Parent({ thread }: { thread: ThreadEntry }) {
  const parent = thread.metadata["fermata:parent"];
  if (typeof parent !== "string") return null;
  return (
    <>
      {" · started by "}
      <a href={link(["threads", parent])}>{visible(parent)}</a>
    </>
  );
}

/** Lists the threads that one has spawned. They go on by themselves, so they are polled apart from it. */
export function Children({ thread: { thread_id: parent, head } }: { thread: ThreadEntry }) {
  const path = apiPath(["fermata", "threads"], { parent, limit: shown });
  const { threads = [], total = 0 } = useLoad<ThreadPage>(path, { every: 3000, version: head }).data ?? {};
  if (total === 0) return null;
  const all = total > shown && <a href={link(["threads"], { parent })}>All {total.toLocaleString("en")}</a>;
  return (
    <Panel title="Threads that it started" tools={all} class="flush children">
      {threads.map((thread) => (
        <ThreadRow key={thread.thread_id} thread={thread} />
      ))}
    </Panel>
  );
}
