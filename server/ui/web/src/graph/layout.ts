import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from "@dagrejs/dagre";
import type { Topology } from "../api/types";

export const start = "__start__";
export const end = "__end__";

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface PlacedNode extends Box {
  name: string;
  /** Names the node by its path, the same way as nodeKey. */
  key: string;
  caption: string;
  expandable: boolean;
  /** Its subgraphs, if it is expanded, each placed relative to it. */
  inside: (Drawing & Box)[];
}

export interface Drawing {
  name: string;
  width: number;
  height: number;
  nodes: PlacedNode[];
  edges: { path: string; kind: string }[];
}

/** Node names hold no slash, as that is what joins them in breakpoints too. */
export function nodeKey(path: string[]): string {
  return path.join("/");
}

const padding = 14;
export const titleHeight = 44;
const graphNameHeight = 20;

/** Text is monospaced, and a wide character takes two places. */
function textWidth(text: string, perPlace: number): number {
  return perPlace * [...text].reduce((places, character) => places + (character > "\u10ff" ? 2 : 1), 0);
}

function captionOf(node: Topology["nodes"][number]): string {
  const graphs = node.subgraphs ?? [];
  const calls = graphs.length > 1 ? `${graphs.length} subgraphs` : graphs.length === 1 && "subgraph";
  return [node.worker && "per item", node.deferred && "deferred", calls].filter(Boolean).join(" · ");
}

function measure(node: Topology["nodes"][number], above: string[], isOpen: (key: string) => boolean): PlacedNode {
  const path = [...above, node.name];
  const subgraphs = node.subgraphs ?? [];
  const caption = captionOf(node);
  const expandable = subgraphs.length > 0;
  const title = Math.max(textWidth(node.name, 8), textWidth(caption, 6.2), 64) + (expandable ? 76 : 36);
  const top = titleHeight + (subgraphs.length > 1 ? graphNameHeight : 0);
  let right = padding;
  const inside = (isOpen(nodeKey(path)) ? subgraphs : []).map((subgraph) => {
    const drawing = { ...arrange(subgraph, isOpen, path), x: right, y: top };
    right += drawing.width + padding;
    return drawing;
  });
  const width = Math.max(title, right);
  for (const drawing of inside) drawing.x += (width - right) / 2;
  const height = Math.max(caption ? titleHeight + 4 : 38, ...inside.map((drawing) => top + drawing.height + padding));
  return { name: node.name, key: nodeKey(path), caption, expandable, inside, width, height, x: 0, y: 0 };
}

/** Curves through the corners of a polyline. */
function curve(points: Point[]): string {
  const at = (point: Point) => `${point.x.toFixed(1)},${point.y.toFixed(1)}`;
  return points
    .map((point, i) => {
      const next = points[i + 1];
      if (i === 0) return `M${at(point)}`;
      if (!next) return "";
      const target = i + 2 < points.length ? { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 } : next;
      return `Q${at(point)} ${at(target)}`;
    })
    .join("");
}

function loop({ x, y, width, height }: Box): string {
  return `M${x + width},${y + height / 2 - 9}c30,-14 30,32 0,18`;
}

/** Lays out each expanded subgraph by itself, and then as one large node of the graph around it. */
export function arrange(topology: Topology, isOpen: (key: string) => boolean, above: string[] = []): Drawing {
  const deadEnds = topology.nodes.filter(({ name }) => !topology.edges.some((edge) => edge.from === name));
  const links = [...topology.edges, ...deadEnds.map(({ name }) => ({ from: name, to: end, kind: "edge" }))];
  const terminals = [start, end].filter((name) => links.some((link) => link.from === name || link.to === name));
  const nodes = [
    ...terminals.map((name) => ({ ...measure({ name }, above, isOpen), width: 58, height: 24 })),
    ...topology.nodes.map((node) => measure(node, above, isOpen)),
  ];

  // Nodes go by number, as the library keeps them in plain objects.
  const ids = new Map(nodes.map((node, i) => [node.name, `n${i}`]));
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({ ranksep: above.length > 0 ? 30 : 44, nodesep: 28, edgesep: 24, marginx: 8, marginy: 6 });
  for (const [i, { width, height }] of nodes.entries()) graph.setNode(`n${i}`, { width, height });
  for (const { from, to, kind } of links) {
    const [source, target] = [ids.get(from), ids.get(to)];
    if (source && target) graph.setEdge(source, target, { kind });
  }
  layout(graph);

  for (const [i, node] of nodes.entries()) {
    const { x = 0, y = 0 } = graph.node(`n${i}`);
    Object.assign(node, { x: x - node.width / 2, y: y - node.height / 2 });
  }
  const edges = graph.edges().map((edge) => {
    const { points = [], kind } = graph.edge(edge);
    const looped = edge.v === edge.w ? nodes[Number(edge.v.slice(1))] : undefined;
    return { kind: String(kind), path: looped ? loop(looped) : curve(points) };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { name: topology.name, width, height, nodes, edges };
}
