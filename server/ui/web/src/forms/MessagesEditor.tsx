import { useState } from "preact/hooks";
import type { Message, ToolCall } from "../api/messages";
import { visible } from "../lib/format";
import { Button } from "../parts/basics";
import { Field } from "./Field";
import { shapeOf } from "./schema";

const text = shapeOf({ type: "string" });

interface OneProps {
  message: Message;
  last: boolean;
  onChange: (message: Message) => void;
  onRemove: () => void;
}

function MessageEditor({ message, last, onChange, onRemove }: OneProps) {
  const [open, setOpen] = useState(last);
  const calls = message.tool_calls ?? [];
  const setCall = (i: number, call: ToolCall) => onChange({ ...message, tool_calls: calls.with(i, call) });
  const gist = message.text || `calls ${calls.map((call) => call.name).join(", ")}`;
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="key">{message.role}</span>
        <span class="preview">{visible(gist.slice(0, 200))}</span>
      </summary>
      {open && (
        <div class="stack inset">
          <Field
            path={[message.id, "text"]}
            label="Text"
            shape={text}
            required={false}
            value={message.text}
            onChange={(value) => onChange({ ...message, text: value?.toString() })}
          />
          {calls.map((call, i) => (
            <Field
              key={call.id}
              path={[message.id, call.id]}
              label={`Arguments of ${call.name}`}
              shape={text}
              required={false}
              value={call.args}
              onChange={(value) => setCall(i, { ...call, args: value?.toString() })}
            />
          ))}
          <Button icon="close" onClick={onRemove}>
            Remove this message
          </Button>
        </div>
      )}
    </details>
  );
}

/** Edits what people most often want to in a conversation, and keeps the rest of each message as it is. */
export function MessagesEditor(props: { label: string; messages: Message[]; onChange: (messages: Message[]) => void }) {
  const { label, messages, onChange } = props;
  return (
    <fieldset class="messages">
      <legend>{visible(label)}</legend>
      {messages.map((message, i) => (
        <MessageEditor
          key={message.id}
          message={message}
          last={i === messages.length - 1}
          onChange={(changed) => onChange(messages.with(i, changed))}
          onRemove={() => onChange(messages.toSpliced(i, 1))}
        />
      ))}
    </fieldset>
  );
}
