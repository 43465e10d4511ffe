import { useLayoutEffect, useRef } from "preact/hooks";
import { link, type Route } from "./route";

/** How far each entry of the browser's history was scrolled. An entry's state is its name here. */
const positions = new Map<unknown, number>();

/** A view is short until it has loaded, so this keeps trying as the page grows. It returns what stops it. */
function returnTo(top: number): () => void {
  const growth = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= top - 1) stop();
  });
  const listening = new AbortController();
  const stop = () => {
    growth.disconnect();
    listening.abort();
  };
  for (const event of ["wheel", "pointerdown", "keydown"]) addEventListener(event, stop, { signal: listening.signal });
  growth.observe(document.body);
  return stop;
}

/** Starts a new view at its top, and one that the user goes back to where it was left. */
export function useScrollMemory(route: Route): void {
  const view = link(route.path, { page: route.query.get("page") ?? "" });
  const last = useRef({ view, entry: history.state as unknown });
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    const note = () => positions.set(history.state, scrollY);
    addEventListener("scroll", note);
    return () => removeEventListener("scroll", note);
  }, []);
  useLayoutEffect(() => {
    if (history.state === null) history.replaceState(Math.random(), "");
    const before = last.current;
    last.current = { view, entry: history.state };
    const top = before.entry === history.state ? undefined : positions.get(history.state);
    if (top !== undefined) return returnTo(top);
    if (before.view !== view) scrollTo(0, 0);
    else positions.set(history.state, scrollY);
  }, [route]);
}

/** Returns a ref that brings its element into view whenever what is chosen changes to something. */
export function useReveal<T extends HTMLElement>(chosen: unknown) {
  const element = useRef<T>(null);
  useLayoutEffect(() => {
    if (chosen) element.current?.scrollIntoView({ block: "nearest" });
  }, [chosen]);
  return element;
}
