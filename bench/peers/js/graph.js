// The loop that LangGraph's dev server runs in the benchmark server-runs.
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";

const Counter = Annotation.Root({ count: Annotation(), limit: Annotation() });

export const graph = new StateGraph(Counter)
  .addNode("step", (s) => ({ count: s.count + 1 }))
  .addEdge(START, "step")
  .addConditionalEdges("step", (s) => (s.count < s.limit ? "step" : END), ["step", END])
  .compile();
