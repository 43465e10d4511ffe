import type { Action } from "../../api/types";
import { millis } from "../../lib/format";

export interface Bar {
  action: Action;
  /** Its place in the page, which the URL names it by. */
  index: number;
  start: number;
  end: number;
  children: Bar[];
  depth: number;
  /** Its last attempt had paused, so this one is no retry. */
  resumed: boolean;
}

export interface RunBars {
  run: string;
  start: number;
  end: number;
  bars: Bar[];
}

function flatten(bars: Bar[], depth: number): Bar[] {
  const ordered = bars.toSorted((a, b) => a.start - b.start || a.index - b.index);
  return ordered.flatMap((bar) => [{ ...bar, depth }, ...flatten(bar.children, depth + 1)]);
}

/** Actions come in the order in which they ended, so an attempt owns the children that no earlier attempt took. */
function nest(bars: Bar[]): Bar[] {
  const orphans = new Map<string | undefined, Bar[]>();
  for (const bar of bars) {
    const { address, parent } = bar.action;
    bar.children = orphans.get(address) ?? [];
    orphans.delete(address);
    orphans.set(parent, [...(orphans.get(parent) ?? []), bar]);
  }
  return flatten([...orphans.values()].flat(), 0);
}

/** Each run gets its own time scale, as days may pass between two. */
export function barsByRun(actions: Action[]): RunBars[] {
  const runs = new Map<string, Bar[]>();
  const outcomes = new Map<string, string>();
  for (const [index, action] of actions.entries()) {
    const resumed = outcomes.get(action.address) === "paused";
    outcomes.set(action.address, action.outcome);
    const bar = {
      action,
      index,
      resumed,
      start: millis(action.start),
      end: millis(action.end),
      children: [],
      depth: 0,
    };
    runs.set(action.run_id, [...(runs.get(action.run_id) ?? []), bar]);
  }
  return [...runs].map(([run, bars]) => ({
    run,
    start: Math.min(...bars.map((bar) => bar.start)),
    end: Math.max(...bars.map((bar) => bar.end)),
    bars: nest(bars),
  }));
}
