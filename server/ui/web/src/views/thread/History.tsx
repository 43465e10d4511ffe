import { useEffect, useState } from "preact/hooks";
import { apiPath } from "../../api/client";
import type { HistoryPage, Moment } from "../../api/types";
import { Form } from "../../forms/Form";
import { pathName, visible, words } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { amend, go, numberIn, type Route, replace } from "../../lib/route";
import { useReveal } from "../../lib/scroll";
import { Button, Panel } from "../../parts/basics";
import { Await } from "../../parts/states";
import { Checkpoint, momentName } from "./Checkpoint";
import type { ThreadView } from "./context";
import { type Placed, placeInLanes } from "./lanes";

const pageSize = 100;
const rowHeight = 48;
const colours = 5;

interface LaneProps {
  placed: Placed;
  lanes: number;
  colourOf: (branch: number) => string;
}

function Lanes({ placed: { moment, lane, lines }, lanes, colourOf }: LaneProps) {
  const gap = Math.min(16, 120 / lanes);
  const x = (i: number) => 8 + i * gap;
  const middle = rowHeight / 2;
  return (
    <svg class="lanes" width={x(lanes - 1) + 8} height={rowHeight} aria-hidden="true">
      {lines.map(({ from, to, branch }, i) => {
        const start = from === undefined ? `M${x(lane)},${middle}` : `M${x(from)},0`;
        const end = to === undefined ? `Q${x(from ?? lane)},${middle} ${x(lane)},${middle}` : `V${rowHeight}`;
        return <path key={i} class={colourOf(branch)} d={start + end} />;
      })}
      <circle
        class={`${colourOf(moment.branch)} ${moment.path.length > 0 ? "hollow" : ""}`}
        cx={x(lane)}
        cy={middle}
        r={4.5}
      />
    </svg>
  );
}

/** Numbers the calls of one subgraph that a step makes side by side, by checkpoint. A lone call gets none. */
function callNumbers(moments: Moment[]): Map<number, number> {
  const numbers = new Map<number, number>();
  const counts = new Map<string, number>();
  const siteOf = ({ enclosing, path, graph }: Moment) => `${enclosing} ${pathName(path)} ${graph}`;
  const nested = moments.filter(({ path }) => path.length > 0).reverse();
  for (const moment of nested) {
    const inherited = numbers.get(moment.parent ?? 0);
    const next = (counts.get(siteOf(moment)) ?? 0) + 1;
    if (inherited === undefined) counts.set(siteOf(moment), next);
    numbers.set(moment.id, inherited ?? next);
  }
  for (const moment of nested) if ((counts.get(siteOf(moment)) ?? 0) < 2) numbers.delete(moment.id);
  return numbers;
}

function subtitle(moment: Moment, parent: Moment | undefined, call: number | undefined): string {
  const within =
    moment.path.length > 0 ? `in ${pathName(moment.path)} › ${moment.graph}${call ? `, call ${call}` : ""}` : "";
  const origin = moment.source === "step" ? parent && `after ${parent.next.join(", ")}` : "";
  return visible(
    [
      `Step ${moment.step.toLocaleString("en")}`,
      within || origin,
      moment.source !== "step" && moment.by && `by ${moment.by}`,
    ]
      .filter(Boolean)
      .join(" · "),
  );
}

