import { isRejection } from "../../api/messages";
import type { Action, Outcome } from "../../api/types";
import { duration, usageText, visible } from "../../lib/format";
import { useReveal } from "../../lib/scroll";
import { rejects, summary } from "../../questions/verdict";
import { gistOf, isToolError, messageOf, titleOf } from "./story";
import { TraceDetails } from "./TraceDetails";
import type { Bar, RunBars } from "./waterfall";

export const outcomeNames: Record<Outcome, string> = {
  done: "Done",
  failed: "Failed",
  paused: "Paused",
  reused: "Reused",
  cached: "Cached",
  cancelled: "Cancelled",
  held: "Breakpoint",
  expired: "Expired",
};

/** Returns the tone and the name of an outcome that is worth a badge. */
function badgeOf(action: Action): [tone: string, name: string] | undefined {
  if (isToolError(action)) return isRejection(messageOf(action)) ? ["stopped", "Rejected"] : ["failed", "Error"];
  if (action.passed_on) return ["stopped", "Failed inside"];
  if (action.kind === "ask" && action.outcome === "paused") return ["paused", "Asked"];
  if (action.outcome !== "done") return [action.outcome, outcomeNames[action.outcome] ?? action.outcome];
  if (action.kind !== "ask") return undefined;
  const answer = action.value ?? null;
  return [rejects(answer) ? "stopped" : "done", summary(answer)];
}

interface Props {
  thread: string;
  bar: Bar;
  run: RunBars;
  open: boolean;
  onToggle: () => void;
}

export function TraceRow({ thread, bar, run, open, onToggle }: Props) {
  const { action } = bar;
  const share = (ms: number) => `${(100 * ms) / (run.end - run.start || 1)}%`;
  const [tone, outcome] = badgeOf(action) ?? [];
  const error = tone === "failed" ? (action.error ?? messageOf(action)?.text) : undefined;
  return (
    <div class="action">
      <button
        ref={useReveal<HTMLButtonElement>(open)}
        type="button"
        class="line"
        data-row
        aria-expanded={open}
        onClick={onToggle}
      >
        <span class="what" style={{ "--depth": Math.min(bar.depth, 8) }}>
          <strong>{visible(titleOf(action))}</strong>
          <small class="muted">{visible(gistOf(action))}</small>
          {action.attempt > 1 && action.kind !== "ask" && action.outcome !== "reused" && (
            <span class="badge">{bar.resumed ? "resumed" : `attempt ${action.attempt}`}</span>
          )}
          {outcome && <span class={`badge ${tone}`}>{outcome}</span>}
        </span>
        <span class="track">
          <span
            class={`span ${action.kind} ${tone === "failed" ? tone : action.outcome}`}
            style={{ left: share(bar.start - run.start), width: share(bar.end - bar.start) }}
          />
        </span>
        <small class="took muted">{bar.end > bar.start && duration(bar.end - bar.start)}</small>
        <small class={`remark ${error ? "mistake" : "muted"}`}>
          {visible(error?.slice(0, 200) ?? usageText(action.usage))}
        </small>
      </button>
      {open && <TraceDetails thread={thread} action={action} />}
    </div>
  );
}
