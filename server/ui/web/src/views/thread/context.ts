import type { Live } from "../../api/live";
import type { ServedGraph, Snapshot, ThreadEntry } from "../../api/types";
import type { Target } from "../../api/verbs";
import type { Route } from "../../lib/route";

/** What each of a thread's views is given. */
export interface ThreadView {
  route: Route;
  thread: ThreadEntry;
  /** The thread as it stands. */
  head: Snapshot;
  /** These two are missing when the server does not run the thread's graph. */
  graph?: ServedGraph;
  target?: Target;
  /** A run is queued or under way. */
  busy: boolean;
  live: Live;
}
