import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Status } from "../api/types";
import { absolute, relative } from "../lib/format";
import { Icon, type IconName } from "./Icon";

interface ButtonProps {
  icon?: IconName;
  /** Names a button that shows only its icon. */
  label?: string;
  tone?: "primary" | "danger" | "quiet";
  disabled?: boolean;
  /** Without it, the button submits its form. */
  onClick?: () => void;
  children?: ComponentChildren;
}

export function Button({ icon, label, tone, children, ...rest }: ButtonProps) {
  return (
    <button
      type={rest.onClick ? "button" : "submit"}
      class={`button ${tone ?? ""}`}
      aria-label={label}
      title={label}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export const statusNames: Record<Status, string> = {
  paused: "Waiting",
  running: "Running",
  failed: "Failed",
  stopped: "Stopped",
  cancelled: "Cancelled",
  done: "Done",
};

export function StatusBadge({ status }: { status: Status }) {
  return <span class={`badge status ${status}`}>{statusNames[status]}</span>;
}

export function useNow(every: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), every);
    return () => clearInterval(timer);
  }, [every]);
  return Date.now();
}

export function When({ time }: { time: string }) {
  return (
    <time dateTime={time} title={absolute(time)}>
      {relative(time, useNow(30_000))}
    </time>
  );
}

export function Panel(props: {
  title: ComponentChildren;
  tools?: ComponentChildren;
  class?: string;
  children: ComponentChildren;
}) {
  return (
    <section class={`panel ${props.class ?? ""}`}>
      <header>
        <h2>{props.title}</h2>
        <div class="row">{props.tools}</div>
      </header>
      {props.children}
    </section>
  );
}

export function Dialog(props: { title: string; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClose}>
      <header>
        <h2>{props.title}</h2>
        <Button icon="close" label="Close" tone="quiet" onClick={props.onClose} />
      </header>
      {props.children}
    </dialog>
  );
}
