import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LiveMessage } from "../../api/live";
import { asMessage, type Message, messagesIn, type ToolCall } from "../../api/messages";
import { steering } from "../../api/verbs";
import { isConversation } from "../../forms/schema";
import { scrollUnasked } from "../../lib/aim";
import { isObject, member } from "../../lib/json";
import { Button } from "../../parts/basics";
import { Empty } from "../../parts/states";
import { Bubble } from "./Bubble";
import { Composer } from "./Composer";
import type { ThreadView } from "./context";
import { OpenQuestions } from "./OpenQuestions";
import { Trouble } from "./Trouble";
import { Waits } from "./Waiting";

/** Names the field of the state that holds a conversation, if there is one. */
export function conversationField({ graph, head }: ThreadView): string | undefined {
  if (graph) return graph.topology.fields.find((field) => isConversation(field.schema))?.name;
  return Object.keys(head.values).find((name) => messagesIn(head.values[name]));
}

/** Keeps the end of the page in view as it grows, unless the user has scrolled away. */
function useFollowEnd(): void {
  const following = useRef(true);
  const page = document.documentElement;
  useEffect(() => {
    const onScroll = () => {
      following.current = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
    };
    addEventListener("scroll", onScroll);
    return () => removeEventListener("scroll", onScroll);
  }, []);
  useLayoutEffect(() => {
    if (following.current) scrollUnasked(page.scrollHeight);
  });
}

/** Returns the result of each call. A model may use one ID again in a later reply, so results are found by position too. */
function resultsOf(messages: Message[]): Map<ToolCall, Message> {
  const latest = new Map<string | undefined, ToolCall>();
  const results = new Map<ToolCall, Message>();
  for (const message of messages) {
    for (const call of message.tool_calls ?? []) latest.set(call.id, call);
    const call = message.role === "tool" ? latest.get(message.call_id) : undefined;
    if (call) results.set(call, message);
  }
  return results;
}

/** A subgraph's messages show its progress, until the thread's own conversation moves on. */
function unstored(streamed: LiveMessage[], stored: Message[]): LiveMessage[] {
  const known = new Set(stored.map((message) => message.id));
  const lastOwn = streamed.findLastIndex((message) => !message.nested);
  return streamed.filter((message, i) => !known.has(message.id) && (!message.nested || i > lastOwn));
}

/** Shows what has been said to a working agent, until it reads that before its next model call. */
function Unheard({ head: { signals = [] } }: ThreadView) {
  const unread = signals.filter(({ topic, rejected }) => topic === steering && !rejected);
  const messages = unread.flatMap(({ value }) => asMessage({ ...(isObject(value) && value), role: "user" }) ?? []);
  if (messages.length === 0) return null;
  return (
    <div class="stack unheard">
      {messages.map((message, i) => (
        <Bubble key={i} message={message} />
      ))}
      <small class="muted">Not read yet</small>
    </div>
  );
}

export function Chat(view: ThreadView) {
  const { head, live, busy, target } = view;
  const [limit, setLimit] = useState(100);
  useFollowEnd();
  const field = conversationField(view);
  if (field === undefined) return <Empty icon="talk" title="This thread’s state has no conversation" />;

  const stored = messagesIn(member(head.values, field)) ?? [];
  const streamed = unstored([...live.messages.values()], stored);
  const nested = new Set<Message>(streamed.filter((message) => message.nested));
  const all = [...stored, ...streamed];
  const results = resultsOf(all);
  const paired = new Set(results.values());
  const shown = all.filter((message) => !paired.has(message));
  return (
    <div class="chat">
      {shown.length > limit && <Button onClick={() => setLimit(limit * 3)}>Show earlier messages</Button>}
      {shown.length === 0 && <Empty icon="talk" title="No messages yet" />}
      <div class="stack wide" role="log">
        {shown.slice(-limit).map((message, i, list) => (
          <Bubble
            key={message.id}
            message={message}
            continues={list[i - 1]?.role === message.role && list[i - 1]?.name === message.name}
            nested={nested.has(message)}
            resultOf={(call) => results.get(call)}
          />
        ))}
      </div>
      <Unheard {...view} />
      {busy && <output class="status running muted">Working…</output>}
      <OpenQuestions key={stored.findLast((message) => message.role === "user")?.id} {...view} />
      <Trouble {...view} />
      <Waits {...view} />
      {target && <Composer view={view} target={target} field={field} />}
    </div>
  );
}
