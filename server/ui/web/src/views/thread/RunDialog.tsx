import type { Field } from "../../api/types";
import { run, type Target } from "../../api/verbs";
import { Form } from "../../forms/Form";
import { InputFields, inputOf } from "../../forms/InputFields";
import type { JsonObject } from "../../lib/json";
import { forget, useKept } from "../../lib/kept";
import { useAction } from "../../lib/load";
import { Button, Dialog } from "../../parts/basics";
import { ErrorNotice } from "../../parts/states";

interface Props {
  target: Target;
  fields: Field[];
  onClose: () => void;
}

export function RunDialog({ target, fields, onClose }: Props) {
  const draft = ["draft", "run", target.thread];
  const [entered = {}, setEntered] = useKept<JsonObject>(draft);
  const action = useAction();
  async function start() {
    await run(target, inputOf(fields, entered));
    forget(draft);
    onClose();
  }
  return (
    <Dialog title="Run again with new input" onClose={onClose}>
      <Form draft={draft} error={action.error} onSubmit={() => action.run(start)}>
        <InputFields fields={fields} entered={entered} onChange={setEntered} />
        <ErrorNotice error={action.error} />
        <Button tone="primary" icon="play" disabled={action.busy}>
          Start
        </Button>
      </Form>
    </Dialog>
  );
}
