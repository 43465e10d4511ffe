import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ApiError, hasCode } from "../api/client";
import { visible, words } from "../lib/format";
import type { Loaded } from "../lib/load";
import { Button } from "./basics";
import { Icon, type IconName } from "./Icon";

export function Empty(props: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Notice(props: { tone?: "failed" | "paused" | "done"; children: ComponentChildren }) {
  return (
    <div class={`notice ${props.tone ?? ""}`} role={props.tone === "failed" ? "alert" : "status"}>
      {props.children}
    </div>
  );
}

/** The server's own messages are written for programmers, and name things by their IDs. */
function explain(error: Error): string {
  if (hasCode(error, "thread_busy")) return "The thread is busy with another run. Wait for that, or stop it.";
  if (hasCode(error, "invalid_answer")) return `This does not fit: ${error.message.replace(/^.*the question: /, "")}`;
  return error.message;
}

/** Faults are shown here only if the form has no field to show them by. */
export function ErrorNotice({ error }: { error?: Error }) {
  if (!error) return null;
  const faults = error instanceof ApiError ? error.faults : [];
  const sentences = faults.map(({ path, message }) => `${words(path.join(" › ")) || "This"} ${message}.`);
  return (
    <div class={`notice failed ${faults.length > 0 ? "faults" : ""}`} role="alert">
      {visible(sentences.join(" ") || explain(error))}
    </div>
  );
}

/** Shows what was loaded, or why it is not there. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = loaded;
  if (data !== undefined && !hasCode(error, "not_found")) return <>{children(data)}</>;
  if (!error) return <output class="loading">Loading…</output>;
  return (
    <Empty icon="warn" title={hasCode(error, "not_found") ? "Not found" : "This could not be loaded"}>
      <p role="alert">{visible(error.message)}</p>
      <Button onClick={loaded.reload}>Try again</Button>
    </Empty>
  );
}

const announced = "fermata:announce";

/** Tells of something whose own place on the page is about to go. */
export function announce(text: string): void {
  dispatchEvent(new CustomEvent(announced, { detail: text }));
}

export function Announcements() {
  const [text, setText] = useState("");
  useEffect(() => {
    let timer: number | undefined;
    const show = (event: Event) => {
      setText((event as CustomEvent<string>).detail);
      clearTimeout(timer);
      timer = setTimeout(() => setText(""), 8000);
    };
    addEventListener(announced, show);
    return () => removeEventListener(announced, show);
  }, []);
  return <output class="toast">{text}</output>;
}
