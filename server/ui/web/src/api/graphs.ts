import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Field, Moment, ServedGraph, ThreadEntry, Topology } from "./types";

/** The graphs that the server runs. With none, the inspector only reads. */
export const Graphs = createContext<ServedGraph[]>([]);

export function useGraphOf(thread: ThreadEntry): ServedGraph | undefined {
  const graphs = useContext(Graphs);
  return (
    graphs.find((graph) => graph.graph_id === thread.metadata.graph_id) ??
    graphs.find((graph) => graph.topology.name === thread.graph)
  );
}

/** Returns the fields that the viewer may give a run. */
export function inputFields({ topology: { fields }, restricted, inputs = [] }: ServedGraph): Field[] {
  return restricted ? fields.filter(({ name }) => inputs.includes(name)) : fields;
}

/** Finds the graph that a checkpoint belongs to, if its callers declare it. */
export function topologyAt(root: Topology, checkpoint: Moment): Topology | undefined {
  let candidates = [root];
  for (const hop of checkpoint.path) {
    candidates = candidates.flatMap(({ nodes }) => nodes.find((node) => node.name === hop.node)?.subgraphs ?? []);
  }
  return candidates.find((topology) => topology.name === checkpoint.graph);
}
