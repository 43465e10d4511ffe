import { useState } from "preact/hooks";
import { visible } from "../lib/format";
import { isNumber, type Json, parseJson, parseNumber, printJson, sameJson } from "../lib/json";
import type { Shape } from "./schema";

export interface InputProps {
  id: string;
  shape: Shape;
  /** Undefined is a blank. */
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
  required: boolean;
}

/** Enter submits, as it does in a one-line input, and Shift+Enter starts a new line. */
export function submitOnEnter(event: KeyboardEvent): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  (event.currentTarget as HTMLTextAreaElement).form?.requestSubmit();
}

export function TextInput({ id, shape, value, onChange, required }: InputProps) {
  const text = typeof value === "string" ? value : "";
  const { minLength } = shape.schema;
  return (
    <textarea
      id={id}
      rows={Math.min(text.split("\n").length, 12)}
      value={text}
      required={required && typeof minLength === "number" && minLength > 0}
      onKeyDown={text.includes("\n") ? undefined : submitOnEnter}
      onInput={(event) => onChange(event.currentTarget.value || (required ? "" : undefined))}
    />
  );
}

/** Holds what is being typed, which may not be a value yet. A mistake keeps the form from being sent. */
function useDraft({ value, onChange }: InputProps, print: (value: Json) => string, parse: (text: string) => Json) {
  const [text, setText] = useState(() => (value === undefined ? "" : print(value)));
  const [mistake, setMistake] = useState("");
  function onInput(event: Event) {
    const input = event.currentTarget as HTMLInputElement | HTMLTextAreaElement;
    let problem = "";
    try {
      onChange(input.value.trim() === "" ? undefined : parse(input.value));
    } catch (error) {
      problem = (error as Error).message;
    }
    input.setCustomValidity(problem);
    setMistake(problem);
    setText(input.value);
  }
  return { text, onInput, mistake: mistake && <small class="mistake">{mistake}</small> };
}

function readNumber(typed: string, whole: boolean): Json {
  const text = typed
    .trim()
    .replace(/^\+/, "")
    .replace(/^(-?)0+(?=\d)/, "$1")
    .replace(/^(-?)\./, "$10.");
  if ((whole ? /^-?\d+$/ : /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i).test(text)) return parseNumber(text);
  throw new Error(whole ? "Enter a whole number, such as 12." : "Enter a number, such as 12.5.");
}

/** A text input, because one of type number rounds what it holds. */
export function NumberInput(props: InputProps) {
  const print = (value: Json) => (isNumber(value) ? String(value) : "");
  const { text, onInput, mistake } = useDraft(props, print, (typed) =>
    readNumber(typed, props.shape.control === "integer"),
  );
  return (
    <>
      <input id={props.id} class="short" autoComplete="off" required={props.required} value={text} onInput={onInput} />
      {mistake}
    </>
  );
}

export function JsonInput(props: InputProps) {
  const { text, onInput, mistake } = useDraft(props, (value) => printJson(value, 2), parseJson);
  return (
    <>
      <textarea
        id={props.id}
        class="code"
        placeholder="JSON"
        spellcheck={false}
        rows={Math.min(text.split("\n").length, 14)}
        required={props.required}
        value={text}
        onInput={onInput}
      />
      {mistake}
    </>
  );
}

function localTime(value: Json): string {
  const date = new Date(typeof value === "string" ? value : Number.NaN);
  if (Number.isNaN(date.getTime())) return "";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

export function TimeInput(props: InputProps) {
  const { text, onInput } = useDraft(props, localTime, (typed) => new Date(typed).toISOString());
  return (
    <input
      id={props.id}
      class="short"
      type="datetime-local"
      step={1}
      required={props.required}
      value={text}
      onInput={onInput}
    />
  );
}

export function ChoiceInput({ id, shape, value, onChange, required }: InputProps) {
  const chosen = shape.choices.findIndex((choice) => sameJson(choice.value, value));
  if (required && shape.choices.length <= 4) {
    return (
      <div class="row options" role="radiogroup" aria-labelledby={`${id}-label`}>
        {shape.choices.map((choice, i) => (
          <label key={i}>
            <input type="radio" name={id} required checked={i === chosen} onChange={() => onChange(choice.value)} />
            {visible(choice.label)}
          </label>
        ))}
      </div>
    );
  }
  return (
    <select
      id={id}
      class="short"
      required={required}
      value={chosen < 0 ? "" : String(chosen)}
      onChange={(event) => onChange(shape.choices[event.currentTarget.selectedIndex - 1]?.value)}
    >
      <option value="">{required ? "Choose…" : "Not set"}</option>
      {shape.choices.map((choice, i) => (
        <option key={i} value={String(i)}>
          {visible(choice.label)}
        </option>
      ))}
    </select>
  );
}
