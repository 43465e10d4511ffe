import { useState } from "preact/hooks";
import { apiPath } from "../../api/client";
import type { HistoryPage, Topology } from "../../api/types";
import { run, type Target } from "../../api/verbs";
import { InputFields, inputOf } from "../../forms/InputFields";
import { GraphView } from "../../graph/GraphView";
import { lightsOf } from "../../graph/lights";
import type { JsonObject } from "../../lib/json";
import { useAction, useLoad } from "../../lib/load";
import { Button, Dialog, Form, Panel } from "../../parts/basics";
import { ErrorNotice } from "../../parts/states";
import { Tree } from "../../parts/Value";
import type { ThreadView } from "./context";
import { OpenQuestions } from "./OpenQuestions";
import { StateDialog } from "./StateDialog";

function LitGraph({ view: { thread, head, live, route }, topology }: { view: ThreadView; topology: Topology }) {
  const path = apiPath(["fermata", "threads", thread.thread_id, "history"], { subgraphs: true, limit: 200 });
  const history = useLoad<HistoryPage>(path, { version: thread.head }).data?.checkpoints ?? [];
  return <GraphView topology={topology} lights={lightsOf(head, history, live)} route={route} />;
}

function RunDialog({
  target,
  topology: { fields },
  onClose,
}: {
  target: Target;
  topology: Topology;
  onClose: () => void;
}) {
  const [entered, setEntered] = useState<JsonObject>({});
  const action = useAction();
  return (
    <Dialog title="Run again with new input" onClose={onClose}>
      <Form onSubmit={() => action.run(() => run(target, inputOf(fields, entered)).then(onClose))}>
        <InputFields fields={fields} entered={entered} onChange={setEntered} />
        <ErrorNotice error={action.error} />
        <Button tone="primary" icon="play" disabled={action.busy}>
          Start
        </Button>
      </Form>
    </Dialog>
  );
}

export function Overview(view: ThreadView) {
  const { thread, head, graph, target, busy } = view;
  const [dialog, setDialog] = useState<"run" | "edit">();
  const close = () => setDialog(undefined);
  const tools = target && (
    <>
      <Button icon="edit" disabled={busy} onClick={() => setDialog("edit")}>
        Edit…
      </Button>
      {head.status === "done" && (
        <Button icon="play" disabled={busy} onClick={() => setDialog("run")}>
          New run…
        </Button>
      )}
    </>
  );
  const { graph_id: _graph, assistant_id: _assistant, ...labels } = thread.metadata;
  return (
    <div class={graph ? "split" : "stack wide"}>
      <div class="stack wide">
        <OpenQuestions {...view} />
        <Panel title="State" tools={tools}>
          <Tree value={head.values} />
        </Panel>
        {Object.keys(labels).length > 0 && (
          <Panel title="Metadata">
            <Tree value={labels} />
          </Panel>
        )}
      </div>
      {graph && <LitGraph view={view} topology={graph.topology} />}
      {dialog === "edit" && <StateDialog verb="edit" view={view} at={head} onClose={close} />}
      {dialog === "run" && graph && target && <RunDialog target={target} topology={graph.topology} onClose={close} />}
    </div>
  );
}
