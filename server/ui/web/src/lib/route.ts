import { useEffect, useState } from "preact/hooks";

/** Every view is named by the URL's fragment, so links work under any path prefix. */
export interface Route {
  path: string[];
  query: URLSearchParams;
}

export type Query = Record<string, string | number | boolean | undefined>;

export function queryString(query: Query): string {
  const set = Object.entries(query).filter(([, value]) => value);
  return set.length > 0 ? `?${new URLSearchParams(set.map(([name, value]) => [name, String(value)]))}` : "";
}

export function link(path: string[], query: Query = {}): string {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

/** Links to the same view with some of its query changed. */
export function amend(route: Route, changes: Query): string {
  return link(route.path, { ...Object.fromEntries(route.query), ...changes });
}

export function go(href: string): void {
  location.hash = href;
}

/** Goes without adding to the browser's history. */
export function replace(href: string): void {
  history.replaceState(history.state, "", href);
  dispatchEvent(new Event("hashchange"));
}

/** Reads a whole number from the query. Anything else is 0. */
export function numberIn(route: Route, name: string): number {
  const text = route.query.get(name) ?? "";
  return /^\d{1,15}$/.test(text) ? Number(text) : 0;
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query.join("?")) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  const first = location.hash;
  useEffect(() => {
    const update = () => setRoute(current());
    if (location.hash !== first) update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Fermata`;
  }, [title]);
}
