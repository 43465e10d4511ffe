import { type ComponentChildren, createContext } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { ApiError } from "../api/client";
import type { Fault } from "../api/types";
import type { Key } from "../lib/kept";

const noFaults: Fault[] = [];

/** What a form tells its fields: where its draft is kept, and what the server found wrong. */
export const FormContext = createContext<{ draft: Key; faults: Fault[] }>({ draft: [], faults: noFaults });

interface Props {
  onSubmit: () => void;
  /** Enter sends the form. Otherwise that takes Ctrl or ⌘ too, so nothing is sent half-written. */
  onEnter?: boolean;
  draft?: Key;
  error?: Error;
  class?: string;
  children: ComponentChildren;
}

function reveal(control: HTMLElement | null | undefined): void {
  control?.closest("details")?.setAttribute("open", "");
  control?.focus();
}

export function Form({ onSubmit, onEnter, draft = ["draft"], error, children, ...rest }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const faults = error instanceof ApiError ? error.faults : noFaults;
  useEffect(() => {
    if (faults.length > 0) reveal(form.current?.querySelector(":has(> .fault) :is(input, textarea, select)"));
  }, [faults]);

  // The fields show the browser's objections themselves, in place of its bubbles.
  function submit(event: Event) {
    event.preventDefault();
    if (form.current?.checkValidity()) onSubmit();
    else reveal(form.current?.querySelector(":invalid:not(fieldset)"));
  }
  function onKey(event: KeyboardEvent) {
    const inLine = event.target instanceof HTMLInputElement && event.target.type !== "file";
    if (event.key !== "Enter" || event.isComposing || !(inLine || event.target instanceof HTMLTextAreaElement)) return;
    const sends = event.ctrlKey || event.metaKey || (onEnter && !event.shiftKey);
    if (sends || inLine) event.preventDefault();
    if (sends && event.type === "keydown" && !form.current?.querySelector("[type=submit]:disabled"))
      form.current?.requestSubmit();
  }
  return (
    <form ref={form} class={rest.class ?? "stack"} noValidate onSubmit={submit} onKeyDown={onKey} onKeyPress={onKey}>
      <FormContext.Provider value={{ draft, faults }}>{children}</FormContext.Provider>
    </form>
  );
}
