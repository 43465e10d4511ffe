import { useState } from "preact/hooks";
import { asMessage } from "../../api/messages";
import { count, visible } from "../../lib/format";
import { isObject, type JsonObject } from "../../lib/json";
import { Button } from "../../parts/basics";
import { Text } from "../../parts/Text";
import { Tree } from "../../parts/Value";
import { Bubble } from "./Bubble";

/** Shows all that a model was given, from an llm.RecordedRequest. Its text is as it was sent, not rendered. */
export function Prompt({ request: { system, messages, tools, output } }: { request: JsonObject }) {
  const [limit, setLimit] = useState(20);
  const all = Array.isArray(messages) ? messages : [];
  const offered = Array.isArray(tools) ? tools.filter(isObject) : [];
  const hidden = Math.max(all.length - limit, 0);
  return (
    <div class="stack prompt">
      {typeof system === "string" && (
        <div class="message">
          <small class="muted">instructions</small>
          <Text text={system} />
        </div>
      )}
      {hidden > 0 && <Button onClick={() => setLimit(limit * 5)}>Show earlier messages ({hidden} left)</Button>}
      {all.slice(hidden).map((value, i) => {
        const message = asMessage(value);
        return message ? (
          <Bubble key={hidden + i} message={message} verbatim />
        ) : (
          <Tree key={hidden + i} value={value} />
        );
      })}
      {offered.length > 0 && (
        <details>
          <summary class="muted">
            {count(offered.length, "tool")}: {visible(offered.map(({ name }) => name).join(", "))}
          </summary>
          <Tree value={Object.fromEntries(offered.map(({ name, ...rest }) => [name, rest]))} />
        </details>
      )}
      {output !== undefined && <Tree value={{ "schema of the reply": output }} depth={0} />}
    </div>
  );
}
