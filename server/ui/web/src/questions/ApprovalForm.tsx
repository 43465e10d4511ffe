import { useEffect, useRef, useState } from "preact/hooks";
import { Field, Members } from "../forms/Field";
import { complete, type Shape, shapeOf } from "../forms/schema";
import { visible } from "../lib/format";
import { isObject, type Json, type JsonObject } from "../lib/json";
import { Button, Form } from "../parts/basics";
import { Text } from "../parts/Text";
import { Facts } from "../parts/Value";
import type { AnswerProps } from "./AnswerForm";
import { argumentShape, type Request } from "./approval";

interface DecideProps {
  request: Request;
  args: Shape;
  busy?: boolean;
  onDecide: (decision: JsonObject) => void;
}

const reasonShape = shapeOf({ type: "string" });

function Decide({ request, args, busy, onDecide }: DecideProps) {
  const [mode, setMode] = useState<"edit" | "reject">();
  const [reason, setReason] = useState<Json>();
  const [edited, setEdited] = useState<Json | undefined>(request.args);
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (mode) box.current?.querySelector<HTMLElement>("textarea, input, select")?.focus();
  }, [mode]);

  if (!mode) {
    return (
      <div class="row">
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
  const editor = { shape: args, value: edited, onChange: setEdited, required: true };
  return (
    <div ref={box} class="inset">
      <Form onSubmit={() => onDecide(decision())}>
        {mode === "reject" && (
          <Field label="Reason (optional)" shape={reasonShape} value={reason} onChange={setReason} required={false} />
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
export function ApprovalForm({ requests, schema, busy, onAnswer }: AnswerProps & { requests: Request[] }) {
  const [decisions, setDecisions] = useState<(JsonObject | null)[]>(() => requests.map(() => null));
  const decide = (i: number, decision: JsonObject | null) =>
    requests.length === 1 ? onAnswer({ decisions: [decision] }) : setDecisions(decisions.with(i, decision));
  return (
    <>
      {requests.map((request, i) => (
        <div class="stack request" key={i}>
          <h3>
            Allow <code>{visible(request.name)}</code> to go ahead?
          </h3>
          {request.description && <Text text={request.description} whole />}
          {!(isObject(request.args) && Object.keys(request.args).length === 0) && <Facts value={request.args} />}
          {decisions[i] ? (
            <div class="row">
              <strong>{decided[String(decisions[i].type)]}</strong>
              <Button tone="quiet" onClick={() => decide(i, null)}>
                Undo
              </Button>
            </div>
          ) : (
            <Decide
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
