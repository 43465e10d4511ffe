import { apiPath } from "../../api/client";
import { topologyAt } from "../../api/graphs";
import type { Diff, Moment, Snapshot } from "../../api/types";
import { absolute, pathName, visible } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { amend, link, numberIn } from "../../lib/route";
import { Button, Panel } from "../../parts/basics";
import { Await } from "../../parts/states";
import { Tree } from "../../parts/Value";
import { Changes } from "./Changes";
import type { ThreadView, Verb } from "./context";
import { Elsewhere } from "./Trouble";

export function momentName(moment: Moment): string {
  return moment.next.length > 0 ? `Before ${visible(moment.next.join(", "))}` : "Finished";
}

/** The items that workers are about to get tell one step of a loop from the next. */
function Sent({ snapshot }: { snapshot: Snapshot }) {
  const sent = snapshot.tasks.filter((task) => task.item !== undefined);
  if (sent.length === 0) return null;
  return (
    <Tree
      value={Object.fromEntries(sent.map((task, i) => [`${task.node} ${i + 1} gets`, task.item ?? null]))}
      depth={0}
    />
  );
}

function Verbs({ view, snapshot }: { view: ThreadView; snapshot: Snapshot }) {
  const { thread, head, graph, busy, open } = view;
  if (!graph) return <Elsewhere to="replay, fork or edit from here" graph={thread.graph} />;
  if (graph.restricted) return <p class="muted">Only an admin can replay, fork or edit a thread of this graph.</p>;
  const current = snapshot.checkpoint.id === head.checkpoint.id;
  const editable = topologyAt(graph.topology, snapshot.checkpoint) !== undefined;
  // Only the head has what the step's tasks have done since its checkpoint.
  const begin = (verb: Verb) => open({ dialog: verb, at: current ? head : snapshot });
  return (
    <div class="row">
      <Button icon="replay" disabled={busy} onClick={() => begin("replay")}>
        Replay…
      </Button>
      <Button icon="fork" disabled={busy || !editable} onClick={() => begin("fork")}>
        Fork…
      </Button>
      <Button icon="edit" disabled={busy || !editable} onClick={() => begin(current ? "edit" : "branch")}>
        Edit…
      </Button>
      {!editable && (
        <small class="muted">Only a subgraph that its node declares in NodeConfig.Calls can be changed here.</small>
      )}
    </div>
  );
}

function Comparison({ view: { route, thread }, id }: { view: ThreadView; id: number }) {
  const base = numberIn(route, "base");
  const from = base === id ? 0 : base;
  const loaded = useLoad<Diff>(apiPath(["fermata", "threads", thread.thread_id, "diff"], { from, to: id }));
  const since = loaded.data?.from;
  const tools = (
    <a class="button quiet" href={amend(route, { base: base ? 0 : id, at: id })}>
      {base ? `Stop comparing with #${base}` : "Compare others with this"}
    </a>
  );
  return (
    <Panel title={since ? `Changes since #${since}` : "Changes"} tools={tools}>
      <Await loaded={loaded}>{({ changes }) => <Changes changes={changes} />}</Await>
    </Panel>
  );
}

export function Checkpoint({ view, id }: { view: ThreadView; id: number }) {
  const { thread_id: thread } = view.thread;
  const loaded = useLoad<Snapshot>(apiPath(["fermata", "threads", thread, "snapshot"], { checkpoint: id }));
  return (
    <div class="stack wide checkpoint">
      <Await loaded={loaded}>
        {(snapshot) => {
          const moment = snapshot.checkpoint;
          return (
            <>
              <Panel title={`#${id} · ${momentName(moment)}`}>
                <div class="stack">
                  <p class="muted">
                    {moment.path.length > 0 && `Inside ${visible(`${pathName(moment.path)} › ${moment.graph}`)} · `}
                    {moment.time && `${absolute(moment.time)} · `}
                    <a href={link(["threads", thread, "trace"], { run: moment.run_id })}>trace of its run</a>
                  </p>
                  <Sent snapshot={snapshot} />
                  <Verbs view={view} snapshot={snapshot} />
                </div>
              </Panel>
              <Comparison view={view} id={id} />
              <Panel title="State">
                <Tree value={snapshot.values} />
              </Panel>
            </>
          );
        }}
      </Await>
    </div>
  );
}
