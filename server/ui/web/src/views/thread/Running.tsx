import type { Snapshot } from "../../api/types";
import { duration, visible } from "../../lib/format";
import { printJson } from "../../lib/json";
import { Panel, useNow } from "../../parts/basics";
import { Some } from "../../parts/Value";

interface Working {
  id: string;
  node: string;
  gist: string;
  depth: number;
  /** When its step began. */
  since?: string;
}

function working({ tasks, checkpoint }: Snapshot): Working[] {
  return tasks
    .filter((task) => task.outcome === undefined)
    .flatMap(({ id, node, item, subgraphs = [] }) => [
      {
        id,
        node,
        gist: item === undefined ? `step ${checkpoint.step.toLocaleString("en")}` : printJson(item).slice(0, 200),
        depth: checkpoint.path.length,
        since: checkpoint.time,
      },
      ...subgraphs.flatMap(working),
    ]);
}

/** The trace holds only what has ended. This shows the tasks that have not, from the snapshot. */
export function Running({ head }: { head: Snapshot }) {
  const now = useNow(1000);
  const tasks = head.status === "running" ? working(head) : [];
  if (tasks.length === 0) return null;
  return (
    <Panel title="Under way" class="flush">
      <Some items={tasks}>
        {({ id, node, gist, depth, since }) => (
          <div key={id} class="action">
            <div class="line" data-row tabIndex={-1}>
              <span class="what" style={{ "--depth": Math.min(depth, 8) }}>
                <strong>{visible(node)}</strong>
                <small class="muted">{visible(gist)}</small>
                <span class="badge status running">Running</span>
              </span>
              <small class="remark muted">
                {since && `Its step began ${duration(Math.max(now - Date.parse(since), 1000))} ago`}
              </small>
            </div>
          </div>
        )}
      </Some>
    </Panel>
  );
}
