import { useId, useState } from "preact/hooks";
import { visible, words } from "../lib/format";
import { isNumber, isObject, type Json, member, withMember } from "../lib/json";
import { Button } from "../parts/basics";
import { ChoiceInput, type InputProps, JsonInput, NumberInput, TextInput, TimeInput } from "./inputs";
import { complete, itemsOf, propertiesOf, type Shape } from "./schema";

interface FieldProps extends Omit<InputProps, "id"> {
  label: string;
  depth?: number;
}

/** Below this a value is typed as JSON, which also ends a schema that refers to itself. */
const maxDepth = 4;

const inputs = { choice: ChoiceInput, text: TextInput, time: TimeInput, integer: NumberInput, number: NumberInput };

function hintOf({ schema: { description, minimum, maximum } }: Shape): string {
  const range = isNumber(minimum) && isNumber(maximum) ? `From ${minimum} to ${maximum}.` : "";
  return [typeof description === "string" ? description : "", range].join(" ").trim();
}

export function Members({ shape, value, onChange, required, depth = 0 }: Omit<FieldProps, "label">) {
  const object = isObject(value) ? value : {};
  const needed = required || isObject(value);
  return (
    <>
      {propertiesOf(shape).map((property) => (
        <Field
          key={property.name}
          label={words(property.name)}
          shape={property.shape}
          depth={depth + 1}
          required={needed && property.required}
          value={member(object, property.name)}
          onChange={(inner) => {
            const next = withMember(object, property.name, inner);
            onChange(required || Object.keys(next).length > 0 ? next : undefined);
          }}
        />
      ))}
    </>
  );
}

function Items({ shape, value, onChange, depth = 0 }: FieldProps) {
  const items = Array.isArray(value) ? value : [];
  const itemShape = itemsOf(shape);
  // A removal shifts the items, so the inputs start afresh from their values.
  const [removals, setRemovals] = useState(0);
  const remove = (i: number) => {
    setRemovals(removals + 1);
    onChange(items.toSpliced(i, 1));
  };
  const set = (i: number, item: Json | undefined) => onChange(items.with(i, item ?? null));
  return (
    <>
      {items.map((item, i) => (
        <div class="item" key={`${removals} ${i}`}>
          <Field
            label={`Item ${i + 1}`}
            shape={itemShape}
            depth={depth + 1}
            required
            value={item ?? undefined}
            onChange={(next) => set(i, next)}
          />
          <Button icon="close" tone="quiet" label={`Remove item ${i + 1}`} onClick={() => remove(i)} />
        </div>
      ))}
      <Button icon="plus" onClick={() => onChange([...items, complete(itemShape, undefined)])}>
        Add an item
      </Button>
    </>
  );
}

/** Draws the control that suits a schema, with its label and its hint. */
export function Field(props: FieldProps) {
  const id = useId();
  const { shape, depth = 0 } = props;
  const { title, default: preset } = shape.schema;
  const label = visible(typeof title === "string" ? title : props.label);
  const hint = hintOf(shape) && <small class="muted">{visible(hintOf(shape))}</small>;
  const required = props.required && !shape.nullable;
  const value = props.value === undefined && props.required ? preset : props.value;
  const control = depth > maxDepth && (shape.control === "object" || shape.control === "list") ? "json" : shape.control;
  if (control === "null") return null;
  if (control === "object" || control === "list") {
    const Group = control === "object" ? Members : Items;
    return (
      <fieldset class="stack">
        <legend>{label}</legend>
        {hint}
        <Group {...props} value={value} required={required} />
      </fieldset>
    );
  }
  const Input = control === "json" ? JsonInput : inputs[control];
  return (
    <div class="field">
      <label id={`${id}-label`} for={id}>
        {label}
      </label>
      <Input id={id} shape={shape} value={value} onChange={props.onChange} required={required} />
      {hint}
    </div>
  );
}
