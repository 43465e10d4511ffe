// The replies of the server. They mirror internal/wire/native.go.
import type { Json, JsonObject } from "../lib/json";

export type Status = "done" | "running" | "paused" | "failed" | "stopped" | "cancelled";
export type Outcome = "done" | "paused" | "held" | "failed" | "cancelled" | "cached" | "reused" | "expired";

export interface ThreadEntry {
  thread_id: string;
  graph: string;
  status: Status;
  metadata: JsonObject;
  questions: number;
  head: number;
  mail?: number;
  due?: string;
  error?: string;
  created_at: string;
  updated_at: string;
}

export interface ThreadPage {
  threads: ThreadEntry[];
  total: number;
}

export interface Hop {
  node: string;
  task: string;
}

export interface Question {
  id: string;
  path: Hop[];
  question: Json;
  schema?: Json;
  deadline?: string;
  default?: Json;
  rejected?: string;
  audience?: string[];
  excluded?: string[];
  for_others?: boolean;
}

export interface InboxPage {
  entries: { thread: ThreadEntry; questions: Question[]; answer_only?: boolean }[];
  total: number;
}

export interface Moment {
  id: number;
  parent?: number;
  branch: number;
  source: string;
  run_id: string;
  by?: string;
  time?: string;
  graph: string;
  path: Hop[];
  enclosing?: number;
  step: number;
  next: string[];
}

export interface HistoryPage {
  checkpoints: Moment[];
  next?: number;
}

export interface Write {
  field: string;
  op: string;
  key?: string;
  value?: Json;
}

export interface Task {
  id: string;
  node: string;
  item?: Json;
  outcome?: Outcome;
  error?: string;
  writes?: Write[];
  subgraphs?: Snapshot[];
}

export interface Snapshot {
  values: JsonObject;
  stored?: JsonObject;
  status: Status;
  questions: Question[];
  next: string[];
  tasks: Task[];
  error?: string;
  run_id: string;
  checkpoint: Moment;
  waits?: Wait[];
  signals?: Signal[];
  unread?: number;
  cancellation?: { reason?: string; by?: string; time: string };
}

export interface Wait {
  path: Hop[];
  topics?: string[];
  until?: string;
  error?: string;
}

export interface Signal {
  topic: string;
  value: Json;
  by?: string;
  time: string;
  rejected?: string;
}

export interface Change {
  path: string[];
  before?: Json;
  after?: Json;
}

export interface Diff {
  from: number;
  changes: Change[];
}

export interface Usage {
  input?: number;
  output?: number;
  cost?: number;
}

export interface Action {
  id: string;
  run_id: string;
  by?: string;
  kind: "task" | "do" | "graph" | "ask" | "sleep" | "receive" | "drain" | "first";
  name: string;
  path: Hop[];
  step: number;
  address: string;
  parent?: string;
  key: string;
  attempt: number;
  outcome: Outcome;
  error?: string;
  start: string;
  end: string;
  passed_on?: boolean;
  panic?: { function: string; file: string; line: number };
  item?: Json;
  arguments?: string;
  has_input?: boolean;
  input?: Json;
  value?: Json;
  writes?: Write[];
  notes?: JsonObject;
  usage?: Usage;
}

export interface RunTotals {
  run_id: string;
  start: string;
  end: string;
  actions: number;
  failed: number;
  reused: number;
  usage: Usage;
}

export interface TracePage {
  actions: Action[];
  total: number;
  runs: RunTotals[];
}

export interface Decision {
  id: string;
  path: Hop[];
  question?: Json;
  answer: Json;
  expired?: boolean;
  unused?: boolean;
  by?: string;
  time: string;
  run_id: string;
  next?: string;
  void?: boolean;
  error?: string;
}

export interface AnswerPage {
  answers: Decision[];
  total: number;
}

export type Reuse = "results" | "answers";

export interface PlannedCall {
  path: Hop[];
  kind: Action["kind"];
  name: string;
}

export interface Preview {
  reused: PlannedCall[];
  runs: PlannedCall[];
  may_run: PlannedCall[];
}

export interface Field {
  name: string;
  kind: "plain" | "list" | "keyed" | "map" | "sum" | "reduced";
  schema?: Json;
}

export interface Topic {
  name: string;
  schema?: Json;
}

export interface Topology {
  name: string;
  fields: Field[];
  nodes: { name: string; worker?: boolean; deferred?: boolean; subgraphs?: Topology[] }[];
  edges: { from: string; to: string; kind: "edge" | "route" | "join" | "send" | "goto" }[];
  topics?: Topic[];
  on_cancel?: string[];
}

export interface ServedGraph {
  graph_id: string;
  topology: Topology;
  /** The viewer may not edit or fork its threads, and may write only its inputs. */
  restricted?: boolean;
  inputs?: string[];
}

export interface Fault {
  path: string[];
  /** It completes a sentence that starts with the field's name. */
  message: string;
}

export interface Refusal {
  error: string;
  message: string;
  field?: string;
  interrupt_id?: string;
  faults?: Fault[];
}

export interface Run {
  run_id: string;
  thread_id: string;
  status: "pending" | "running" | "success" | "error" | "interrupted";
  error?: Refusal;
  /** Why a pending run was put off. */
  reason?: string;
  kwargs?: JsonObject;
  created_at: string;
  updated_at: string;
}
