import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { isZeroTime, visible } from "../lib/format";
import { isNumber, type Json, member, parseJson, parseNumber, printJson, sameJson } from "../lib/json";
import { useKept } from "../lib/kept";
import { Button } from "../parts/basics";
import { FormContext } from "./Form";
import { lineTypes, type Shape } from "./schema";

export interface InputProps {
  id: string;
  /** Leads to the value, from the whole that the form sends. */
  path: string[];
  shape: Shape;
  /** Undefined is a blank. */
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
  required: boolean;
}

/** A textarea makes every line end "\n". This puts back those of the text that was edited. */
function withLineEnds(before: string, typed: string): string {
  if (!before.includes("\r")) return typed;
  const units = before.match(/\r\n|./gs) ?? [];
  const same = (unit: string | undefined, character: string | undefined) =>
    (unit?.startsWith("\r") ? "\n" : unit) === character;
  const most = Math.min(units.length, typed.length);
  let [head, tail] = [0, 0];
  while (head < most && same(units[head], typed[head])) head++;
  while (head + tail < most && same(units.at(-1 - tail), typed.at(-1 - tail))) tail++;
  const added = typed.slice(head, typed.length - tail).replaceAll("\n", before.includes("\r\n") ? "\r\n" : "\n");
  return units.slice(0, head).join("") + added + units.slice(units.length - tail).join("");
}

export function TextInput({ id, shape, value, onChange, required }: InputProps) {
  const text = typeof value === "string" ? value : "";
  const { minLength } = shape.schema;
  return (
    <textarea
      id={id}
      rows={Math.min(text.split("\n").length, 12)}
      value={text.replace(/\r\n?/g, "\n")}
      aria-required={required}
      required={required && typeof minLength === "number" && minLength > 0}
      onInput={(event) => onChange(withLineEnds(text, event.currentTarget.value) || (required ? "" : undefined))}
    />
  );
}

export function LineInput({ id, shape, value, onChange, required }: InputProps) {
  const type = member(lineTypes, String(shape.schema.format));
  return (
    <input
      id={id}
      type={type as "text"}
      class={type === "date" ? "short" : undefined}
      required={required}
      value={typeof value === "string" ? value : ""}
      onInput={(event) => onChange(event.currentTarget.value || (required ? "" : undefined))}
    />
  );
}

/** Holds what is being typed, which may not be a value yet. A mistake keeps the form from being sent. */
function useTyped<E extends HTMLInputElement | HTMLTextAreaElement>(
  { path, value, onChange }: InputProps,
  print: (value: Json) => string,
  parse: (text: string) => Json,
) {
  const [wrong, setWrong] = useKept<{ text: string; why: string }>([
    ...useContext(FormContext).draft,
    "wrong",
    ...path,
  ]);
  const [right, setRight] = useState(() => (value === undefined ? "" : print(value)));
  const ref = useRef<E>(null);
  useLayoutEffect(() => ref.current?.setCustomValidity(wrong?.why ?? ""), [wrong]);
  function type(text: string) {
    try {
      onChange(text.trim() === "" ? undefined : parse(text));
      setRight(text);
      setWrong(undefined);
    } catch (error) {
      setWrong({ text, why: (error as Error).message });
    }
  }
  const bound = { ref, value: wrong?.text ?? right, onInput: () => type(ref.current?.value ?? "") };
  return { bound, type, mistake: wrong && <small class="mistake">{wrong.why}</small> };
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

/** A text input, because one of type number rounds what it holds. A phone's keypad may lack a minus. */
export function NumberInput(props: InputProps) {
  const { control, schema } = props.shape;
  const print = (value: Json) => (isNumber(value) ? String(value) : "");
  const { bound, type, mistake } = useTyped<HTMLInputElement>(props, print, (typed) =>
    readNumber(typed, control === "integer"),
  );
  const signed = !isNumber(schema.minimum) || String(schema.minimum).startsWith("-");
  return (
    <>
      <input
        id={props.id}
        class="short"
        inputMode={control === "integer" ? "numeric" : "decimal"}
        autoComplete="off"
        required={props.required}
        {...bound}
      />
      {signed && (
        <span class="sign-key">
          <Button label="Change the sign" onClick={() => type(`-${bound.value}`.replace("--", ""))}>
            ±
          </Button>
        </span>
      )}
      {mistake}
    </>
  );
}

export function JsonInput(props: InputProps) {
  const { bound, mistake } = useTyped<HTMLTextAreaElement>(props, (value) => printJson(value, 2), parseJson);
  return (
    <>
      <textarea
        id={props.id}
        class="code"
        placeholder="JSON"
        spellcheck={false}
        rows={Math.min(bound.value.split("\n").length, 14)}
        required={props.required}
        {...bound}
      />
      {mistake}
    </>
  );
}

function localTime(value: Json): string {
  const date = new Date(typeof value === "string" ? value : Number.NaN);
  if (Number.isNaN(date.getTime()) || isZeroTime(value)) return "";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

export function TimeInput(props: InputProps) {
  const { bound } = useTyped<HTMLInputElement>(props, localTime, (typed) => new Date(typed).toISOString());
  const required = props.required && !isZeroTime(props.value);
  return <input id={props.id} class="short" type="datetime-local" step={1} required={required} {...bound} />;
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
