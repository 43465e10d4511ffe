// useStream from @langchain/langgraph-sdk/react, with the options and calls of agent-chat-ui.
import type { Message } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { type Approval, decisions, Page, show, useConnection } from "./page";

const streaming = { streamMode: ["values" as const], streamSubgraphs: true, streamResumable: true };

const human = (text: string): Message => ({
  id: crypto.randomUUID(),
  type: "human",
  content: [{ type: "text", text }],
});

const textOf = ({ content }: Message) =>
  typeof content === "string" ? content : content.map((block) => (block.type === "text" ? block.text : "")).join("");

function App() {
  const stream = useStream<{ messages: Message[] }, { InterruptType: Approval }>({
    ...useConnection(),
    fetchStateHistory: { limit: 20 }, // the hook loses its branch when a fork leaves the page that it reads
    reconnectOnMount: true,
  });
  const last = (type: string) => {
    const message = stream.messages.findLast((m) => m.type === type);
    return message && stream.getMessagesMetadata(message);
  };
  const version = (message: Message) => {
    const { branch = "", branchOptions = [] } = stream.getMessagesMetadata(message) ?? {};
    return branchOptions.length > 1 ? ` [${branchOptions.indexOf(branch) + 1} of ${branchOptions.length}]` : "";
  };
  const before = (type: string) => ({ ...streaming, checkpoint: last(type)?.firstSeenState?.parent_checkpoint });
  const approvals = [stream.interrupt].flat().flatMap((interrupt) => interrupt?.value ?? []);
  const requests = approvals[0]?.action_requests ?? [];
  void stream.toolProgress; // reading it makes the hook ask for the stream mode "tools"
  return (
    <Page
      messages={stream.messages.map((m) => ({
        type: m.type,
        text: textOf(m) + (m.type === "ai" ? version(m) : ""),
        calls: (m.type === "ai" && m.tool_calls) || [],
      }))}
      approvals={approvals}
      busy={stream.isLoading || stream.isThreadLoading}
      error={stream.error}
      actions={{
        ...decisions((resume) => stream.submit({}, { command: { resume } })),
        approve: () =>
          stream.submit({}, { command: { resume: { decisions: requests.map(() => ({ type: "approve" })) } } }),
        send: (text) => stream.submit({ messages: [human(text)] }, streaming),
        stop: () => stream.stop(),
        edit: (text) => stream.submit({ messages: [human(text)] }, before("human")),
        regenerate: () => stream.submit(undefined, before("ai")),
        resolve: () => stream.submit({}, { command: { goto: "__end__" } }),
        back: () => stream.setBranch(last("human")?.branchOptions?.[0] ?? ""),
      }}
    />
  );
}

show(<App />);
