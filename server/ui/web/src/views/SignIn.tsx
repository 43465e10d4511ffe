import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { signIn } from "../api/client";
import { Form } from "../forms/Form";
import { useAction } from "../lib/load";
import { useTitle } from "../lib/route";
import { Button } from "../parts/basics";
import { ErrorNotice } from "../parts/states";

export function SignIn({ onDone }: { onDone: () => void }) {
  useTitle("Sign in");
  const [key, setKey] = useState("");
  const { busy, error, run } = useAction();
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);
  return (
    <main class="sign-in panel">
      <Form onEnter onSubmit={() => run(() => signIn(key.trim()).then(onDone))}>
        <img src="icon.svg" alt="" width={40} height={40} />
        <h1>Sign in to Fermata</h1>
        <div class="field">
          <label for="key">API key or access token</label>
          <input
            ref={input}
            id="key"
            type="password"
            autoComplete="current-password"
            required
            value={key}
            onInput={(event) => setKey(event.currentTarget.value)}
          />
          <small class="muted">Whoever runs this server can give you one. It is kept until you close this tab.</small>
        </div>
        <ErrorNotice error={error} />
        <Button tone="primary" disabled={busy}>
          Sign in
        </Button>
      </Form>
    </main>
  );
}
