import type { Topic } from "../../api/types";
import { signal } from "../../api/verbs";
import { Field, Members } from "../../forms/Field";
import { Form } from "../../forms/Form";
import { complete, shapeOf } from "../../forms/schema";
import type { Json } from "../../lib/json";
import { forget, useKept } from "../../lib/kept";
import { useAction } from "../../lib/load";
import { Button, Dialog } from "../../parts/basics";
import { announce, ErrorNotice } from "../../parts/states";
import type { ThreadView } from "./context";

interface Props {
  view: ThreadView;
  topics: Topic[];
  onClose: () => void;
}

export function SignalDialog({ view: { thread, head }, topics, onClose }: Props) {
  const drafts = ["draft", "signal", thread.thread_id];
  const awaited = head.waits?.flatMap((wait) => wait.topics ?? []) ?? [];
  const [chosen, choose] = useKept<Json>(drafts);
  // The topic is fixed with the first thing typed, as what the thread waits for may change meanwhile.
  const topic = topics.find(({ name }) => name === (chosen ?? awaited[0])) ?? topics[0];
  const draft = [...drafts, topic?.name ?? ""];
  const [value, setValue] = useKept<Json>(draft);
  const action = useAction();
  if (!topic) return null;

  const shape = shapeOf(topic.schema);
  const onChange = (next: Json | undefined) => {
    choose(topic.name);
    setValue(next);
  };
  const control = { path: [], shape, value, onChange, required: true };
  const send = async () => {
    await signal(thread.thread_id, topic.name, complete(shape, value));
    forget(drafts);
    onClose();
    announce(`The signal is stored. It stays in the thread until a node takes it from “${topic.name}”.`);
  };
  return (
    <Dialog title="Send a signal" onClose={onClose}>
      <Form draft={draft} error={action.error} onSubmit={() => action.run(send)}>
        <Field
          path={["#topic"]}
          label="Topic"
          shape={shapeOf({ enum: topics.map(({ name }) => name) })}
          value={topic.name}
          onChange={choose}
          required
        />
        {shape.control === "object" ? (
          <Members key={topic.name} {...control} />
        ) : (
          <Field key={topic.name} label="Value" {...control} />
        )}
        <ErrorNotice error={action.error} />
        <Button tone="primary" disabled={action.busy}>
          Send
        </Button>
      </Form>
    </Dialog>
  );
}
