import { useCallback, useContext, useState } from "preact/hooks";
import { apiPath, hasCode, isSignedIn, signOut } from "../api/client";
import { Graphs } from "../api/graphs";
import type { ThreadPage } from "../api/types";
import { shortcuts, useShortcuts } from "../lib/keys";
import { useLoad } from "../lib/load";
import { link } from "../lib/route";
import { toggleTheme } from "../lib/theme";
import { Button, Dialog } from "../parts/basics";

function Help({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="facts">
        {shortcuts.map(([keys, meaning]) => (
          <div key={meaning}>
            <dt>
              {keys.map((key, i) => (
                <kbd key={i}>{key}</kbd>
              ))}
            </dt>
            <dd>{meaning}</dd>
          </div>
        ))}
      </dl>
      <p>
        <a href="NOTICES.txt">Third-party licences</a>
      </p>
    </Dialog>
  );
}

export function TopBar({ section }: { section: string }) {
  const readOnly = useContext(Graphs).length === 0;
  const [help, setHelp] = useState(false);
  useShortcuts(useCallback(() => setHelp(true), []));
  const inbox = useLoad<Pick<ThreadPage, "total">>(apiPath(["fermata", "inbox"], { limit: 1 }), { every: 3000 });
  const waiting = inbox.data?.total ?? 0;
  const place = (name: string) => ({
    href: link([name]),
    "aria-current": section === name ? ("page" as const) : undefined,
  });
  return (
    <header class="top">
      <div class="bar">
        <a class="brand" href={link([])} aria-label="Fermata">
          <img src="icon.svg" alt="" width={26} height={26} />
          <span>Fermata</span>
        </a>
        <nav aria-label="Sections">
          <a {...place("inbox")}>
            Inbox
            {waiting > 0 && <span class="count">{waiting > 99 ? "99+" : waiting}</span>}
          </a>
          <a {...place("threads")}>Threads</a>
          {!readOnly && <a {...place("graphs")}>Graphs</a>}
        </nav>
        {readOnly && <span class="badge">Read-only</span>}
        <span class="desktop">
          <Button icon="keyboard" label="Keyboard shortcuts" tone="quiet" onClick={() => setHelp(true)} />
        </span>
        <Button icon="theme" label="Switch between light and dark" tone="quiet" onClick={toggleTheme} />
        {isSignedIn() && <Button icon="leave" label="Sign out" tone="quiet" onClick={signOut} />}
      </div>
      {inbox.error && !hasCode(inbox.error, "unauthorized") && (
        <div class="offline" role="alert">
          {inbox.error.message} What you see may be out of date. Trying again…
        </div>
      )}
      {help && <Help onClose={() => setHelp(false)} />}
    </header>
  );
}
