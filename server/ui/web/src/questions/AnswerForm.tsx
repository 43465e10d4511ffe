import { useId, useState } from "preact/hooks";
import { Field, Members } from "../forms/Field";
import { JsonInput } from "../forms/inputs";
import { complete, shapeOf } from "../forms/schema";
import { visible } from "../lib/format";
import type { Json } from "../lib/json";
import { Button, Form } from "../parts/basics";

export interface AnswerProps {
  schema?: Json;
  busy?: boolean;
  onAnswer: (answer: Json) => void;
}

const maxButtons = 4;
const plainText = shapeOf({ type: "string" });

/** The form for an answer's JSON Schema. */
export function AnswerForm({ schema, busy, onAnswer }: AnswerProps) {
  const own = shapeOf(schema);
  // A schema that allows anything most often wants a few words.
  const shape = Object.keys(own.schema).length === 0 ? plainText : own;
  const id = useId();
  const [value, setValue] = useState<Json>();
  const [asJson, setAsJson] = useState(false);

  if (shape.control === "choice" && shape.choices.length <= maxButtons) {
    return (
      <div class="row">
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
  const control = { shape, value, onChange: setValue, required: true };
  return (
    <Form onSubmit={() => onAnswer(asJson ? (value ?? null) : complete(shape, value))}>
      {asJson ? (
        <div class="field">
          <label for={id}>Your answer, as JSON</label>
          <JsonInput id={id} {...control} />
        </div>
      ) : shape.control === "object" ? (
        <Members {...control} />
      ) : (
        <Field label="Your answer" {...control} />
      )}
      <div class="row">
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
