import { apiPath } from "../../api/client";
import type { RunTotals, TracePage } from "../../api/types";
import { absolute, cost, count, duration, millis, usageText } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { amend, go, numberIn, type Route, replace } from "../../lib/route";
import { Panel } from "../../parts/basics";
import { offsetIn, Pager } from "../../parts/Pager";
import { Await, Empty } from "../../parts/states";
import type { ThreadView } from "./context";
import { Running } from "./Running";
import { isPlumbing } from "./story";
import { outcomeNames, TraceRow } from "./TraceRow";
import { barsByRun, type RunBars } from "./waterfall";

const pageSize = 200;

function Totals({ runs }: { runs: RunTotals[] }) {
  const sum = (of: (run: RunTotals) => number | undefined) =>
    runs.reduce((total, run) => total + Number(String(of(run) ?? 0)), 0);
  const [input, output, spent] = [
    sum((run) => run.usage.input),
    sum((run) => run.usage.output),
    sum((run) => run.usage.cost),
  ];
  const figures = {
    "Working time": duration(sum((run) => millis(run.end) - millis(run.start))),
    Actions: sum((run) => run.actions),
    Failed: sum((run) => run.failed),
    Reused: sum((run) => run.reused),
    "Tokens in / out": input + output > 0 ? `${input.toLocaleString("en")} / ${output.toLocaleString("en")}` : "–",
    Cost: spent > 0 ? cost({ cost: spent }) : "–",
  };
  return (
    <dl class="totals">
      {Object.entries(figures).map(([name, figure]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{figure.toLocaleString("en")}</dd>
        </div>
      ))}
    </dl>
  );
}

function Filters({ route, runs, folded }: { route: Route; runs: RunTotals[]; folded: number }) {
  const all = route.query.has("all");
  const bound = (name: string) => ({
    value: route.query.get(name) ?? "",
    onChange: (event: Event) =>
      go(amend(route, { [name]: (event.currentTarget as HTMLSelectElement).value, page: 0, action: 0 })),
  });
  return (
    <search class="filters">
      <select aria-label="Run" {...bound("run")}>
        <option value="">All runs</option>
        {runs.map((run, i) => (
          <option key={run.run_id} value={run.run_id}>
            Run {i + 1} · {count(run.actions, "action")}
          </option>
        ))}
      </select>
      <select aria-label="Outcome" {...bound("outcome")}>
        <option value="">Any outcome</option>
        {Object.entries(outcomeNames).map(([outcome, name]) => (
          <option key={outcome} value={outcome}>
            {name}
          </option>
        ))}
      </select>
      {folded > 0 && (
        <label class="row muted">
          <input type="checkbox" checked={all} onChange={() => replace(amend(route, { all: !all }))} />
          Show {count(folded, "internal call")}
        </label>
      )}
    </search>
  );
}

function Waterfall({ thread, route, run, runs }: { thread: string; route: Route; run: RunBars; runs: RunTotals[] }) {
  const place = runs.findIndex(({ run_id }) => run_id === run.run);
  const totals = runs[place];
  const opened = numberIn(route, "action") - 1;
  const bars = run.bars.filter((bar) => route.query.has("all") || bar.index === opened || !isPlumbing(bar.action));
  const summary = totals && [
    absolute(totals.start),
    duration(millis(totals.end) - millis(totals.start)),
    usageText(totals.usage),
  ];
  return (
    <Panel
      title={`Run ${place + 1}`}
      tools={<small class="muted">{summary?.filter(Boolean).join(" · ")}</small>}
      class="flush"
    >
      {bars.map((bar) => (
        <TraceRow
          key={bar.index}
          thread={thread}
          bar={bar}
          run={run}
          open={bar.index === opened}
          onToggle={() => replace(amend(route, { action: bar.index === opened ? 0 : bar.index + 1 }))}
        />
      ))}
    </Panel>
  );
}

export function Trace({ route, thread, head }: ThreadView) {
  const [run_id, outcome] = ["run", "outcome"].map((name) => route.query.get(name) ?? "");
  const query = { run_id, outcome, limit: pageSize, offset: offsetIn(route, pageSize) };
  const loaded = useLoad<TracePage>(apiPath(["fermata", "threads", thread.thread_id, "trace"], query), {
    version: thread.head,
  });
  return (
    <Await loaded={loaded}>
      {({ actions, total, runs }) => (
        <>
          <Totals runs={runs.filter((run) => !run_id || run.run_id === run_id)} />
          <Filters route={route} runs={runs} folded={actions.filter(isPlumbing).length} />
          <Running head={head} />
          {total === 0 && head.status !== "running" && (
            <Empty icon="clock" title={runs.length > 0 ? "No action matches" : "No action has ended yet"} />
          )}
          {barsByRun(actions).map((run) => (
            <Waterfall key={run.run} thread={thread.thread_id} route={route} run={run} runs={runs} />
          ))}
          <Pager route={route} size={pageSize} total={total} />
        </>
      )}
    </Await>
  );
}
