// A chat page, for the Go tests to read and click. Each hook gets the same one.
import { type ReactNode, useState } from "react";
import { createRoot } from "react-dom/client";

const query = new URLSearchParams(location.search);

export type Approval = {
  action_requests: { name: string; args: { text: string } }[];
  review_configs: { action_name: string; allowed_decisions: string[] }[];
};

/** Keeps the thread's ID in the address, so that a reload comes back to it. */
export function useConnection() {
  const [threadId, setThreadId] = useState(query.get("thread"));
  const onThreadId = (id: string) => {
    query.set("thread", id);
    history.replaceState(null, "", `?${query}`);
    setThreadId(id);
  };
  return { apiUrl: query.get("api") ?? "", apiKey: query.get("key") ?? "", assistantId: "chat", threadId, onThreadId };
}

type Props = {
  messages: { type: string; text: string; calls: { name: string }[] }[];
  approvals: Approval[];
  busy: boolean;
  error: unknown;
  /** Each is a button, and is given what was typed. */
  actions: Record<string, (text: string) => unknown>;
};

export function Page({ messages, approvals, busy, error, actions }: Props) {
  const [text, setText] = useState("");
  const lines = [
    ...messages.map((m) => `${m.type}: ${m.text.trim()}${m.calls.map((call) => `${call.name}()`).join(" ")}`),
    ...approvals.flatMap((a) =>
      a.action_requests.map((r, i) => `${a.review_configs[i]?.allowed_decisions}: ${r.args.text}`),
    ),
    error ? `error: ${error}` : busy ? "busy" : "idle",
  ];
  const act = (action: (text: string) => unknown) => {
    setText("");
    action(text);
  };
  return (
    <main>
      <pre>{lines.join("\n")}</pre>
      <input value={text} onChange={(event) => setText(event.target.value)} />
      {Object.entries(actions).map(([name, action]) => (
        <button key={name} id={name} type="button" onClick={() => act(action)}>
          {name}
        </button>
      ))}
    </main>
  );
}

/** The three answers of agent-chat-ui's approval form. */
export const decisions = (answer: (value: { decisions: object[] }) => unknown) => ({
  approve: () => answer({ decisions: [{ type: "approve" }] }),
  reject: (message: string) => answer({ decisions: [{ type: "reject", message }] }),
  amend: (text: string) =>
    answer({ decisions: [{ type: "edit", edited_action: { name: "publish", args: { text } } }] }),
});

export function show(app: ReactNode) {
  createRoot(document.body.appendChild(document.createElement("div"))).render(app);
}
