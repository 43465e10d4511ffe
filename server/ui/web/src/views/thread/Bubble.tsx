import { changedArguments, isRejection, type Message, type ToolCall } from "../../api/messages";
import { visible } from "../../lib/format";
import { type Json, parseJson } from "../../lib/json";
import { Attachments } from "../../parts/Attachments";
import { Markdown } from "../../parts/Markdown";
import { Text } from "../../parts/Text";
import { Tree } from "../../parts/Value";

/** Models and tools write text, which is often JSON and sometimes only half of it. */
export function parsed(text: string): Json {
  try {
    return /^\s*[[{]/.test(text) ? parseJson(text) : text;
  } catch {
    return text;
  }
}

function attachmentsOf({ images = [], files = [] }: Message) {
  return [...images, ...files];
}

function statusOf(result: Message | undefined): [tone: string, status: string] {
  if (!result) return ["", "No result yet"];
  if (!result.is_error) return ["done", "Done"];
  return isRejection(result) ? ["stopped", "Rejected"] : ["failed", "Error"];
}

function Call({ call, resultOf }: { call: ToolCall; resultOf: Props["resultOf"] }) {
  const result = resultOf?.(call);
  const [tone, status] = statusOf(result);
  const changed = changedArguments(result);
  const args = changed ?? call.args ?? "";
  return (
    <details class="call">
      <summary>
        <code>{visible(call.name)}</code>
        <span class="preview">{visible(args.slice(0, 200))}</span>
        {changed && <span class="badge">Changed</span>}
        {resultOf && <span class={`badge ${tone}`}>{status}</span>}
      </summary>
      <Tree
        value={{ arguments: parsed(args || "{}"), ...(result && { result: parsed(result.text ?? "") }) }}
        depth={3}
      />
      {result && <Attachments attachments={attachmentsOf(result)} />}
    </details>
  );
}

interface Props {
  message: Message;
  /** The same speaker wrote the message before it. */
  continues?: boolean;
  nested?: boolean;
  /** It is shown as a model would read it: under its role, and with no Markdown. */
  verbatim?: boolean;
  /** Without it, calls are shown with no word on their results. */
  resultOf?: (call: ToolCall) => Message | undefined;
}

export function Bubble({ message, continues, nested, verbatim, resultOf }: Props) {
  const { role, name, text } = message;
  const reasoning = message.reasoning
    ?.map((block) => block.text ?? "")
    .join("\n")
    .trim();
  return (
    <div class={`message ${verbatim ? "" : role} ${nested ? "nested" : ""}`}>
      {(role !== "user" || name || verbatim) && !continues && (
        <small class="muted">
          {visible(verbatim && name ? `${role} · ${name}` : (name ?? role))}
          {message.is_error && <span class="mistake"> · marked as an error</span>}
        </small>
      )}
      {reasoning && (
        <details class="muted">
          <summary>Reasoning</summary>
          <Text text={reasoning} />
        </details>
      )}
      {text && (role === "assistant" && !verbatim ? <Markdown text={text} /> : <Text text={text} />)}
      <Attachments attachments={attachmentsOf(message)} />
      {message.tool_calls?.map((call, i) => (
        <Call key={i} call={call} resultOf={resultOf} />
      ))}
    </div>
  );
}
