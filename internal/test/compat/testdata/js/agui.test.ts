// CopilotKit's adapter, which shows a graph to AG-UI front ends. Its client checks the order of the events.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import type { BaseEvent, RunAgentParameters } from "@ag-ui/client";
import { LangGraphAgent } from "@ag-ui/langgraph";
import { apiKey, apiUrl, client, only, patience } from "./setup";

function connect(graphId: string) {
  const agent = new LangGraphAgent({
    deploymentUrl: apiUrl ?? "",
    langsmithApiKey: apiKey,
    graphId,
    emitInterruptOutcome: true,
  });
  const run = async (parameters: RunAgentParameters = {}) => {
    const events: BaseEvent[] = [];
    await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
    assert.equal(events.at(-1)?.type, "RUN_FINISHED", JSON.stringify(events.at(-1)));
    return (type: string, member: string) => events.filter((e) => e.type === type).map((e) => e[member]);
  };
  const say = (content: string) => {
    agent.addMessage({ id: randomUUID(), role: "user", content });
    return run({ tools: [{ name: "show", description: "A tool of the page.", parameters: {} }] });
  };
  return { agent, run, say, transcript: () => agent.messages.map((m) => m.content ?? "") };
}

const approve = { decisions: [{ type: "approve" }] };

for (const graph of ["chat", "desk"]) {
  test(`${graph} streams a chat`, patience, async () => {
    const { say, transcript } = connect(graph);
    const events = await say("hello there");
    assert.deepEqual(events("TEXT_MESSAGE_CONTENT", "delta"), ["You ", "said: ", "hello ", "there"]);
    await say("again");
    assert.deepEqual(transcript(), ["hello there", "You said: hello there", "again", "You said: again"]);
  });

  test(`${graph} answers an approval`, patience, async () => {
    const { agent, run, say, transcript } = connect(graph);
    const asked = await say("publish tides");
    assert.deepEqual(asked("TOOL_CALL_START", "toolCallName"), ["publish"]);
    assert.deepEqual(JSON.parse(asked("TOOL_CALL_ARGS", "delta").join("")), { text: "tides" });
    const interruptId = only(agent.pendingInterrupts).id;
    const resumed = await run({ resume: [{ interruptId, status: "resolved", payload: approve }] });
    assert.deepEqual(resumed("TOOL_CALL_RESULT", "content"), ["published tides"]);
    assert.ok(transcript().includes("The tool said: published tides"));
  });
}

test("one call is approved and another dismissed", patience, async () => {
  const { agent, run, say } = connect("chat");
  await say("publish ebb flow");
  const [ebb = "", flow = ""] = agent.pendingInterrupts.map((question) => question.id);
  await run({
    resume: [
      { interruptId: ebb, status: "resolved", payload: approve },
      { interruptId: flow, status: "cancelled" },
    ],
  });
  const results = agent.messages.filter((m) => m.role === "tool").map((m) => m.content);
  assert.equal(results[0], "published ebb");
  assert.match(String(results[1]), /reject/);
});

test("a dismissed question stays open", patience, async () => {
  const { agent, run } = connect("question");
  await run();
  const interruptId = only(agent.pendingInterrupts).id;
  await run({ resume: [{ interruptId, status: "cancelled" }] });
  await run({ resume: [{ interruptId, status: "resolved", payload: "yes" }] });
  assert.deepEqual(agent.state.log, ["first", "ask:yes"]);
});

test("a reply is made again", patience, async () => {
  const { agent, run, say } = connect("chat");
  await say("one");
  await say("two");
  const replaced = agent.messages.at(-1)?.id;
  // The adapter goes back in time when the page has fewer messages than the thread, and one of its own.
  agent.setMessages(agent.messages.slice(0, -1).map((m) => (m.role === "assistant" ? { ...m, id: randomUUID() } : m)));
  await run();
  const { values } = await client.threads.getState<{ messages: { id: string; content: string }[] }>(agent.threadId);
  assert.deepEqual(
    values.messages.map((m) => m.content),
    ["one", "You said: one", "two", "You said: two"],
  );
  assert.notEqual(values.messages.at(-1)?.id, replaced);
});
