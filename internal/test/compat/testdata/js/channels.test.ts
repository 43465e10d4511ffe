// The thread-centric protocol through client.threads.stream(). The tests begin to read
// before they start a run: this client ends a reader that it has yet to connect when the run ends.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { client, collect, input, only, patience, type State, say, steer } from "./setup";

function open(t: TestContext, assistantId: string, id: string = crypto.randomUUID()) {
  const thread = client.threads.stream(id, { assistantId, reconnectDelayMs: () => 0 });
  t.after(() => thread.close());
  return thread;
}

test("every channel of a run", patience, async (t) => {
  const thread = open(t, "steps");
  const events = await thread.subscribe(["values", "updates", "custom", "tasks", "checkpoints", "lifecycle"]);
  await thread.run.start({ input });
  const seen = await collect(events);
  const step = ["tasks", "updates", "tasks", "checkpoints", "values"];
  assert.deepEqual(
    seen.map((event) => event.method),
    ["lifecycle", "checkpoints", "values", ...step.toSpliced(1, 0, "custom"), ...step, "lifecycle"],
  );
  assert.deepEqual(seen.find((event) => event.method === "custom")?.params.data, { payload: { progress: 50 } });
  assert.deepEqual(await thread.output, { log: ["in", "first", "last"] });
});

test("tokens arrive while the reply is written, across a broken connection", patience, async (t) => {
  const thread = open(t, "chat");
  await thread.run.start({ input: say("hold on") });
  const words: string[] = [];
  for await (const message of thread.messages) {
    for await (const word of message.text) {
      words.push(word);
      if (word === "hold ") {
        await steer("cut", thread.threadId);
        await steer("release", thread.threadId);
      }
    }
    assert.ok((await message.usage)?.output_tokens);
  }
  assert.deepEqual(words, ["You ", "said: ", "hold ", "on"]);
});

test("a later turn does not hear the end of an earlier one", patience, async (t) => {
  const first = open(t, "steps");
  await first.run.start({ input });
  await first.output;
  const second = open(t, "steps", first.threadId);
  await second.run.start({ input: { log: ["again"] } });
  assert.deepEqual((await collect(second.values))[0], { log: ["in", "first", "last", "again"] });
});

test("pause, and respond by id", patience, async (t) => {
  const thread = open(t, "questions");
  await thread.run.start({ input });
  await thread.output;
  assert.ok(thread.interrupted);
  const responses = thread.interrupts.map(({ interruptId, namespace, payload }) => ({
    interrupt_id: interruptId,
    namespace,
    response: `to ${payload}`,
  }));
  const wrong = responses.map((entry) => ({ ...entry, response: 7 }));
  await assert.rejects(thread.input.respond({ responses: wrong }), { code: "invalid_argument" });

  await thread.input.respond({ responses });
  await client.runs.join(thread.threadId, (await client.runs.list(thread.threadId))[0]?.run_id ?? "");
  const { values } = await thread.state.get({ namespace: [] });
  assert.deepEqual(values.log, ["in", "first", "left:to left?", "right:to right?"]);
  await assert.rejects(thread.input.respond({ responses }), { code: "no_such_interrupt" });
});

test("tool calls", patience, async (t) => {
  const asking = open(t, "chat");
  const replies = collect(asking.messages);
  await asking.run.start({ input: say("publish tides") });
  const reply = await only(await replies).output;
  assert.deepEqual(only(reply.tool_calls).args, { text: "tides" });

  const answering = open(t, "chat", asking.threadId);
  const calls = collect(answering.toolCalls);
  await answering.run.start({ input: { decisions: [{ type: "approve" }] } });
  const [call] = await calls;
  assert.ok(call);
  assert.deepEqual([call.name, call.input, await call.output], ["publish", { text: "tides" }, "published tides"]);
});

test("subgraphs", patience, async (t) => {
  const thread = open(t, "nested");
  const inside = await thread.subscribe({ channels: ["values"], namespaces: [["inner"]] });
  const subgraphs = collect(thread.subgraphs);
  await thread.run.start({ input });
  assert.equal(only(await subgraphs).name, "inner");
  assert.deepEqual((await collect(inside)).at(-1)?.params.data, { log: ["in", "first"] });
  assert.equal(only(thread.interrupts).payload, "ask?");
});

test("checkpoints and fork", patience, async (t) => {
  const thread = open(t, "steps");
  await thread.run.start({ input });
  await thread.output;
  const { checkpoints } = await thread.state.listCheckpoints({ limit: 2 });
  const { run_id } = await thread.state.fork({ checkpoint_id: checkpoints[1]?.id ?? "", input: { log: ["fork"] } });
  const { log } = (await client.runs.join(thread.threadId, run_id)) as State;
  assert.deepEqual(log, ["in", "first", "fork", "first", "last"]);
});
