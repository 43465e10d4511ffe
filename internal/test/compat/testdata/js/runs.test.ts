// Runs, streams and time travel through @langchain/langgraph-sdk.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@langchain/langgraph-sdk";
import { apiUrl, client, collect, input, newThread, only, patience, type State, say, steer } from "./setup";

const finished = { log: ["in", "first", "last"] };

const wait = async (...args: Parameters<typeof client.runs.wait>) => (await client.runs.wait(...args)) as State;

const dataOf = <T>(parts: { event: string; data: unknown }[], event: string) =>
  parts.filter((part) => part.event === event).map((part) => part.data as T);

/** Starts a run, and returns its ID once its first node has finished. */
async function startHeld(thread: string) {
  const { run_id } = await client.runs.create(thread, "held", { input, streamMode: "updates" });
  for await (const { event } of client.runs.joinStream(thread, run_id, { lastEventId: "-1" })) {
    if (event === "updates") break;
  }
  return run_id;
}

test("background runs", patience, async () => {
  const thread = await newThread();
  const { run_id } = await client.runs.create(thread, "steps", { input });
  assert.deepEqual(await client.runs.join(thread, run_id), finished);
  assert.equal(only(await client.runs.list(thread, { status: "success" })).run_id, run_id);
  assert.equal((await client.runs.createBatch([1, 2].map(() => ({ assistantId: "steps", input })))).length, 2);
});

test("stream modes", patience, async () => {
  const thread = await newThread();
  let created: unknown;
  const parts = await collect(
    client.runs.stream(thread, "steps", {
      input,
      streamMode: ["values", "updates", "custom", "tasks", "checkpoints", "debug"],
      onRunCreated: (run) => {
        created = run;
      },
    }),
  );
  assert.deepEqual(created, { run_id: only(dataOf<{ run_id: string }>(parts, "metadata")).run_id, thread_id: thread });
  assert.deepEqual(dataOf(parts, "values"), [input, { log: ["in", "first"] }, finished]);
  assert.deepEqual(dataOf(parts, "updates"), [{ first: { log: ["first"] } }, { last: { log: ["last"] } }]);
  assert.deepEqual(dataOf(parts, "custom"), [{ progress: 50 }]);
  assert.deepEqual(
    dataOf<{ name: string }>(parts, "tasks").map((task) => task.name),
    ["first", "first", "last", "last"],
  );
  assert.deepEqual(
    dataOf<{ next: string[] }>(parts, "checkpoints").map((checkpoint) => checkpoint.next),
    [["__start__"], ["first"], ["last"], []],
  );
  assert.deepEqual(
    dataOf<{ type: string }>(parts, "debug").map((event) => event.type),
    ["checkpoint", "checkpoint", "task", "task_result", "checkpoint", "task", "task_result", "checkpoint"],
  );
});

test("message modes", patience, async () => {
  const streamMode = ["messages-tuple", "messages"] as const;
  const parts = await collect(client.runs.stream(null, "chat", { input: say("hi"), streamMode: [...streamMode] }));
  const contents = (event: string) => dataOf<[{ content: string }]>(parts, event).map(([message]) => message.content);
  assert.deepEqual(contents("messages"), ["You ", "said: ", "hi"]);
  assert.deepEqual(contents("messages/partial"), ["You ", "You said: ", "You said: hi"]);
  assert.deepEqual(contents("messages/complete"), ["hi", "You said: hi"]);
});

test("tools mode", patience, async () => {
  const thread = await newThread();
  await client.runs.wait(thread, "chat", { input: say("publish tides") });
  const command = { resume: { decisions: [{ type: "approve" }] } };
  const parts = await collect(client.runs.stream(thread, "chat", { command, streamMode: "tools" }));
  assert.deepEqual(
    dataOf<Record<string, unknown>>(parts, "tools").map((data) => [data.event, data.name, data.input ?? data.output]),
    [
      ["on_tool_start", "publish", { text: "tides" }],
      ["on_tool_end", "publish", "published tides"],
    ],
  );
});

test("subgraphs", patience, async () => {
  const thread = await newThread();
  const parts = await collect(client.runs.stream(thread, "nested", { input, streamSubgraphs: true }));
  const task = only((await client.threads.getState(thread, undefined, { subgraphs: true })).tasks);
  assert.deepEqual(dataOf(parts, `values|inner:${task.id}`).at(-1), { log: ["in", "first"] });
  assert.deepEqual(task.state?.next, ["ask"]);
  assert.deepEqual((await wait(thread, "nested", { command: { resume: "y" } })).log, ["in", "first", "ask:y", "last"]);
});

