import type { Run, Snapshot } from "../../api/types";
import { carryOn, stop } from "../../api/verbs";
import { visible } from "../../lib/format";
import { useAction } from "../../lib/load";
import { Button } from "../../parts/basics";
import { announce, ErrorNotice, Notice } from "../../parts/states";
import { Text } from "../../parts/Text";
import { Cancelled } from "./Cancel";
import type { ThreadView } from "./context";
import { Queued } from "./Queued";

export function StopButton({ run }: { run: Run }) {
  const action = useAction();
  const work = () => stop(run).catch((error: Error) => announce(`The run may not have stopped. ${error.message}`));
  return (
    <Button icon="stop" disabled={action.busy} onClick={() => action.run(work)}>
      Stop
    </Button>
  );
}

/** Tells where to act on a thread whose graph this server does not run. */
export function Elsewhere({ to, graph }: { to: string; graph: string }) {
  return (
    <p class="muted">
      To {to}, open the inspector of a server that runs “{visible(graph)}” on this store.
    </p>
  );
}

/** Only a branch's own work is kept. Its first step starts afresh, whatever an earlier branch had done. */
function outlook({ checkpoint, next }: Snapshot): string {
  if (checkpoint.branch === 0) return "Finished work is kept, and will not run again.";
  const nodes = next.length > 0 ? `${next.join(", ")} and all that follows` : "all that follows";
  return `This is a new branch. Unless it reuses results, what was finished only on an earlier one runs again, side effects included: ${nodes}.`;
}

/** A run can fail before it reaches its thread, which then knows nothing of it. Answers tell on their cards. */
function Refused({ runs: [last], head }: ThreadView) {
  const isNews = last?.error && last.run_id !== head.run_id && !last.error.interrupt_id;
  if (!isNews || Date.parse(last.updated_at) < Date.parse(head.checkpoint.time ?? "")) return null;
  return <Notice tone="failed">The last run could not start: {visible(last.error?.message ?? "")}</Notice>;
}

function Halt(view: ThreadView) {
  const { thread, head, busy, target } = view;
  const action = useAction();
  if (busy) return <Queued runs={view.runs} running={thread.status === "running"} />;
  if (head.status !== "failed" && head.status !== "stopped") return <Refused {...view} />;
  const failed = head.status === "failed";
  return (
    <>
      <Notice tone={failed ? "failed" : head.checkpoint.branch === 0 ? undefined : "paused"}>
        <div class="stack halt">
          <strong>
            {failed ? "The last run failed." : `Stopped before ${visible(head.next.join(", ") || "the end")}.`}
          </strong>
          {head.error && <Text text={head.error} />}
          <p class="muted">{visible(outlook(head))}</p>
          {!target && <Elsewhere to="continue it" graph={thread.graph} />}
        </div>
        {target && (
          <Button icon="play" disabled={action.busy} onClick={() => action.run(() => carryOn(target, head.run_id))}>
            {failed ? "Try again" : "Continue"}
          </Button>
        )}
      </Notice>
      <ErrorNotice error={action.error} />
      <Refused {...view} />
    </>
  );
}

/** Says why a thread has come to a halt, and offers the way on. */
export function Trouble(view: ThreadView) {
  return (
    <>
      <Cancelled head={view.head} />
      <Halt {...view} />
    </>
  );
}
