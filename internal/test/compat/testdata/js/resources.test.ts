// Assistants, threads, crons and the store through @langchain/langgraph-sdk.
import assert from "node:assert/strict";
import { test } from "node:test";
import { client, input, newThread, only, patience } from "./setup";

test("assistants", patience, async () => {
  const { assistant_id: id } = await client.assistants.create({ graphId: "steps", name: "mine", metadata: { a: 1 } });
  assert.equal((await client.assistants.update(id, { name: "renamed" })).version, 2);
  assert.equal((await client.assistants.getVersions(id)).length, 2);
  assert.equal((await client.assistants.setLatest(id, 1)).name, "mine");
  assert.equal(only(await client.assistants.search({ metadata: { a: 1 } })).assistant_id, id);
  assert.deepEqual(await client.runs.wait(null, id, { input }), { log: ["in", "first", "last"] });
  assert.equal((await client.assistants.getGraph(id)).edges.length, 3);
  assert.deepEqual(Object.keys((await client.assistants.getSchemas(id)).state_schema?.properties ?? {}), ["log"]);
  assert.deepEqual(Object.keys(await client.assistants.getSubgraphs("nested", { recurse: true })), ["inner"]);
  await client.assistants.delete(id);
  assert.equal(await client.assistants.count({ graphId: "steps" }), 1);
});

test("threads", patience, async () => {
  const { thread_id: id } = await client.threads.create({ metadata: { topic: "tides" }, ttl: 60 });
  await client.runs.wait(id, "question", { input });
  await client.threads.update(id, { metadata: { read: true } });
  const found = only(await client.threads.search({ metadata: { graph_id: "question", read: true } }));
  assert.deepEqual([found.thread_id, found.status, found.values], [id, "interrupted", { log: ["in", "first"] }]);
  assert.equal(only(Object.values(found.interrupts).flat()).value, "ask?");

  const copy = await client.threads.copy(id);
  await client.threads.delete(id);
  const resumed = await client.runs.wait(copy.thread_id, "question", { command: { resume: "y" } });
  assert.deepEqual(resumed, { log: ["in", "first", "ask:y"] });
  assert.equal(await client.threads.count({ metadata: { topic: "tides" } }), 1);
});

test("crons", patience, async () => {
  const thread = await newThread();
  const payload = { schedule: "0 9 1 1 *", input };
  const { cron_id } = await client.crons.create("steps", payload);
  await client.crons.createForThread(thread, "steps", payload);
  assert.match(only(await client.crons.search({ threadId: thread })).next_run_date ?? "", /-01-01T09:00/);
  assert.equal((await client.crons.update(cron_id, { schedule: "0 9 2 1 *" })).schedule, "0 9 2 1 *");
  await client.crons.delete(cron_id);
  assert.equal(await client.crons.count(), 1);
});

test("store", patience, async () => {
  await client.store.putItem(["users", "ada"], "drink", { kind: "tea" });
  await client.store.putItem(["users", "bo"], "drink", { kind: "coffee" }, { ttl: 60 });
  assert.deepEqual((await client.store.getItem(["users", "ada"], "drink"))?.value, { kind: "tea" });
  const { items } = await client.store.searchItems(["users"], { filter: { kind: "coffee" } });
  assert.deepEqual(only(items).namespace, ["users", "bo"]);
  assert.deepEqual((await client.store.listNamespaces({ maxDepth: 1 })).namespaces, [["users"]]);
  await client.store.deleteItem(["users", "ada"], "drink");
  assert.equal(await client.store.getItem(["users", "ada"], "drink"), null);
});