function Rows({ view: { route, head }, moments, selected }: { view: ThreadView; moments: Moment[]; selected: number }) {
  const rows = placeInLanes(moments);
  const lanes = Math.max(...rows.map((row) => row.lane)) + 1;
  const branches = [...new Set([0, ...moments.map((moment) => moment.branch).reverse()])];
  const colourOf = (branch: number) => `branch-${branches.indexOf(branch) % colours}`;
  const byId = new Map(moments.map((moment) => [moment.id, moment]));
  const calls = callNumbers(moments);
  const reveal = useReveal<HTMLAnchorElement>(byId.has(selected) && numberIn(route, "at"));
  const newestPage = numberIn(route, "before") === 0;
  return (
    <div class="moments">
      {rows.map((placed) => {
        const { moment } = placed;
        const current = moment.id === head.checkpoint.id;
        return (
          <a
            key={moment.id}
            ref={moment.id === selected ? reveal : undefined}
            data-row
            data-branch={moment.branch}
            href={amend(route, { at: moment.id })}
            aria-current={moment.id === selected}
          >
            <Lanes placed={placed} lanes={lanes} colourOf={colourOf} />
            <span class="name">
              <strong>{momentName(moment)}</strong>
              <small class="muted">{subtitle(moment, byId.get(moment.parent ?? 0), calls.get(moment.id))}</small>
            </span>
            {moment.source !== "step" && <span class="badge">{words(moment.source)}</span>}
            {current && <span class="badge running">Current</span>}
            {newestPage && placed.tip && !current && moment.path.length === 0 && <span class="badge">Old branch</span>}
            <small class="muted">#{moment.id}</small>
          </a>
        );
      })}
    </div>
  );
}

/** A page is named by the record that it starts before, so its link stays good as the thread grows. */
function Paging({ view: { route, thread }, page }: { view: ThreadView; page: HistoryPage }) {
  const [wanted, setWanted] = useState("");
  const before = numberIn(route, "before");
  if (before === 0 && !page.next) return null;
  const startAt = (id: number, at?: number) => go(amend(route, { before: id < thread.head ? id + 1 : 0, at }));
  const span = Math.max(before - (page.checkpoints.at(-1)?.id ?? 0), pageSize);
  return (
    <Form class="pager" onEnter onSubmit={() => startAt(Number(wanted))}>
      <input
        aria-label="Go to checkpoint"
        placeholder="Go to #"
        inputMode="numeric"
        pattern="[0-9]{1,15}"
        required
        value={wanted}
        onInput={(event) => setWanted(event.currentTarget.value)}
      />
      <Button disabled={before === 0} onClick={() => startAt(thread.head)}>
        Newest
      </Button>
      <Button disabled={before === 0} onClick={() => startAt(before - 1 + span)}>
        Newer
      </Button>
      <Button disabled={!page.next} onClick={() => startAt((page.next ?? 0) - 1)}>
        Older
      </Button>
    </Form>
  );
}

/** A link may name a checkpoint that is on an older page, or inside a subgraph. This turns to where it is. */
function widenTo(route: Route, page: HistoryPage | undefined): void {
  const at = numberIn(route, "at");
  if (!page || at === 0 || page.checkpoints.some(({ id }) => id === at)) return;
  if (page.next && at < page.next) replace(amend(route, { before: at + 1 }));
  else if (!route.query.has("subgraphs")) replace(amend(route, { subgraphs: true }));
}

export function History(view: ThreadView) {
  const { route, thread, head } = view;
  const subgraphs = route.query.has("subgraphs");
  const query = { all_branches: true, subgraphs, before: numberIn(route, "before"), limit: pageSize };
  const loaded = useLoad<HistoryPage>(apiPath(["fermata", "threads", thread.thread_id, "history"], query), {
    version: thread.head,
  });
  const selected = numberIn(route, "at") || (query.before && loaded.data?.checkpoints[0]?.id) || head.checkpoint.id;
  useEffect(() => widenTo(route, loaded.data), [loaded.data !== undefined, selected]);
  const toggle = (
    <label class="row muted">
      <input
        type="checkbox"
        checked={subgraphs}
        onChange={() => replace(amend(route, { subgraphs: !subgraphs, at: 0 }))}
      />
      Inside subgraphs
    </label>
  );
  return (
    <div class="split history">
      <Panel title="Checkpoints" tools={toggle} class="flush">
        <Await loaded={loaded}>
          {(page) => (
            <>
              <Rows view={view} moments={page.checkpoints} selected={selected} />
              <Paging view={view} page={page} />
            </>
          )}
        </Await>
      </Panel>
      <Checkpoint key={selected} view={view} id={selected} />
    </div>
  );
}
