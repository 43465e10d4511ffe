import { apiPath } from "../../api/client";
import type { Run } from "../../api/types";
import { absolute, count, visible } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { useNow } from "../../parts/basics";
import { Notice } from "../../parts/states";

/** Every run is queued for a moment, which is not worth a word. */
const moment = 2000;

function Why({ run, behind }: { run: Run; behind: boolean }) {
  // A list of runs is polled without what they were asked, which can be large.
  const asked = useLoad<Run>(apiPath(["threads", run.thread_id, "runs", run.run_id])).data?.kwargs;
  const start = Date.parse(run.created_at) + 1000 * Number(String(asked?.after_seconds ?? 0));
  if (run.reason) return <>It was put off, and will be tried again: {visible(run.reason)}</>;
  if (!asked) return null;
  if (start > Date.now()) return <>It is to start at {absolute(new Date(start).toISOString())}.</>;
  if (behind) return <>It waits for the work that is under way on this thread.</>;
  return <>It waits for a replica to take it. They may all be busy or down, or a limit may be reached.</>;
}

/** Says why the thread's next run has not started. */
export function Queued({ runs, running }: { runs: Run[]; running: boolean }) {
  const pending = runs.filter((run) => run.status === "pending");
  const next = pending.at(-1);
  const now = useNow(1000);
  if (!next || (!next.reason && now - Date.parse(next.created_at) < moment)) return null;
  return (
    <Notice>
      <p>
        <strong>{pending.length > 1 ? `${count(pending.length, "run")} are queued.` : "A run is queued."}</strong>{" "}
        <Why run={next} behind={running || runs.some((run) => run.status === "running")} />
      </p>
    </Notice>
  );
}
