import { useContext, useId, useState } from "preact/hooks";
import type { Fault } from "../api/types";
import { inWords, visible, words } from "../lib/format";
import { isNumber, isObject, type Json, member, withMember } from "../lib/json";
import { forget } from "../lib/kept";
import { Button } from "../parts/basics";
import { FormContext } from "./Form";
import { ChoiceInput, type InputProps, JsonInput, LineInput, NumberInput, TextInput, TimeInput } from "./inputs";
import { complete, itemsOf, propertiesOf, type Shape } from "./schema";

interface FieldProps extends Omit<InputProps, "id"> {
  label: string;
  depth?: number;
}

/** Below this a value is typed as JSON, which also ends a schema that refers to itself. */
const maxDepth = 4;

const inputs = {
  choice: ChoiceInput,
  text: TextInput,
  line: LineInput,
  time: TimeInput,
  integer: NumberInput,
  number: NumberInput,
  json: JsonInput,
};

function Hint({ shape }: { shape: Shape }) {
  const { description, minimum, maximum, default: preset } = shape.schema;
  const range =
    isNumber(minimum) && isNumber(maximum)
      ? `From ${minimum} to ${maximum}.`
      : isNumber(maximum) && `At most ${maximum}.`;
  const fallback = preset !== undefined && `The default is ${inWords(preset)}.`;
  const hint = [typeof description === "string" && description, range, fallback].filter(Boolean).join(" ");
  return hint ? <small class="muted">{visible(hint)}</small> : null;
}

const lineDemands: Record<string, string> = {
  date: "must be a date that exists",
  "datetime-local": "must be a date that exists, with a time",
  email: "must be an email address",
  url: "must be a full address, such as https://example.com",
};

/** Says why the browser will not send an input. One with a mistake of its own has said so already. */
function objectionTo({ validity, type }: HTMLInputElement): string | undefined {
  if (validity.customError) return undefined;
  return validity.valueMissing && !validity.badInput ? "is required" : (lineDemands[type] ?? "is not valid");
}

/** Returns what the browser or the server has against a field, until it is changed. */
function useFaults(path: string[], label: string, isGroup: boolean) {
  const { faults } = useContext(FormContext);
  const [objection, setObjection] = useState<string>();
  const [mended, setMended] = useState<Fault[]>();
  const isOwn = (fault: Fault) =>
    path.every((name, i) => fault.path[i] === name) && (!isGroup || fault.path.length === path.length);
  const own = objection ? [{ path, message: objection }] : faults === mended ? [] : faults.filter(isOwn);
  return {
    shown: own.map((fault, i) => (
      <small key={i} class="mistake fault" role="alert">
        {visible(`${[label, ...fault.path.slice(path.length)].join(" › ")} ${fault.message}.`)}
      </small>
    )),
    onInvalidCapture: (event: Event) => setObjection(objectionTo(event.target as HTMLInputElement)),
    onInput: () => {
      setObjection(undefined);
      setMended(faults);
    },
  };
}

export function Members({ path, shape, value, onChange, required, depth = 0 }: Omit<FieldProps, "label">) {
  const object = isObject(value) ? value : {};
  const needed = required || isObject(value);
  return (
    <>
      {propertiesOf(shape).map((property) => (
        <Field
          key={property.name}
          path={[...path, property.name]}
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

function Items({ path, shape, value, onChange, depth = 0 }: FieldProps) {
  const { draft } = useContext(FormContext);
  const items = Array.isArray(value) ? value : [];
  const itemShape = itemsOf(shape);
  // A removal shifts the items, so the inputs start afresh from their values.
  const [removals, setRemovals] = useState(0);
  const remove = (i: number) => {
    setRemovals(removals + 1);
    forget([...draft, "wrong", ...path]);
    onChange(items.toSpliced(i, 1));
  };
  const set = (i: number, item: Json | undefined) => onChange(items.with(i, item ?? null));
  return (
    <>
      {items.map((item, i) => (
        <div class="item" key={`${removals} ${i}`}>
          <Field
            path={[...path, String(i)]}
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

/** Draws the control that suits a schema, with its label, its hint and its faults. */
export function Field(props: FieldProps) {
  const id = useId();
  const { path, shape, depth = 0 } = props;
  const { title, default: preset } = shape.schema;
  const label = visible(typeof title === "string" ? title : props.label);
  const required = props.required && !shape.nullable;
  const control = depth > maxDepth && (shape.control === "object" || shape.control === "list") ? "json" : shape.control;
  const { shown: faults, ...watch } = useFaults(path, label, control === "object" || control === "list");
  // The default stands in until the field is touched. A blank is then a blank, or null where one must be sent.
  const [touched, setTouched] = useState(false);
  const [clearings, setClearings] = useState(0);
  const value = props.value === undefined && props.required && !touched ? preset : props.value;
  const onChange = (next: Json | undefined) => {
    setTouched(true);
    props.onChange(next === undefined && props.required && shape.nullable ? null : next);
  };
  const clear = () => {
    setClearings(clearings + 1);
    onChange(undefined);
  };
  if (control === "null") return null;
  if (control === "object" || control === "list") {
    const Group = control === "object" ? Members : Items;
    return (
      <fieldset class="stack" onInput={watch.onInput}>
        <legend>{label}</legend>
        <Hint shape={shape} />
        <Group {...props} key={clearings} value={value} onChange={onChange} required={required} />
        {control === "object" && !required && isObject(value) && (
          <Button tone="quiet" icon="close" onClick={clear}>
            Leave this out
          </Button>
        )}
        {faults}
      </fieldset>
    );
  }
  const Input = inputs[control];
  return (
    <div class="field" {...watch}>
      <label id={`${id}-label`} for={id} class={required && depth > 0 ? "required" : undefined}>
        {label}
      </label>
      <Input id={id} path={path} shape={shape} value={value} onChange={onChange} required={required} />
      {faults}
      <Hint shape={shape} />
    </div>
  );
}
