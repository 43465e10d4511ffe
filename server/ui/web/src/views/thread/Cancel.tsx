import { topologyAt } from "../../api/graphs";
import type { Snapshot, Topology } from "../../api/types";
import { cancel } from "../../api/verbs";
import { Field } from "../../forms/Field";
import { Form } from "../../forms/Form";
import { shapeOf } from "../../forms/schema";
import { absolute, visible } from "../../lib/format";
import type { Json } from "../../lib/json";
import { forget, useKept } from "../../lib/kept";
import { useAction } from "../../lib/load";
import { Button, Dialog } from "../../parts/basics";
import { announce, ErrorNotice, Notice } from "../../parts/states";
import { unfinishedIn } from "./Consequences";
import { isAtRest, type ThreadView } from "./context";

const reasonShape = shapeOf({ type: "string" });

export function canCancel({ head, graph }: Pick<ThreadView, "head" | "graph">): boolean {
  return graph !== undefined && !isAtRest(head) && !head.cancellation;
}

/** Returns the nodes that would undo the work, innermost first, as they would run. */
function undoers(root: Topology, head: Snapshot): string[] {
  const atWork = [head, ...unfinishedIn(head)].reverse();
  return [...new Set(atWork.flatMap(({ checkpoint }) => topologyAt(root, checkpoint)?.on_cancel ?? []))];
}

export function CancelDialog(props: { view: ThreadView; topology: Topology; onClose: () => void }) {
  const { thread, head } = props.view;
  const draft = ["draft", "cancel", thread.thread_id];
  const [reason, setReason] = useKept<Json>(draft);
  const action = useAction();
  const nodes = undoers(props.topology, head);
  async function submit() {
    await cancel(thread.thread_id, String(reason ?? ""));
    forget(draft);
    props.onClose();
    announce("The cancellation is stored. It has no effect if the thread finishes first.");
  }
  return (
    <Dialog title="Cancel this thread" onClose={props.onClose}>
      <Form onSubmit={() => action.run(submit)}>
        <p class="muted">
          Its work stops, and its questions and waits close. The threads that it started are cancelled too, unless they
          are detached.
        </p>
        <Notice tone="paused">
          {nodes.length > 0
            ? `Its graph then undoes the work, by running: ${visible(nodes.join(", "))}.`
            : "Its graph names nothing to undo its work, so what has been done stays done."}
        </Notice>
        <Field
          path={[]}
          label="Reason (optional)"
          shape={reasonShape}
          value={reason}
          onChange={setReason}
          required={false}
        />
        <ErrorNotice error={action.error} />
        <div class="row">
          <Button tone="danger" disabled={action.busy}>
            Cancel the thread
          </Button>
          <Button tone="quiet" onClick={props.onClose}>
            Keep it
          </Button>
        </div>
      </Form>
    </Dialog>
  );
}

export function Cancelled({ head: { cancellation, status } }: { head: Snapshot }) {
  if (!cancellation) return null;
  const { by, time, reason } = cancellation;
  return (
    <Notice>
      <p>
        <strong>Cancelled{by && ` by ${visible(by)}`}</strong>, {absolute(time)}
        {reason ? `: “${visible(reason)}”. ` : ". "}
        {status !== "cancelled" && "Its work has yet to be undone in full."}
      </p>
    </Notice>
  );
}
