import type { ComponentChildren } from "preact";
import { apiPath } from "../../api/client";
import type { Action, TracePage } from "../../api/types";
import { absolute, pathName, visible } from "../../lib/format";
import { isObject, type JsonObject } from "../../lib/json";
import { useLoad } from "../../lib/load";
import { Await, Notice } from "../../parts/states";
import { Text } from "../../parts/Text";
import { Tree } from "../../parts/Value";
import { Bubble, parsed } from "./Bubble";
import { Prompt } from "./Prompt";
import { argumentsOf, messageOf, roleOf } from "./story";

function Part({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section class="part">
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function factsOf(action: Action): JsonObject {
  const valueName = action.kind !== "ask" ? "result" : action.outcome === "paused" ? "question" : "answer";
  const writes = action.writes?.map(({ op, field, key, value }, i) => [
    `${i + 1}. ${op} ${field}${key ? `[${key}]` : ""}`,
    value ?? null,
  ]);
  return {
    ...(action.item !== undefined && { item: action.item }),
    ...(action.value !== undefined && { [valueName]: action.value }),
    ...(writes && { writes: Object.fromEntries(writes) }),
    ...(action.notes && { notes: action.notes }),
    where: `${pathName(action.path)}, step ${action.step}`,
    ...(action.by && { by: action.by }),
    started: absolute(action.start),
    "idempotency key": action.key,
  };
}

/** Loads what an attempt was given, which a page of the trace leaves out. */
function Given({ thread, action }: { thread: string; action: Action }) {
  const query = { action_id: action.id, run_id: action.run_id };
  const loaded = useLoad<TracePage>(apiPath(["fermata", "threads", thread, "trace"], query));
  const isModel = roleOf(action) === "model";
  return (
    <Part title={isModel ? "Prompt" : "Input"}>
      <Await loaded={loaded}>
        {({ actions }) => {
          const input = actions.find(({ end, has_input }) => has_input && end === action.end)?.input ?? null;
          return isModel && isObject(input) && input.messages ? (
            <Prompt request={input} />
          ) : (
            <Tree value={input} depth={3} />
          );
        }}
      </Await>
    </Part>
  );
}

export function TraceDetails({ thread, action }: { thread: string; action: Action }) {
  const { error, panic } = action;
  const [role, message, args] = [roleOf(action), messageOf(action), argumentsOf(action)];
  const facts = <Tree value={factsOf(action)} depth={action.writes ? 1 : 3} />;
  return (
    <div class="stack details">
      {error && (
        <Notice tone="failed">
          <div>
            <Text text={error} />
            {panic && <code>{visible(`at ${panic.file}:${panic.line}, in ${panic.function}`)}</code>}
          </div>
        </Notice>
      )}
      {action.outcome === "reused" && (
        <p class="muted">This had finished before, so its record was returned and nothing ran.</p>
      )}
      {action.outcome === "cached" && (
        <p class="muted">Its result came from a cache or an earlier branch, and nothing ran.</p>
      )}
      {action.has_input && !args && <Given thread={thread} action={action} />}
      {args && (
        <Part title="Arguments">
          <Tree value={parsed(args)} depth={3} />
        </Part>
      )}
      {role === "tool" && message && (
        <Part title={message.is_error ? "Error" : "Result"}>
          <Tree value={parsed(message.text ?? "")} depth={3} />
        </Part>
      )}
      {role === "model" && message && (
        <Part title="Reply">
          <Bubble message={message} continues />
        </Part>
      )}
      {role ? (
        <details>
          <summary class="muted">The record</summary>
          {facts}
        </details>
      ) : (
        facts
      )}
    </div>
  );
}
