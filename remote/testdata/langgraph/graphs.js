import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, MessagesAnnotation, START, StateGraph, interrupt } from "@langchain/langgraph";

const sum = () => Annotation({ reducer: (a, b) => a + b, default: () => 0 });
const State = Annotation.Root({
  item: Annotation(),
  log: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }),
  n: sum(),
});

// Entries are counted outside the state, where a run that started again would show.
const entries = new Map();
function enter(node, state) {
  const key = `${node} ${state.item}`;
  entries.set(key, (entries.get(key) ?? 0) + 1);
  return entries.get(key);
}

function quote(state, config) {
  config.writer?.({ quoting: state.item });
  return { log: [`quote ${enter("quote", state)}`], n: 1 };
}

export const order = new StateGraph(State)
  .addNode("quote", quote)
  .addNode("confirm", () => ({ log: [`size ${interrupt("size?")}`, `ship ${interrupt("ship?")}`], n: 1 }))
  .addEdge(START, "quote")
  .addEdge("quote", "confirm")
  .compile();

export const pair = new StateGraph(State)
  .addNode("left", () => void interrupt("left?"))
  .addNode("right", () => ({ log: [`right ${interrupt("again?")} ${interrupt("again?")}`] }))
  .addEdge(START, "left")
  .addEdge(START, "right")
  .compile();

export const flaky = new StateGraph(State)
  .addNode("quote", quote)
  .addNode("confirm", (state) => {
    const size = interrupt("size?");
    if (enter("confirm", state) === 1) throw new Error("out of stock");
    return { log: [`size ${size}`, `ship ${interrupt("ship?")}`] };
  })
  .addNode("pack", () => ({ log: ["packed"] }))
  .addEdge(START, "quote")
  .addEdge("quote", "confirm")
  .addEdge("confirm", "pack")
  .compile({ interruptBefore: ["pack"] });

export const slow = new StateGraph(State)
  .addNode("quote", (state) => ({ log: [`quote ${enter("quote", state)}`] }))
  .addNode("wait", async (state, config) => {
    if (enter("wait", state) === 1) {
      config.writer("waiting");
      await new Promise((resolve) => config.signal.addEventListener("abort", resolve));
      throw new Error("cancelled");
    }
    return { log: ["waited"] };
  })
  .addEdge(START, "quote")
  .addEdge("quote", "wait")
  .compile();

export const chat = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, ...State.spec, turns: sum() }))
  .addNode("reply", async (state) => {
    const model = new FakeListChatModel({ responses: [`turn ${state.turns + 1} of ${state.messages.length}`] });
    return { messages: [await model.invoke(state.messages)], log: ["replied"], n: 1, turns: 1 };
  })
  .addEdge(START, "reply")
  .compile();
