import type { Signal, Wait } from "../../api/types";
import { absolute, count, pathName, relative, visible } from "../../lib/format";
import { Button, Panel, useNow, When } from "../../parts/basics";
import { Icon } from "../../parts/Icon";
import { Text } from "../../parts/Text";
import { Some, Tree } from "../../parts/Value";
import type { ThreadView } from "./context";

function sentence({ topics = [], until, error }: Wait, now: number): string {
  const time = until && `${absolute(until)} (${relative(until, now)})`;
  if (error) return `failed, and tries again at ${time}.`;
  if (topics.length === 0) return time ? `waits until ${time}.` : "waits for work of its own.";
  return `waits for a signal on ${topics.map((topic) => `“${topic}”`).join(" or ")}${time ? `, until ${time}` : ""}.`;
}

/** Shows what a thread waits for, other than answers. */
export function Waits({ head: { waits = [] } }: ThreadView) {
  const now = useNow(5000);
  if (waits.length === 0) return null;
  return (
    <Panel title="Waiting for">
      <div class="stack">
        <Some items={waits}>
          {(wait, i) => (
            <div key={i} class="wait">
              <Icon name={wait.topics ? "inbox" : "clock"} />
              <div>
                <code>{visible(pathName(wait.path))}</code> {visible(sentence(wait, now))}
                {wait.error && <Text text={wait.error} />}
              </div>
            </div>
          )}
        </Some>
      </div>
    </Panel>
  );
}

function Unread({ signal: { topic, value, by, time, rejected } }: { signal: Signal }) {
  return (
    <div class="stack signal">
      <div class="row">
        <code>{visible(topic)}</code>
        <span class={`badge ${rejected ? "failed" : ""}`}>{rejected ? "Set aside" : "Unread"}</span>
        <small class="muted">
          {by && `from ${visible(by)} · `}
          <When time={time} />
        </small>
      </div>
      <Tree value={value} />
      {rejected && <small class="mistake">{visible(rejected)}</small>}
    </div>
  );
}

export function Signals({ head: { signals = [], unread = 0 }, graph, open }: ThreadView) {
  const canSend = graph?.topology.topics !== undefined;
  if (signals.length === 0 && !canSend) return null;
  const send = canSend && (
    <Button icon="inbox" onClick={() => open({ dialog: "signal" })}>
      Send a signal…
    </Button>
  );
  return (
    <Panel title="Signals" tools={send}>
      <div class="stack">
        {signals.length === 0 && <p class="muted">No unread signals.</p>}
        <Some items={signals}>{(signal, i) => <Unread key={i} signal={signal} />}</Some>
        {unread > signals.length && <p class="muted">And {count(unread - signals.length, "newer one")}.</p>}
      </div>
    </Panel>
  );
}
