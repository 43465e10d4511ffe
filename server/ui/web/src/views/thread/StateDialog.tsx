import { useState } from "preact/hooks";
import { topologyAt } from "../../api/graphs";
import type { Snapshot } from "../../api/types";
import { edit, fork } from "../../api/verbs";
import { Field } from "../../forms/Field";
import { type Shape, shapeOf } from "../../forms/schema";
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

interface Props {
  verb: Verb;
  view: ThreadView;
  at: Snapshot;
  onClose: () => void;
  onDone?: () => void;
}

export function StateDialog({ verb, view: { graph, target }, at, onClose, onDone }: Props) {
  // The thread may move on while the dialog is open, and only what the user changes is to be written.
  const [{ values, checkpoint }] = useState(at);
  const [edited, setEdited] = useState<JsonObject>(values);
  const action = useAction();
  const fields = (graph && topologyAt(graph.topology, checkpoint)?.fields) ?? [];
  const names = [...new Set([...fields.map((field) => field.name), ...Object.keys(values)])];
  const changes = Object.entries(edited).filter(([name, value]) => !sameJson(value, member(values, name)));
  const update = Object.fromEntries(changes.map(([name, value]) => [name, { $set: value }]));
  const runs = verb === "fork" || verb === "replay";

  async function submit() {
    if (!target) return;
    await (runs
      ? fork(target, checkpoint.id, update)
      : edit(target, verb === "branch" ? checkpoint.id : undefined, update));
    onClose();
    onDone?.();
  }
  const { title, says, submit: label } = wording[verb];
  return (
    <Dialog title={verb === "edit" ? title : `${title} checkpoint ${checkpoint.id}`} onClose={onClose}>
      <Form onSubmit={() => action.run(submit)}>
        <p class="muted">{says}</p>
        {verb !== "replay" &&
          names.map((name) => (
            <Field
              key={name}
              label={name}
              shape={editorShape(fields.find((field) => field.name === name)?.schema)}
              required={member(values, name) !== undefined}
              value={member(edited, name)}
              onChange={(value) => setEdited(withMember(edited, name, value))}
            />
          ))}
        <ErrorNotice error={action.error} />
        <footer class="row">
          <Button tone="primary" disabled={action.busy || (!runs && changes.length === 0)}>
            {label}
          </Button>
          {verb !== "replay" && <span class="muted">{count(changes.length, "field")} changed</span>}
        </footer>
      </Form>
    </Dialog>
  );
}
