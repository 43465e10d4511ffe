import { useState } from "preact/hooks";
import { topologyAt } from "../../api/graphs";
import { messagesIn } from "../../api/messages";
import type { Snapshot } from "../../api/types";
import { edit, fork } from "../../api/verbs";
import { Field } from "../../forms/Field";
import { MessagesEditor } from "../../forms/MessagesEditor";
import { isConversation, type Shape, shapeOf } from "../../forms/schema";
import { count } from "../../lib/format";
import { type Json, type JsonObject, member, sameJson, withMember } from "../../lib/json";
import { useAction } from "../../lib/load";
import { Button, Dialog, Form } from "../../parts/basics";
import { ErrorNotice } from "../../parts/states";
import type { ThreadView } from "./context";

const wording = {
  edit: {
    title: "Edit the state",
    submit: "Save",
    says: "This adds a checkpoint and runs nothing. Open questions stay open.",
  },
  branch: {
    title: "Edit at",
    submit: "Save",
    says: "This starts a new branch with your changes, and runs nothing until you continue it.",
  },
  fork: {
    title: "Fork from",
    submit: "Fork and run",
    says: "This starts a new branch with your changes. Everything after this point runs again, side effects included, and asks again. The old branch is kept.",
  },
  replay: {
    title: "Replay from",
    submit: "Replay",
    says: "This starts a new branch. Everything after this point runs again, side effects included, and asks again. The old branch is kept.",
  },
};

export type Verb = keyof typeof wording;

/** Scalars get their own controls. The rest are edited as JSON, which loses nothing that a schema leaves out. */
function editorShape(schema: Json | undefined): Shape {
  const shape = shapeOf(schema);
  const scalar = ["text", "integer", "number", "choice"].includes(shape.control);
  return scalar && !shape.nullable ? shape : shapeOf({});
}

interface EditorProps {
  name: string;
  schema?: Json;
  original: Json | undefined;
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
  asJson: boolean;
}

function FieldEditor({ name, schema, original, value, onChange, asJson }: EditorProps) {
  const messages = !asJson && isConversation(schema) && messagesIn(value);
  if (messages)
    return (
      <MessagesEditor label={name} messages={messages} onChange={(edited) => onChange(edited as unknown as Json)} />
    );
  return (
    <Field
      label={name}
      shape={editorShape(asJson ? {} : schema)}
      required={original !== undefined}
      value={value}
      onChange={onChange}
    />
  );
}

interface Props {
  verb: Verb;
  view: ThreadView;
  at: Snapshot;
  onClose: () => void;
  onDone?: () => void;
}

function StateForm({ verb, view: { graph, target }, at, onClose, onDone }: Props) {
  // The thread may move on while the dialog is open, and only what the user changes is to be written.
  const [{ values, checkpoint }] = useState(at);
  const [edited, setEdited] = useState<JsonObject>(values);
  const [asJson, setAsJson] = useState(false);
  const action = useAction();
  const fields = (graph && topologyAt(graph.topology, checkpoint)?.fields) ?? [];
  const changes = Object.entries(edited).filter(([name, value]) => !sameJson(value, member(values, name)));
  const update = Object.fromEntries(changes.map(([name, value]) => [name, { $set: value }]));
  const runs = verb === "fork" || verb === "replay";

  async function submit() {
    if (!target) return;
    if (runs) await fork(target, checkpoint.id, update);
    else await edit(target, verb === "branch" ? checkpoint.id : undefined, update);
    onClose();
    onDone?.();
  }
  return (
    <Form onSubmit={() => action.run(submit)}>
      <p class="muted">{wording[verb].says}</p>
      {verb !== "replay" &&
        fields.map(({ name, schema }) => (
          <FieldEditor
            key={name}
            name={name}
            schema={schema}
            asJson={asJson}
            original={member(values, name)}
            value={member(edited, name)}
            onChange={(value) => setEdited(withMember(edited, name, value))}
          />
        ))}
      <footer class="stack">
        <ErrorNotice error={action.error} />
        <div class="row">
          <Button tone="primary" disabled={action.busy || (!runs && changes.length === 0)}>
            {wording[verb].submit}
          </Button>
          {verb !== "replay" && (
            <>
              <Button tone="quiet" onClick={() => setAsJson(!asJson)}>
                {asJson ? "Use the form" : "Write JSON"}
              </Button>
              <span class="muted">{count(changes.length, "field")} changed</span>
            </>
          )}
        </div>
      </footer>
    </Form>
  );
}

export function StateDialog(props: Props) {
  const { verb, at, onClose } = props;
  const { title } = wording[verb];
  return (
    <Dialog title={verb === "edit" ? title : `${title} checkpoint #${at.checkpoint.id}`} onClose={onClose}>
      <StateForm {...props} />
    </Dialog>
  );
}
