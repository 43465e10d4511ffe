import type { Moment } from "../../api/types";

/** A line through a row, from a lane at its top (or its dot) to a lane at its bottom (or its dot). */
export interface Line {
  from?: number;
  to?: number;
  branch: number;
}

export interface Placed {
  moment: Moment;
  lane: number;
  lines: Line[];
  /** No checkpoint on the page comes from this one. */
  tip: boolean;
}

/** The first checkpoint of a subgraph hangs from the step that called it. */
function parentOf(moment: Moment): number | undefined {
  return (moment.path.length > 0 && moment.source === "input" ? moment.enclosing : moment.parent) || undefined;
}

/** Gives checkpoints, newest first, the lanes of a drawing like Git's. */
export function placeInLanes(moments: Moment[]): Placed[] {
  const lanes: ({ awaits: number; branch: number; nested: boolean } | undefined)[] = [];
  return moments.map((moment) => {
    const nested = moment.path.length > 0;
    const arriving = lanes.flatMap((lane, i) => (lane?.awaits === moment.id ? [i] : []));
    const free = lanes.findIndex((lane, i) => !lane && (i > 0 || !nested));
    const own = arriving.find((i) => lanes[i]?.nested === nested);
    const lane = own ?? (free >= 0 ? free : Math.max(lanes.length, nested ? 1 : 0));

    const lines: Line[] = lanes.flatMap((other, i) =>
      other ? [{ from: i, to: arriving.includes(i) ? undefined : i, branch: other.branch }] : [],
    );
    for (const i of arriving) lanes[i] = undefined;
    const awaits = parentOf(moment);
    if (awaits) {
      lanes[lane] = { awaits, branch: moment.branch, nested };
      lines.push({ to: lane, branch: moment.branch });
    }
    return { moment, lane, lines, tip: own === undefined };
  });
}
