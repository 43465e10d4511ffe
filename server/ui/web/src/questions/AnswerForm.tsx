import { Field, Members } from "../forms/Field";
import { Form } from "../forms/Form";
import { complete, shapeOf } from "../forms/schema";
import { visible } from "../lib/format";
import type { Json } from "../lib/json";
import { type Key, useKept } from "../lib/kept";
import { Button } from "../parts/basics";

export interface AnswerProps {
  draft: Key;
  schema?: Json;
  busy?: boolean;
  error?: Error;
  onAnswer: (answer: Json) => void;
}

const maxButtons = 4;
const anyJson = shapeOf({});
const plainText = shapeOf({ type: "string" });

/** The form for an answer's JSON Schema. */
export function AnswerForm({ draft, schema, busy, error, initial, onAnswer }: AnswerProps & { initial?: Json }) {
  const own = shapeOf(schema);
  // A schema that allows anything most often wants a few words.
  const shape = Object.keys(own.schema).length === 0 ? plainText : own;
  const [value = initial, setValue] = useKept<Json>(draft);
  const [asJson, setAsJson] = useKept<boolean>([...draft, "as JSON"]);

  if (shape.control === "choice" && shape.choices.length <= maxButtons) {
    return (
      <div class="row choices">
        {shape.choices.map((choice) => (
          <Button
            key={choice.label}
            tone={choice.value === true ? "primary" : undefined}
            disabled={busy}
            onClick={() => onAnswer(choice.value)}
          >
            {visible(choice.label)}
          </Button>
        ))}
      </div>
    );
  }
  const toggle = () => {
    if (!asJson) setValue(complete(shape, value));
    setAsJson(!asJson);
  };
  const blank = !asJson && shape.control === "text" && complete(shape, value) === "";
  const control = { path: [], shape, value, onChange: setValue, required: true };
  return (
    <Form
      draft={asJson ? [...draft, "JSON"] : draft}
      error={error}
      onSubmit={() => onAnswer(asJson ? (value ?? null) : complete(shape, value))}
    >
      {asJson ? (
        <Field key="json" label="Your answer, as JSON" {...control} shape={anyJson} />
      ) : shape.control === "object" ? (
        <Members {...control} />
      ) : (
        <Field label="Your answer" {...control} />
      )}
      <div class="row choices">
        <Button tone={blank ? undefined : "primary"} disabled={busy}>
          {shape.control === "null" ? "Carry on" : blank ? "Send a blank answer" : "Send answer"}
        </Button>
        {(shape !== own || shape.control === "object" || shape.control === "list") && (
          <Button tone="quiet" onClick={toggle}>
            {asJson ? "Use the form" : "Write JSON"}
          </Button>
        )}
      </div>
    </Form>
  );
}
