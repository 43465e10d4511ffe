import { useState } from "preact/hooks";
import { ApiError } from "../../api/client";
import { topologyAt } from "../../api/graphs";
import { messagesIn } from "../../api/messages";
import type { Snapshot, Field as StateField } from "../../api/types";
import { edit, fork, type Target } from "../../api/verbs";
import { Field } from "../../forms/Field";
import { Form } from "../../forms/Form";
import { MessagesEditor } from "../../forms/MessagesEditor";
import { isConversation, type Shape, shapeOf, strayNull } from "../../forms/schema";
import { count, visible } from "../../lib/format";
import { type Json, type JsonObject, member, sameJson, withMember } from "../../lib/json";
import { forget, useKept } from "../../lib/kept";
import { useAction } from "../../lib/load";
import { go, link } from "../../lib/route";
import { Button, Dialog } from "../../parts/basics";
import { announce, ErrorNotice, Notice } from "../../parts/states";
import { BranchWarning, isFinished, ReachWarning, unfinishedIn } from "./Consequences";
import type { ThreadView, Verb } from "./context";
import { Plan, ReuseChoice, type Taking, usePreview } from "./Rerun";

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
    says: "This starts a new branch with your changes. The old branch is kept.",
  },
  replay: {
    title: "Replay from",
    submit: "Replay",
    says: "This starts a new branch. The old branch is kept.",
  },
};

/** Scalars get their own controls. The rest are edited as JSON, which loses nothing that a schema leaves out. */
function editorShape(schema: Json | undefined): Shape {
  const shape = shapeOf(schema);
  const scalar = ["text", "line", "integer", "number", "choice"].includes(shape.control);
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
      path={[name]}
      label={name}
      shape={editorShape(asJson ? {} : schema)}
      required={original !== undefined}
      value={value}
      onChange={onChange}
    />
  );
}

/** A branch that starts its step afresh has none of the writes that the step's tasks had made. */
function withoutWrites({ values, stored, tasks }: Snapshot): JsonObject {
  const writes = tasks.flatMap((task) => task.writes ?? []);
  return writes.reduce((all, { field }) => withMember(all, field, member(stored, field)), values);
}

function refuseStrayNulls(fields: StateField[], changes: JsonObject): void {
  const faults = fields.flatMap(({ name, schema }) => {
    const value = member(changes, name);
    const path = value === undefined || value === null ? undefined : strayNull(shapeOf(schema), value);
    return path ? [{ path: [name, ...path], message: "cannot be null" }] : [];
  });
  if (faults.length > 0) throw new ApiError({ error: "invalid_state", message: "", faults });
}

interface Props {
  verb: Verb;
  view: ThreadView;
  target: Target;
  /** The thread may move on while the dialog is open, but this stays as it was. */
  at: Snapshot;
  onClose: () => void;
}

function StateForm({ verb, view, target, at, onClose }: Props) {
  const { graph, head, route } = view;
  const { checkpoint } = at;
  const draft = ["draft", "state", target.thread, verb, String(checkpoint.id)];
  // Only what the user changes is kept, and written.
  const [changes = {}, setChanges] = useKept<JsonObject>(draft);
  const [asJson, setAsJson] = useState(false);
  const [redraws, setRedraws] = useState(0);
  const action = useAction();
  const fields = (graph && topologyAt(graph.topology, checkpoint)?.fields) ?? [];
  const finished = at.tasks.filter(isFinished).map((task) => task.id);
  const canKeep = verb === "fork" && finished.length > 0;
  const [taking, setTaking] = useState<Taking>(canKeep ? "finished" : "nothing");
  const reuse = taking === "results" || taking === "answers" ? taking : undefined;
  const keeps = taking === "finished";
  const values = verb === "edit" || keeps ? at.values : withoutWrites(at);
  const changed = Object.keys(changes);
  const overtaken = changed.filter((name) => !sameJson(member(values, name), member(head.values, name)));
  const runs = verb === "fork" || verb === "replay";
  const update = Object.fromEntries(Object.entries(changes).map(([name, value]) => [name, { $set: value }]));
  const previewed = usePreview(target.thread, checkpoint.id, update, reuse);
  const ready = runs ? !reuse || previewed !== undefined : changed.length > 0;

  async function submit() {
    refuseStrayNulls(fields, changes);
    let made: number | undefined;
    if (runs) await fork(target, checkpoint.id, update, { reuse, keep_tasks: keeps ? finished : undefined });
    else made = await edit(target, verb === "branch" ? checkpoint.id : undefined, update);
    forget(draft);
    onClose();
    if (verb !== "edit") announce(runs ? "A new branch has started." : "A new branch is saved. Nothing has run yet.");
    else announce(`The state was changed${unfinishedIn(at).length > 0 ? ", but not inside its subgraphs" : ""}.`);
    if (verb === "edit" && route.path[2] !== "history") return;
    const subgraphs = route.query.has("subgraphs") || checkpoint.path.length > 0;
    go(link(["threads", target.thread, "history"], { subgraphs, at: checkpoint.path.length > 0 && made }));
  }
  function discard() {
    forget(draft);
    setRedraws(redraws + 1);
  }
  /** The fields that are not changed show other values now. */
  function retake(next: Taking) {
    setTaking(next);
    setRedraws(redraws + 1);
  }
  return (
    <Form draft={draft} error={action.error} onSubmit={() => action.run(submit)}>
      <p class="muted">{wording[verb].says}</p>
      {runs && <ReuseChoice taking={taking} midStep={canKeep} onChange={retake} />}
      {verb === "edit" ? <ReachWarning view={view} at={at} /> : <BranchWarning view={view} at={at} taking={taking} />}
      {reuse && <Plan {...previewed} />}
      {verb !== "replay" &&
        fields.map(({ name, schema }) => (
          <FieldEditor
            key={`${redraws} ${name}`}
            name={name}
            schema={schema}
            asJson={asJson}
            original={member(values, name)}
            value={member({ ...values, ...changes }, name)}
            onChange={(value) =>
              setChanges(withMember(changes, name, sameJson(value, member(values, name)) ? undefined : value))
            }
          />
        ))}
      <footer class="stack">
        {verb === "edit" && !action.busy && overtaken.length > 0 && (
          <Notice tone="paused">
            The thread has changed {visible(overtaken.join(", "))} since you opened this. Saving replaces that.
          </Notice>
        )}
        <ErrorNotice error={action.error} />
        <div class="row">
          <Button tone="primary" disabled={action.busy || !ready}>
            {wording[verb].submit}
          </Button>
          {verb !== "replay" && (
            <Button tone="quiet" onClick={() => setAsJson(!asJson)}>
              {asJson ? "Use the form" : "Write JSON"}
            </Button>
          )}
          {changed.length > 0 && (
            <>
              <Button tone="quiet" onClick={discard}>
                Discard
              </Button>
              <span class="muted">{count(changed.length, "field")} changed</span>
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
      <StateForm key={`${verb} ${at.checkpoint.id}`} {...props} />
    </Dialog>
  );
}
