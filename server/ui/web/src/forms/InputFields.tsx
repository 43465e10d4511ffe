import type { Field as StateField } from "../api/types";
import { words } from "../lib/format";
import { type JsonObject, member, withMember } from "../lib/json";
import { Field } from "./Field";
import { complete, isConversation, shapeOf } from "./schema";

const message = shapeOf({ type: "string", title: "Message" });

function inputShape(field: StateField) {
  return isConversation(field.schema) ? message : shapeOf(field.schema);
}

/** Turns what was entered into a run's input. Fields left blank are not written. */
export function inputOf(fields: StateField[], entered: JsonObject): JsonObject {
  const given = fields.filter((field) => member(entered, field.name) !== undefined);
  return Object.fromEntries(
    given.map((field) => {
      const value = complete(inputShape(field), entered[field.name]);
      return [field.name, isConversation(field.schema) ? [{ role: "user", text: value }] : value];
    }),
  );
}

interface Props {
  fields: StateField[];
  entered: JsonObject;
  onChange: (entered: JsonObject) => void;
}

/** A state does not say which fields are input, but it is nearly always the first. */
export function InputFields({ fields, entered, onChange }: Props) {
  const [first, ...others] = fields.map((field) => (
    <Field
      key={field.name}
      path={[field.name]}
      label={words(field.name)}
      shape={inputShape(field)}
      required={false}
      value={member(entered, field.name)}
      onChange={(value) => onChange(withMember(entered, field.name, value))}
    />
  ));
  return (
    <>
      {first}
      {others.length > 0 && (
        <details>
          <summary>Other fields ({others.length})</summary>
          <div class="stack">{others}</div>
        </details>
      )}
    </>
  );
}
