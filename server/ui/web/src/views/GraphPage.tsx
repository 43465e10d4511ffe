import { useContext } from "preact/hooks";
import { Graphs, inputFields } from "../api/graphs";
import type { ServedGraph } from "../api/types";
import { startThread } from "../api/verbs";
import { Field } from "../forms/Field";
import { Form } from "../forms/Form";
import { InputFields, inputOf } from "../forms/InputFields";
import { shapeOf } from "../forms/schema";
import { GraphView } from "../graph/GraphView";
import { visible } from "../lib/format";
import type { Json, JsonObject } from "../lib/json";
import { forget, useKept } from "../lib/kept";
import { useAction } from "../lib/load";
import { go, link, type Route, useTitle } from "../lib/route";
import { Button, Panel } from "../parts/basics";
import { Empty, ErrorNotice } from "../parts/states";

const nameShape = shapeOf({ type: "string", description: "Leave it blank for a random one." });

function StartForm({ graph, open }: { graph: ServedGraph; open?: string }) {
  const draft = ["draft", "start", graph.graph_id];
  const [entered = {}, setEntered] = useKept<JsonObject>(draft);
  const [name, setName] = useKept<Json>([...draft, "name"]);
  const { busy, error, run } = useAction();
  const fields = inputFields(graph);
  const start = async () => {
    const id = String(name ?? "").trim();
    if (id === "." || id === "..") throw new Error(`“${id}” cannot be part of a URL. Choose another ID.`);
    const thread = await startThread(graph, id, inputOf(fields, entered));
    forget(draft);
    go(link(["threads", thread], { open }));
  };
  return (
    <Panel title="Start a run">
      <Form draft={draft} error={error} onSubmit={() => run(start)}>
        <InputFields fields={fields} entered={entered} onChange={setEntered} />
        <Field path={["#id"]} label="Thread ID" shape={nameShape} value={name} onChange={setName} required={false} />
        <ErrorNotice error={error} />
        <Button tone="primary" icon="play" disabled={busy}>
          Start
        </Button>
      </Form>
    </Panel>
  );
}

export function GraphPage({ route }: { route: Route }) {
  const graphs = useContext(Graphs);
  const wanted = route.path[1] ?? graphs[0]?.graph_id;
  const graph = graphs.find(({ graph_id }) => graph_id === wanted);
  useTitle(wanted ?? "Graphs");
  return (
    <div class="page">
      <header class="title">
        <h1>Graphs</h1>
      </header>
      {graphs.length > 0 && (
        <nav class="tabs" aria-label="Graphs">
          {graphs.map(({ graph_id: id }) => (
            <a key={id} href={link(["graphs", id])} aria-current={id === wanted ? "page" : undefined}>
              {visible(id)}
            </a>
          ))}
        </nav>
      )}
      {graph ? (
        <div class="split" key={wanted}>
          <StartForm graph={graph} open={route.query.get("open") ?? undefined} />
          <GraphView topology={graph.topology} route={route} />
        </div>
      ) : (
        <Empty icon="graph" title={graphs.length > 0 ? "There is no such graph" : "This server runs no graphs"}>
          {graphs.length === 0 && (
            <p>
              It reads the threads in a store. To draw and run a graph, open the inspector of the program that serves
              it.
            </p>
          )}
        </Empty>
      )}
    </div>
  );
}
