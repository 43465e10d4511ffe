import type { Change } from "../../api/types";
import { visible } from "../../lib/format";
import type { Json } from "../../lib/json";
import { Some, Tree } from "../../parts/Value";

function Side({ kind, value }: { kind: "removed" | "added"; value: Json | undefined }) {
  if (value === undefined) return null;
  return (
    <div class={`side ${kind}`}>
      <span class="sign" role="img" aria-label={kind}>
        {kind === "added" ? "+" : "−"}
      </span>
      <Tree value={value} depth={2} />
    </div>
  );
}

export function Changes({ changes }: { changes: Change[] }) {
  if (changes.length === 0) return <p class="muted">The state is the same.</p>;
  return (
    <div class="stack changes">
      <Some items={changes}>
        {({ path, before, after }, i) => (
          <div key={i}>
            <code>{visible(path.join(" › "))}</code>
            <Side kind="removed" value={before} />
            <Side kind="added" value={after} />
          </div>
        )}
      </Some>
    </div>
  );
}
