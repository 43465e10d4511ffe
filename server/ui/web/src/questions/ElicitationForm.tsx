import { Members } from "../forms/Field";
import { Form } from "../forms/Form";
import { complete, propertiesOf, shapeOf } from "../forms/schema";
import { visible } from "../lib/format";
import { isObject, type Json } from "../lib/json";
import { useKept } from "../lib/kept";
import { Button } from "../parts/basics";
import { Outside } from "../parts/Markdown";
import { Text } from "../parts/Text";
import type { AnswerProps } from "./AnswerForm";

/** What an MCP server asks during a tool call: to fill in a form, or to visit a page. */
export interface Elicitation {
  tool: string;
  message: string;
  url?: string;
}

export function elicitationIn(question: Json): Elicitation | undefined {
  if (!isObject(question)) return undefined;
  const { mcp_tool: tool, message, url } = question;
  if (typeof tool !== "string" || typeof message !== "string") return undefined;
  return { tool, message, url: typeof url === "string" ? url : undefined };
}

/** The words are another server's, so this says whose, and shows a link's whole address. */
export function Elicited({ elicitation: { tool, message, url } }: { elicitation: Elicitation }) {
  return (
    <>
      <h3>
        The tool <code>{visible(tool)}</code> asks
      </h3>
      <Text text={message} whole />
      {url && <Outside href={url}>{visible(url)}</Outside>}
    </>
  );
}

export function ElicitationForm({ draft, schema, busy, error, onAnswer }: AnswerProps) {
  const [value, setValue] = useKept<Json>(draft);
  const shape = propertiesOf(shapeOf(schema)).find(({ name }) => name === "content")?.shape;
  const accept = () => onAnswer({ action: "accept", ...(shape && { content: complete(shape, value ?? {}) }) });
  return (
    <Form draft={draft} error={error} onSubmit={accept}>
      {shape && <Members path={["content"]} shape={shape} value={value} onChange={setValue} required />}
      <div class="row choices">
        <Button tone="primary" disabled={busy}>
          {shape ? "Send answer" : "I have done that"}
        </Button>
        <Button disabled={busy} onClick={() => onAnswer({ action: "decline" })}>
          Decline
        </Button>
      </div>
    </Form>
  );
}
