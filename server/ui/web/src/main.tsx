import { render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { unauthorized } from "./api/client";
import { Graphs } from "./api/graphs";
import type { ServedGraph } from "./api/types";
import { guardClicks } from "./lib/aim";
import { useLoad } from "./lib/load";
import { link, type Route, useRoute } from "./lib/route";
import { useScrollMemory } from "./lib/scroll";
import { restoreTheme } from "./lib/theme";
import { Announcements, Await, announce, Empty } from "./parts/states";
import { GraphPage } from "./views/GraphPage";
import { Inbox } from "./views/Inbox";
import { SignIn } from "./views/SignIn";
import { Threads } from "./views/Threads";
import { TopBar } from "./views/TopBar";
import { ThreadPage } from "./views/thread/ThreadPage";

function View({ route }: { route: Route }) {
  const [failure, reset] = useErrorBoundary();
  const [section = "threads", id] = route.path;
  useScrollMemory(route);
  useEffect(reset, [link(route.path)]);

  if (!failure) {
    if (section === "threads") return id ? <ThreadPage key={id} id={id} route={route} /> : <Threads route={route} />;
    if (section === "inbox") return <Inbox route={route} />;
    if (section === "graphs") return <GraphPage route={route} />;
  }
  return (
    <Empty icon="warn" title={failure ? "This view could not be drawn" : "There is no such page"}>
      {failure && <p role="alert">{String(failure)}</p>}
      <a href={link(["threads"])}>Go to the threads</a>
    </Empty>
  );
}

function Inspector() {
  const route = useRoute();
  return (
    <Await loaded={useLoad<ServedGraph[]>("fermata/graphs")}>
      {(graphs) => (
        <Graphs.Provider value={graphs}>
          <TopBar section={route.path[0] ?? "threads"} />
          <main>
            <View route={route} />
          </main>
          <Announcements />
        </Graphs.Provider>
      )}
    </Await>
  );
}

function App() {
  const [locked, setLocked] = useState(false);
  useEffect(() => addEventListener(unauthorized, () => setLocked(true)), []);
  return locked ? <SignIn onDone={() => setLocked(false)} /> : <Inspector />;
}

restoreTheme();
guardClicks(() =>
  announce("That question had moved under the pointer, so nothing was done. Read it, and click again."),
);
render(<App />, document.getElementById("app") ?? document.body);
