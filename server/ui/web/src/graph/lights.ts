import type { Live } from "../api/live";
import type { Moment, Snapshot } from "../api/types";
import { nodeKey } from "./layout";

export type Light = "done" | "next" | "paused" | "failed" | "running";

/** Says how each node stands. A subgraph's nodes are keyed by path and also by graph, as one node may call several. */
export type Lights = Map<string, Light>;

export function lightKey(graph: string, node: string): string {
  return `${graph}\n${node}`;
}

/** Marks what has run since the latest input, going up the current branch. */
function markPast(lights: Lights, history: Moment[]): void {
  const byId = new Map(history.map((moment) => [moment.id, moment]));
  for (const moment of history) {
    const parent = moment.source === "step" ? byId.get(moment.parent ?? 0) : undefined;
    const above = moment.path.map((hop) => hop.node);
    for (const node of parent?.next ?? []) lights.set(lightKey(moment.graph, nodeKey([...above, node])), "done");
    if (moment.source === "input" && above.length === 0) break;
  }
}

function markStep(lights: Lights, snapshot: Snapshot, ready: Light | undefined): void {
  const { graph, path } = snapshot.checkpoint;
  for (const task of snapshot.tasks) {
    const key = lightKey(graph, nodeKey([...path.map((hop) => hop.node), task.node]));
    const light =
      task.outcome === "done" || task.outcome === "failed" || task.outcome === "paused" ? task.outcome : ready;
    const known = lights.get(key);
    if (light && (known === undefined || known === "done" || light === "failed")) lights.set(key, light);
    for (const subgraph of task.subgraphs ?? []) markStep(lights, subgraph, ready);
  }
}

/** Streamed tasks are ahead of the snapshot, which stands in for them when a run streams none. */
export function lightsOf(snapshot: Snapshot, history: Moment[], live: Live): Lights {
  const lights: Lights = new Map();
  markPast(lights, history);
  markStep(lights, snapshot, live.running.size > 0 ? undefined : snapshot.status === "running" ? "running" : "next");
  for (const path of live.running.values()) lights.set(nodeKey(path), "running");
  return lights;
}
