import { useMemo, useState } from "preact/hooks";
import type { Topology } from "../api/types";
import { visible } from "../lib/format";
import { amend, type Route, replace } from "../lib/route";
import { Button, Panel } from "../parts/basics";
import { arrange, type Drawing, end, type PlacedNode, start } from "./layout";
import { type Light, type Lights, lightKey } from "./lights";

const meanings: Record<Light, string> = {
  running: "running",
  paused: "waiting",
  failed: "failed",
  next: "next",
  done: "done",
};

interface Scene {
  lights?: Lights;
  toggle: (key: string) => void;
}

/** A stream does not say which of a node's subgraphs a task is in, but the snapshot knows which have work. */
function lightOf(node: PlacedNode, graph: string, siblings: Drawing[], lights?: Lights): Light | undefined {
  const own = lights?.get(lightKey(graph, node.key));
  const twins = siblings.filter(({ nodes }) => nodes.some(({ key }) => key === node.key));
  return (twins.length < 2 && lights?.get(node.key)) || own;
}

function NodeShape({ node, light, scene }: { node: PlacedNode; light?: Light; scene: Scene }) {
  const { width, height, name, caption, inside } = node;
  const terminal = name === start || name === end;
  const middle = terminal ? 12 : 19;
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    scene.toggle(node.key);
  };
  const button = node.expandable && {
    role: "button" as const,
    tabindex: 0,
    "aria-expanded": inside.length > 0,
    onClick: () => scene.toggle(node.key),
    onKeyDown,
  };
  return (
    <g transform={`translate(${node.x},${node.y})`}>
      <g
        class={`node ${terminal ? "terminal" : ""} ${light ?? ""} ${inside.length > 0 ? "open" : ""}`}
        data-node={node.key}
        {...button}
      >
        <title>{visible(light ? `${name}: ${meanings[light]}` : name)}</title>
        <rect width={width} height={height} rx={terminal ? 12 : 9} />
        <text x={width / 2} y={caption ? 17 : middle}>
          {terminal ? name.replaceAll("_", "") : visible(name)}
        </text>
        {caption && (
          <text class="caption" x={width / 2} y={34}>
            {caption}
          </text>
        )}
        {node.expandable && <path d={inside.length > 0 ? `M${width - 24},24h10` : `M${width - 24},24h10m-5,-5v10`} />}
      </g>
      {inside.map((drawing, i) => (
        <g key={i} transform={`translate(${drawing.x},${drawing.y})`}>
          {inside.length > 1 && (
            <text class="graph-name" x={drawing.width / 2} y={-6}>
              {visible(drawing.name)}
            </text>
          )}
          <Shapes drawing={drawing} siblings={inside} scene={scene} />
        </g>
      ))}
    </g>
  );
}

function Shapes({ drawing, siblings, scene }: { drawing: Drawing; siblings: Drawing[]; scene: Scene }) {
  return (
    <>
      {drawing.edges.map((edge, i) => (
        <path key={i} class={`link ${edge.kind}`} d={edge.path} marker-end="url(#arrow)" />
      ))}
      {drawing.nodes.map((node) => (
        <NodeShape
          key={node.key}
          node={node}
          light={lightOf(node, drawing.name, siblings, scene.lights)}
          scene={scene}
        />
      ))}
    </>
  );
}

/** Draws a graph. The URL holds which subgraphs are expanded. */
export function GraphView({ topology, lights, route }: { topology: Topology; lights?: Lights; route: Route }) {
  const listed = route.query.get("open") ?? "";
  const open = listed.split("\n").filter(Boolean);
  const drawing = useMemo(() => arrange(topology, (key) => open.includes(key)), [topology, listed]);
  const [zoom, setZoom] = useState<number>();
  const toggle = (key: string) => {
    const next = open.includes(key) ? open.filter((other) => other !== key) : [...open, key];
    replace(amend(route, { open: next.join("\n") }));
  };
  const tools = (
    <>
      {zoom && (
        <Button tone="quiet" onClick={() => setZoom(undefined)}>
          Fit
        </Button>
      )}
      <Button icon="minus" label="Zoom out" tone="quiet" onClick={() => setZoom(Math.max((zoom ?? 1) / 1.25, 0.1))} />
      <Button icon="plus" label="Zoom in" tone="quiet" onClick={() => setZoom(Math.min((zoom ?? 1) * 1.25, 4))} />
    </>
  );
  const { width, height } = drawing;
  return (
    <Panel title="Graph" tools={tools} class="graph">
      <div class="canvas">
        <svg
          class={zoom ? "" : "fit"}
          viewBox={`0 0 ${width} ${height}`}
          width={width * (zoom ?? 1)}
          height={height * (zoom ?? 1)}
        >
          <title>The graph {visible(topology.name)}</title>
          <marker id="arrow" viewBox="0 0 8 8" refX="7.5" refY="4" markerWidth="6" markerHeight="6" orient="auto">
            <path d="M0,0.5L8,4L0,7.5z" />
          </marker>
          <Shapes drawing={drawing} siblings={[]} scene={{ lights, toggle }} />
        </svg>
      </div>
      <footer class="legend">
        {lights &&
          Object.entries(meanings).map(([light, meaning]) => (
            <span key={light} class={`status ${light}`}>
              {meaning}
            </span>
          ))}
        <span class="dashed">chosen at run time</span>
      </footer>
    </Panel>
  );
}