test("pause, and resume by id", patience, async () => {
  const thread = await newThread();
  const [left, right] = (await wait(thread, "questions", { input })).__interrupt__ ?? [];
  assert.ok(left && right);
  assert.deepEqual([left.value, right.value], ["left?", "right?"]);

  const paused = await wait(thread, "questions", { command: { resume: { [right.id]: "r" } } });
  assert.equal(only(paused.__interrupt__).id, left.id);
  await assert.rejects(wait(thread, "questions", { command: { resume: { [right.id]: "again" } } }), { status: 409 });
  const done = await wait(thread, "questions", { command: { resume: { [left.id]: "l" }, update: { log: ["edit"] } } });
  assert.deepEqual(done, { log: ["in", "first", "edit", "left:l", "right:r"] });
});

test("history and fork", patience, async () => {
  const thread = await newThread();
  await wait(thread, "steps", { input });
  const [end, middle] = await client.threads.getHistory(thread);
  assert.ok(end && middle?.checkpoint.checkpoint_id);
  const before = { configurable: { checkpoint_id: end.checkpoint.checkpoint_id } };
  assert.deepEqual(await client.threads.getHistory(thread, { limit: 1, before }), [middle]);
  assert.deepEqual((await client.threads.getState(thread, middle.checkpoint.checkpoint_id)).next, ["last"]);

  const fork = await client.threads.updateState(thread, { values: { log: ["fork"] }, checkpoint: middle.checkpoint });
  const forked = await wait(thread, "steps", { checkpointId: fork.configurable?.checkpoint_id ?? "" });
  assert.deepEqual(forked.log, ["in", "first", "fork", "last"]);
  assert.deepEqual((await client.threads.getState(thread, end.checkpoint)).values, finished);
});

test("cancel, then continue", patience, async () => {
  const thread = await newThread();
  const run = await startHeld(thread);
  await client.runs.cancel(thread, run, true);
  assert.equal((await client.runs.get(thread, run)).status, "interrupted");
  await steer("release", thread);
  assert.deepEqual((await wait(thread, "held")).log, ["in", "first", "hold"]);
});

test("a second run interrupts the first", patience, async () => {
  const thread = await newThread();
  const first = await startHeld(thread);
  const second = await client.runs.create(thread, "held", { input: { log: ["new"] }, multitaskStrategy: "interrupt" });
  await client.runs.join(thread, first);
  await steer("release", thread);
  assert.deepEqual(await client.runs.join(thread, second.run_id), { log: ["in", "first", "new", "first", "hold"] });
});

test("leaving cancels a run that asked for it", patience, async () => {
  const thread = await newThread();
  const leave = new AbortController();
  const options = { input, streamMode: "updates", onDisconnect: "cancel", signal: leave.signal } as const;
  for await (const { event } of client.runs.stream(thread, "held", options)) {
    if (event === "updates") break;
  }
  leave.abort();
  const { run_id } = only(await client.runs.list(thread));
  await client.runs.join(thread, run_id);
  assert.equal((await client.runs.get(thread, run_id)).status, "interrupted");
});

test("reconnects when the stream breaks", patience, async () => {
  const thread = await newThread();
  const updates: unknown[] = [];
  let reconnects = 0;
  const options = { input, streamMode: "updates", reconnectDelayMs: () => 0, onReconnect: () => reconnects++ } as const;
  for await (const { event, data } of client.runs.stream(thread, "held", options)) {
    if (event === "updates" && updates.push(data) === 1) {
      await steer("cut", thread);
      await steer("release", thread);
    }
  }
  assert.deepEqual(updates, [{ first: { log: ["first"] } }, { hold: { log: ["hold"] } }]);
  assert.equal(reconnects, 1);
});

test("errors", patience, async () => {
  await assert.rejects(client.runs.wait(null, "failing", { input }), /out of ink/);
  await assert.rejects(wait("no-such-thread", "steps", { input }), { status: 404 });
  await assert.rejects(new Client({ apiUrl, apiKey: "wrong" }).threads.create(), { status: 401 });
});
