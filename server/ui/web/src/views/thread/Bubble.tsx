import type { Message, ToolCall } from "../../api/messages";
import { count, visible } from "../../lib/format";
import { type Json, parseJson } from "../../lib/json";
import { Text } from "../../parts/Text";
import { Tree } from "../../parts/Value";

/** Models and tools write text, which is often JSON and sometimes only half of it. */
function parsed(text: string): Json {
  try {
    return /^\s*[[{]/.test(text) ? parseJson(text) : text;
  } catch {
    return text;
  }
}

function statusOf(result: Message | undefined): [tone: string, status: string] {
  if (!result) return ["", "No result yet"];
  if (!result.is_error) return ["done", "Done"];
  return result.text?.startsWith("This call was rejected") ? ["paused", "Rejected"] : ["failed", "Error"];
}

function Call({ call, result }: { call: ToolCall; result?: Message }) {
  const [tone, status] = statusOf(result);
  return (
    <details class="call">
      <summary>
        <code>{visible(call.name)}</code>
        <span class="preview">{visible(call.args?.slice(0, 200) ?? "")}</span>
        <span class={`badge ${tone}`}>{status}</span>
      </summary>
      <Tree
        value={{ arguments: parsed(call.args || "{}"), ...(result && { result: parsed(result.text ?? "") }) }}
        depth={3}
      />
    </details>
  );
}

interface Props {
  message: Message;
  /** The same speaker wrote the message before it. */
  continues: boolean;
  nested: boolean;
  resultOf: (call: ToolCall) => Message | undefined;
}

export function Bubble({ message, continues, nested, resultOf }: Props) {
  const { role, name, text, images } = message;
  const reasoning = message.reasoning
    ?.map((block) => block.text ?? "")
    .join("\n")
    .trim();
  return (
    <div class={`message ${role} ${nested ? "nested" : ""}`}>
      {role !== "user" && !continues && <small class="muted">{visible(name ?? role)}</small>}
      {reasoning && (
        <details class="muted">
          <summary>Reasoning</summary>
          <Text text={reasoning} />
        </details>
      )}
      {text && <Text text={text} whole={role === "assistant"} />}
      {images && <small class="muted">{count(images.length, "image")}, not shown</small>}
      {message.tool_calls?.map((call, i) => (
        <Call key={i} call={call} result={resultOf(call)} />
      ))}
    </div>
  );
}
