import type { Action, Outcome } from "../../api/types";
import { absolute, duration, pathName, usageText, visible } from "../../lib/format";
import type { JsonObject } from "../../lib/json";
import { Notice } from "../../parts/states";
import { Text } from "../../parts/Text";
import { Tree } from "../../parts/Value";
import type { Bar, RunBars } from "./waterfall";

export const outcomeNames: Record<Outcome, string> = {
  done: "Done",
  failed: "Failed",
  paused: "Waiting",
  reused: "Reused",
  cached: "Cached",
  cancelled: "Cancelled",
  held: "Breakpoint",
  expired: "Expired",
};

const kindNames = { task: "node", do: "call", graph: "subgraph", ask: "question" };

function Details({ action }: { action: Action }) {
  const valueName = action.kind !== "ask" ? "result" : action.outcome === "paused" ? "question" : "answer";
  const writes = action.writes?.map(({ op, field, key, value }, i) => [
    `${i + 1}. ${op} ${field}${key ? `[${key}]` : ""}`,
    value ?? null,
  ]);
  const facts: JsonObject = {
    ...(action.value !== undefined && { [valueName]: action.value }),
    ...(writes && { writes: Object.fromEntries(writes) }),
    ...(action.notes && { notes: action.notes }),
    where: `${pathName(action.path)}, step ${action.step}`,
    started: absolute(action.start),
    "idempotency key": action.key,
  };
  return (
    <div class="stack details">
      {action.error && (
        <Notice tone="failed">
          <Text text={action.error} />
        </Notice>
      )}
      {action.outcome === "reused" && (
        <p class="muted">This had finished before, so its record was returned and nothing ran.</p>
      )}
      <Tree value={facts} depth={action.writes ? 1 : 3} />
    </div>
  );
}

export function TraceRow({
  bar,
  run,
  open,
  onToggle,
}: {
  bar: Bar;
  run: RunBars;
  open: boolean;
  onToggle: () => void;
}) {
  const { action } = bar;
  const share = (ms: number) => `${(100 * ms) / (run.end - run.start || 1)}%`;
  const tool = action.notes?.["gen_ai.tool.name"];
  const answered = action.kind === "ask" && action.outcome === "done";
  return (
    <div class="action">
      <button type="button" data-row aria-expanded={open} onClick={onToggle}>
        <span class="what" style={{ "--depth": Math.min(bar.depth, 8) }}>
          <strong>{visible(action.name || kindNames[action.kind])}</strong>
          <small class="muted">
            {typeof tool === "string"
              ? visible(tool)
              : action.kind === "task"
                ? `step ${action.step.toLocaleString("en")}`
                : action.name && kindNames[action.kind]}
          </small>
          {action.attempt > 1 && action.kind !== "ask" && action.outcome !== "reused" && (
            <span class="badge">attempt {action.attempt}</span>
          )}
          {(answered || action.outcome !== "done") && (
            <span class={`badge ${action.outcome}`}>{answered ? "Answered" : outcomeNames[action.outcome]}</span>
          )}
        </span>
        <span class="track">
          <span
            class={`span ${action.kind} ${action.outcome}`}
            style={{ left: share(bar.start - run.start), width: share(bar.end - bar.start) }}
          />
        </span>
        <small class="took muted">{bar.end > bar.start && duration(bar.end - bar.start)}</small>
        <small class={`remark ${action.error ? "mistake" : "muted"}`}>
          {visible(action.error ?? usageText(action.usage))}
        </small>
      </button>
      {open && <Details action={action} />}
    </div>
  );
}
