import { useLayoutEffect, useRef } from "preact/hooks";
import { Field, Members } from "../forms/Field";
import { Form } from "../forms/Form";
import { complete, type Shape, shapeOf } from "../forms/schema";
import type { Json, JsonObject } from "../lib/json";
import { type Key, useKept } from "../lib/kept";
import { Button } from "../parts/basics";
import type { AnswerProps } from "./AnswerForm";
import { Requested } from "./Asked";
import { argumentShape, choicesIn, type Request } from "./approval";

interface DecideProps {
  draft: Key;
  /** Leads to this request's decision, from the whole answer. */
  path: string[];
  request: Request;
  args: Shape;
  busy?: boolean;
  error?: Error;
  onDecide: (decision: JsonObject) => void;
}

const reasonShape = shapeOf({ type: "string" });

function Decide({ draft, path, request, args, busy, error, onDecide }: DecideProps) {
  const [mode, setMode] = useKept<"edit" | "reject">([...draft, "mode"]);
  const [reason, setReason] = useKept<Json>([...draft, "reason"]);
  const [edited = request.args, setEdited] = useKept<Json>([...draft, "arguments"]);
  const box = useRef<HTMLDivElement>(null);
  const shownMode = useRef(mode);
  useLayoutEffect(() => {
    if (mode !== shownMode.current) box.current?.querySelector<HTMLElement>("textarea, input, select")?.focus();
    shownMode.current = mode;
  }, [mode]);

  if (!mode) {
    return (
      <div class="row choices">
        {request.allowed.includes("approve") && (
          <Button tone="primary" icon="check" disabled={busy} onClick={() => onDecide({ type: "approve" })}>
            Approve
          </Button>
        )}
        {request.allowed.includes("edit") && (
          <Button icon="edit" disabled={busy} onClick={() => setMode("edit")}>
            Change…
          </Button>
        )}
        {request.allowed.includes("reject") && (
          <Button icon="close" disabled={busy} onClick={() => setMode("reject")}>
            Reject…
          </Button>
        )}
      </div>
    );
  }
  const decision = (): JsonObject =>
    mode === "edit"
      ? { type: mode, edited_action: { name: request.name, args: complete(args, edited) } }
      : { type: mode, ...(reason ? { message: reason } : {}) };
  const editor = {
    path: [...path, "edited_action", "args"],
    shape: args,
    value: edited,
    onChange: setEdited,
    required: true,
  };
  return (
    <div ref={box} class="inset">
      <Form draft={draft} error={error} onSubmit={() => onDecide(decision())}>
        {mode === "reject" && (
          <Field
            path={[...path, "message"]}
            label="Reason (optional)"
            shape={reasonShape}
            value={reason}
            onChange={setReason}
            required={false}
          />
        )}
        {mode === "edit" &&
          (args.control === "object" ? <Members {...editor} /> : <Field label="Arguments" {...editor} />)}
        <div class="row">
          <Button tone={mode === "edit" ? "primary" : "danger"} disabled={busy}>
            {mode === "edit" ? "Approve with changes" : "Reject"}
          </Button>
          <Button tone="quiet" onClick={() => setMode(undefined)}>
            Back
          </Button>
        </div>
      </Form>
    </div>
  );
}

const decided: Record<string, string> = {
  approve: "To be approved",
  edit: "To be approved with changes",
  reject: "To be rejected",
};

/** One call is answered by its decision. Several are sent together, once all are decided. */
export function ApprovalForm({
  draft,
  requests,
  schema,
  busy,
  error,
  onAnswer,
}: AnswerProps & { requests: Request[] }) {
  const [decisions = requests.map(() => null), setDecisions] = useKept<(JsonObject | null)[]>([...draft, "decisions"]);
  const decide = (i: number, decision: JsonObject | null) =>
    requests.length === 1 ? onAnswer({ decisions: [decision] }) : setDecisions(decisions.with(i, decision));
  return (
    <>
      {requests.map((request, i) => (
        <div class="stack request" key={i}>
          <Requested request={request} choice={choicesIn({ decisions: [decisions[i] ?? null] })?.[0]} />
          {decisions[i] ? (
            <div class="row choices">
              <strong>{decided[String(decisions[i].type)]}</strong>
              <Button tone="quiet" onClick={() => decide(i, null)}>
                Undo
              </Button>
            </div>
          ) : (
            <Decide
              draft={[...draft, String(i)]}
              path={["decisions", String(i)]}
              error={error}
              request={request}
              args={argumentShape(schema)}
              busy={busy}
              onDecide={(decision) => decide(i, decision)}
            />
          )}
        </div>
      ))}
      {requests.length > 1 && (
        <Button tone="primary" disabled={busy || decisions.includes(null)} onClick={() => onAnswer({ decisions })}>
          Send decisions
        </Button>
      )}
    </>
  );
}
