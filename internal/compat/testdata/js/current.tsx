// useStream from @langchain/react, which speaks the thread-centric protocol.
import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { useMessageMetadata, useStream } from "@langchain/react";
import { type Approval, decisions, Page, show, useConnection } from "./page";

function App() {
  const stream = useStream<{ messages: BaseMessage[] }, Approval>(useConnection());
  const lastAsked = useMessageMetadata(stream, stream.messages.findLast((m) => m.type === "human")?.id);
  return (
    <Page
      messages={stream.messages.map((m) => ({
        type: m.type,
        text: m.text,
        calls: (AIMessage.isInstance(m) && m.tool_calls) || [],
      }))}
      approvals={stream.interrupts.flatMap((interrupt) => interrupt.value ?? [])}
      busy={stream.isLoading || stream.isThreadLoading}
      error={stream.error}
      actions={{
        ...decisions((answer) => stream.respond(answer, { interruptId: stream.interrupt?.id })),
        send: (text) => stream.submit({ messages: [new HumanMessage(text)] }),
        stop: () => stream.stop(),
        edit: (text) =>
          stream.submit({ messages: [new HumanMessage(text)] }, { forkFrom: lastAsked?.parentCheckpointId }),
      }}
    />
  );
}

show(<App />);
