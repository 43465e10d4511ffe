import type { Live } from "../../api/live";
import type { Run, ServedGraph, Snapshot, ThreadEntry } from "../../api/types";
import type { Target } from "../../api/verbs";
import type { Route } from "../../lib/route";

/** "branch" is an edit at an earlier checkpoint. */
export type Verb = "edit" | "branch" | "fork" | "replay";

/** A dialog, with the checkpoint that it was opened at. */
export type Opened = { dialog: Verb; at: Snapshot } | { dialog: "run" | "signal" | "cancel" };

/** What each of a thread's views is given. */
export interface ThreadView {
  route: Route;
  thread: ThreadEntry;
  /** The thread as it stands. */
  head: Snapshot;
  /** These two are missing when the server does not run the thread's graph. */
  graph?: ServedGraph;
  target?: Target;
  /** The latest runs, newest first, and the one among them that is under way or next. */
  runs: Run[];
  active?: Run;
  /** A run is queued or under way. */
  busy: boolean;
  live: Live;
  /** Dialogs belong to the page, so they outlast whatever changes behind them. */
  open: (dialog: Opened | undefined) => void;
}

/** Reports whether a thread has no work left, so that new input gives up nothing. */
export function isAtRest({ status }: Snapshot): boolean {
  return status === "done" || status === "cancelled";
}
