import { apiPath } from "../../api/client";
import type { HistoryPage, Topology } from "../../api/types";
import { GraphView } from "../../graph/GraphView";
import { lightsOf } from "../../graph/lights";
import { useLoad } from "../../lib/load";
import { Button, Panel } from "../../parts/basics";
import { Tree } from "../../parts/Value";
import { isAtRest, type ThreadView } from "./context";
import { Children } from "./Family";
import { OpenQuestions } from "./OpenQuestions";
import { Trouble } from "./Trouble";
import { Signals, Waits } from "./Waiting";

function LitGraph({ view: { thread, head, live, route }, topology }: { view: ThreadView; topology: Topology }) {
  const path = apiPath(["fermata", "threads", thread.thread_id, "history"], { subgraphs: true, limit: 200 });
  const history = useLoad<HistoryPage>(path, { version: thread.head }).data?.checkpoints ?? [];
  return <GraphView topology={topology} lights={lightsOf(head, history, live)} route={route} />;
}

export function Overview(view: ThreadView) {
  const { thread, head, graph, target, busy, open } = view;
  const tools = target && (
    <>
      {!graph?.restricted && (
        <Button icon="edit" disabled={busy} onClick={() => open({ dialog: "edit", at: head })}>
          Edit…
        </Button>
      )}
      {isAtRest(head) && (
        <Button icon="play" disabled={busy} onClick={() => open({ dialog: "run" })}>
          New run…
        </Button>
      )}
    </>
  );
  const { graph_id: _graph, assistant_id: _assistant, "fermata:parent": _parent, ...labels } = thread.metadata;
  return (
    <div class={graph ? "split" : "stack wide"}>
      <div class="stack wide">
        <OpenQuestions {...view} />
        <Trouble {...view} />
        <Waits {...view} />
        <Children thread={thread} />
        <Panel title="State" tools={tools}>
          <Tree value={head.values} />
        </Panel>
        <Signals {...view} />
        {Object.keys(labels).length > 0 && (
          <Panel title="Metadata">
            <Tree value={labels} />
          </Panel>
        )}
      </div>
      {graph && <LitGraph view={view} topology={graph.topology} />}
    </div>
  );
}
