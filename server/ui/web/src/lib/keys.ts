import { useLayoutEffect } from "preact/hooks";
import { go, link } from "./route";

export const shortcuts: [keys: string[], meaning: string][] = [
  [["g", "i"], "Go to the inbox"],
  [["g", "t"], "Go to the threads"],
  [["g", "g"], "Go to the graphs"],
  [["1–5"], "Switch between a thread’s views"],
  [["j"], "Next row"],
  [["k"], "Previous row"],
  [["Enter"], "Open the row"],
  [["Ctrl", "Enter"], "Send the form that you are in"],
  [["/"], "Find a thread"],
  [["?"], "Show these shortcuts"],
];

const places: Record<string, string> = { i: "inbox", t: "threads", g: "graphs" };

function moveFocus(by: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  let at = rows.findIndex((row) => row.contains(document.activeElement));
  if (at < 0) at = rows.findIndex((row) => row.ariaCurrent === "true");
  rows[at < 0 ? 0 : at + by]?.focus();
}

function isTyping({ target }: KeyboardEvent): boolean {
  return target instanceof Element && target.closest("input, textarea, select, dialog") !== null;
}

export function useShortcuts(showHelp: () => void): void {
  useLayoutEffect(() => {
    let afterG = false;
    const onKey = (event: KeyboardEvent) => {
      if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
      const { key } = event;
      const place = afterG ? places[key] : undefined;
      afterG = key === "g" && !place;
      if (place) go(link([place]));
      else if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
      else if (key === "/") document.querySelector<HTMLElement>("input[type=search]")?.focus();
      else if (key === "?") showHelp();
      else if (/^[1-5]$/.test(key)) document.querySelectorAll<HTMLElement>(".tabs a")[Number(key) - 1]?.click();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [showHelp]);
}
