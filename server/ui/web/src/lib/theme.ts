import { forGood } from "./storage";

const root = document.documentElement;

export function restoreTheme(): void {
  root.dataset.theme = forGood.get("theme") ?? "system";
}

/** Switching back to the system's own theme follows the system again. */
export function toggleTheme(): void {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "system" : other;
  forGood.set("theme", root.dataset.theme);
}
