import { count } from "../lib/format";
import { amend, go, numberIn, type Route } from "../lib/route";
import { Button } from "./basics";
import { Empty } from "./states";

export function offsetIn(route: Route, size: number): number {
  return Math.max(numberIn(route, "page") - 1, 0) * size;
}

export function Pager({ route, size, total }: { route: Route; size: number; total: number }) {
  const page = Math.max(numberIn(route, "page"), 1);
  const last = Math.max(Math.ceil(total / size), 1);
  if (last === 1 && page === 1) return null;
  if (page > last) {
    return (
      <Empty icon="list" title={`There is no page ${page.toLocaleString("en")}`}>
        <p>This list has {count(last, "page")}.</p>
        <a href={amend(route, { page: last })}>Go to the last page</a>
      </Empty>
    );
  }
  const to = (target: number, label: string) => (
    <Button
      disabled={target === page || target < 1 || target > last}
      onClick={() => go(amend(route, { page: target }))}
    >
      {label}
    </Button>
  );
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">
        Page {page.toLocaleString("en")} of {last.toLocaleString("en")}
      </span>
      {to(1, "First")}
      {to(page - 1, "Previous")}
      {to(page + 1, "Next")}
      {to(last, "Last")}
    </nav>
  );
}
