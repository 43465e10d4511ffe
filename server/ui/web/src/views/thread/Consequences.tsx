// What a change at a checkpoint does that its user might not expect.
import { apiPath } from "../../api/client";
import { topologyAt } from "../../api/graphs";
import type { HistoryPage, Moment, Snapshot, Task } from "../../api/types";
import { count, pathName, visible } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { Button } from "../../parts/basics";
import { Notice } from "../../parts/states";
import type { ThreadView } from "./context";
import type { Taking } from "./Rerun";

/** Returns the checkpoints at which the steps around a nested one began, innermost first. */
function around(moment: Moment, history: Moment[]): Moment[] {
  const outer = history.find(({ id }) => id === moment.enclosing);
  return outer ? [outer, ...around(outer, history)] : [];
}

/** A branch leaves behind the edits after its checkpoint, and those made during the steps around it. */
function undoneEdits(at: Moment, history: Moment[]): Moment[] {
  const outer = around(at, history);
  const isDuring = (edit: Moment) => outer.some(({ id, path }) => path.length === edit.path.length && edit.id > id);
  return history.filter(
    (moment) =>
      (moment.id > at.id && ["edit", "fork"].includes(moment.source)) || (moment.source === "edit" && isDuring(moment)),
  );
}

export function isFinished(task: Task): boolean {
  return task.outcome === "done";
}

/** A worker may have finished with some items and not with others, so its items are counted. */
function nodesOf(tasks: Task[]): string {
  return [...Map.groupBy(tasks, (task) => task.node)]
    .map(([node, own]) => (own[0]?.item === undefined ? node : `${node} (${count(own.length, "item")})`))
    .join(", ");
}

export function BranchWarning({ view: { thread }, at, taking }: { view: ThreadView; at: Snapshot; taking: Taking }) {
  const path = apiPath(["fermata", "threads", thread.thread_id, "history"], { subgraphs: true, limit: 1000 });
  const history = useLoad<HistoryPage>(path).data?.checkpoints ?? [];
  const { checkpoint } = at;
  const beside = around(checkpoint, history).flatMap(({ next, path }) =>
    next.filter((node) => node !== checkpoint.path[path.length]?.node),
  );
  const kept = taking === "finished" ? at.tasks.filter(isFinished) : [];
  const again = at.tasks.filter((task) => !kept.includes(task));
  // A branch that reuses calls has a preview, which tells better what runs again.
  const previewed = taking === "results" || taking === "answers";
  const rewritten = [...new Set(again.flatMap((task) => task.writes?.map(({ field }) => field) ?? []))];
  const undone = undoneEdits(checkpoint, history).map(({ id }) => `#${id}`);
  const points = [
    kept.length > 0 && `Finished, and does not run again: ${nodesOf(kept)}. The form has what it wrote.`,
    !previewed &&
      again.length > 0 &&
      `Runs again, with its side effects and questions: ${nodesOf(again)}, and all that follows.`,
    !previewed &&
      checkpoint.path.length > 0 &&
      `The steps around this subgraph start again too${beside.length > 0 ? `, so this runs again: ${beside.join(", ")}` : ""}.`,
    rewritten.length > 0 &&
      `Nodes that had finished in this step will write again to ${rewritten.join(", ")}. The branch starts without their writes.`,
    undone.length > 0 && `The new branch will not have the changes made at ${undone.join(", ")}.`,
  ].filter((point) => point !== false);
  if (points.length === 0) return null;
  return (
    <Notice tone="paused">
      <ul class="bullets">
        {points.map((point) => (
          <li key={point}>{visible(point)}</li>
        ))}
      </ul>
    </Notice>
  );
}

/** Returns the subgraphs that are under way, at every depth. Each has its own copy of the state. */
export function unfinishedIn({ tasks }: Snapshot): Snapshot[] {
  const inner = tasks.flatMap((task) => task.subgraphs ?? []).filter(({ status }) => status !== "done");
  return inner.flatMap((subgraph) => [subgraph, ...unfinishedIn(subgraph)]);
}

const maxOffered = 4;

export function ReachWarning({ view: { graph, open }, at }: { view: ThreadView; at: Snapshot }) {
  const unfinished = unfinishedIn(at);
  if (!graph || unfinished.length === 0) return null;
  const names = [...new Set(unfinished.map(({ checkpoint }) => pathName(checkpoint.path)))];
  const editable = unfinished.filter(({ checkpoint }) => topologyAt(graph.topology, checkpoint));
  return (
    <Notice tone="paused">
      <div class="stack">
        <p>This edit does not reach {visible(names.join(", "))}, which has begun with its own copy of the state.</p>
        <div class="row">
          {editable.slice(0, maxOffered).map((inner) => (
            <Button key={inner.checkpoint.id} icon="edit" onClick={() => open({ dialog: "branch", at: inner })}>
              Edit inside {visible(pathName(inner.checkpoint.path))}…
            </Button>
          ))}
        </div>
      </div>
    </Notice>
  );
}
