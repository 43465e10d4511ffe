import { absolute, relative, visible } from "../lib/format";
import type { Json } from "../lib/json";
import { useNow } from "../parts/basics";
import { Icon } from "../parts/Icon";
import { consequence } from "./verdict";

export function Deadline({ deadline, fallback }: { deadline: string; fallback: Json }) {
  const now = useNow(5000);
  const left = Date.parse(deadline) - now;
  return (
    <div class={`deadline ${left < 3_600_000 ? "soon" : ""}`}>
      <Icon name="clock" />
      <strong>
        {left > 0 ? "Due" : "Was due"} {relative(deadline, now)}.
      </strong>
      <span>
        After {absolute(deadline)}, {visible(consequence(fallback, "is"))}.
      </span>
    </div>
  );
}
