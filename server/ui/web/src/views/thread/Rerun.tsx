import { useEffect, useState } from "preact/hooks";
import type { PlannedCall, Preview, Reuse } from "../../api/types";
import { preview } from "../../api/verbs";
import { pathName, visible } from "../../lib/format";
import { type JsonObject, printJson } from "../../lib/json";
import { Notice } from "../../parts/states";

/** What a new branch takes from the old. "finished" is the tasks that have finished in the step where it starts. */
export type Taking = "nothing" | "finished" | Reuse;

const labels: Record<Taking, string> = {
  finished: "Finished nodes",
  nothing: "Nothing",
  results: "Results",
  answers: "Results and answers",
};

interface ChoiceProps {
  taking: Taking;
  midStep: boolean;
  onChange: (taking: Taking) => void;
}

export function ReuseChoice({ taking, midStep, onChange }: ChoiceProps) {
  const choices = (Object.keys(labels) as Taking[]).filter((value) => midStep || value !== "finished");
  return (
    <div class="field">
      <span id="reuse">From the old branch, reuse</span>
      <div class="row options" role="radiogroup" aria-labelledby="reuse">
        {choices.map((value) => (
          <label key={value}>
            <input type="radio" name="reuse" checked={value === taking} onChange={() => onChange(value)} />
            {labels[value]}
          </label>
        ))}
      </div>
    </div>
  );
}

/** A preview enters the nodes, so it waits for a pause in the typing. */
const pause = 400;

/** Returns the preview of this very branch, and nothing while that is on its way. */
export function usePreview(thread: string, checkpoint: number, values: JsonObject, reuse: Reuse | undefined) {
  const subject = printJson([checkpoint, values, reuse]);
  const [found, setFound] = useState<{ subject: string; plan?: Preview; error?: Error }>();
  useEffect(() => {
    if (!reuse) return;
    const abort = new AbortController();
    const timer = setTimeout(async () => {
      const result = await preview(thread, { checkpoint, values, reuse }, abort.signal).then(
        (plan) => ({ plan }),
        (error: Error) => ({ error }),
      );
      if (!abort.signal.aborted) setFound({ subject, ...result });
    }, pause);
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [subject]);
  return found?.subject === subject ? found : undefined;
}

function names(calls: PlannedCall[]): string {
  const counts = new Map<string, number>();
  for (const { path, kind, name } of calls) {
    const label =
      kind === "task" ? pathName(path) : `${pathName(path)} › ${name || (kind === "ask" ? "question" : kind)}`;
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return visible([...counts].map(([label, n]) => (n > 1 ? `${label} (${n} times)` : label)).join(", ")) || "Nothing";
}

export function Plan({ plan, error }: { plan?: Preview; error?: Error }) {
  if (error) return <Notice tone="failed">There is no preview: {visible(error.message)}</Notice>;
  if (!plan) return <Notice>Working out what would run…</Notice>;
  const rows = { Reused: plan.reused, "Runs again": plan.runs, "May run again": plan.may_run };
  return (
    <Notice tone="paused">
      <div class="stack">
        <dl class="facts">
          {Object.entries(rows).map(([title, calls]) => (
            <div key={title}>
              <dt>{title}</dt>
              <dd>{names(calls)}</dd>
            </div>
          ))}
        </dl>
        <small class="muted">
          What may run again is reused if its input turns out the same. A node’s own code, outside its recorded calls,
          always runs.
        </small>
      </div>
    </Notice>
  );
}
