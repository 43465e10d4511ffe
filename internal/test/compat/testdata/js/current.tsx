// useStream from @langchain/react, which speaks the thread-centric protocol.
import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { useStream } from "@langchain/react";
import { type Approval, decisions, Page, show, useConnection } from "./page";

function App() {
  const stream = useStream<{ messages: BaseMessage[] }, Approval>(useConnection());
  // This release's useMessageMetadata moves a message's fork point on with every step, so history is asked.
  const beforeLastInput = async () => {
    const query = { limit: 1, metadata: { source: "input" } };
    const [state] = await stream.client.threads.getHistory(stream.threadId ?? "", query);
    return state?.parent_checkpoint?.checkpoint_id ?? undefined;
  };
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
        edit: async (text) =>
          stream.submit({ messages: [new HumanMessage(text)] }, { forkFrom: await beforeLastInput() }),
      }}
    />
  );
}

show(<App />);
