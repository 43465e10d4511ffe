import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { hasCode } from "../api/client";
import { visible } from "../lib/format";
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

export function ErrorNotice({ error }: { error?: Error }) {
  return error ? <Notice tone="failed">{visible(error.message)}</Notice> : null;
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
