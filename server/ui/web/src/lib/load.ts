import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { request } from "../api/client";

export interface Loaded<T> {
  data?: T;
  /** Set beside the last good data when a refresh fails. */
  error?: Error;
  reload: () => void;
}

interface LoadOptions {
  /** Milliseconds between refreshes, while the page is visible. */
  every?: number;
  /** Refreshes whenever this changes. */
  version?: unknown;
}

const changed = "fermata:changed";

/** Has everything on the page read again, after the user has changed something. */
export function reloadAll(): void {
  dispatchEvent(new Event(changed));
}

/** Reads a path of the API. Refreshes never overlap, so a slow server is not piled on. */
export function useLoad<T>(path: string | undefined, { every, version }: LoadOptions = {}): Loaded<T> {
  const [result, setResult] = useState<{ path?: string; data?: T; error?: Error }>({});
  const refresh = useRef<(() => void) | undefined>(undefined);
  const reload = useCallback(() => refresh.current?.(), []);

  useEffect(() => {
    refresh.current?.();
  }, [version]);

  useEffect(() => {
    if (path === undefined) return;
    const abort = new AbortController();
    let busy = false;
    let again = false;
    const load = async () => {
      again = busy;
      if (busy) return;
      busy = true;
      try {
        const data = await request<T>("GET", path, { signal: abort.signal });
        if (!abort.signal.aborted) setResult({ path, data });
      } catch (error) {
        if (!abort.signal.aborted)
          setResult((last) => ({ ...(last.path === path && last), path, error: error as Error }));
      }
      busy = false;
      if (again && !abort.signal.aborted) load();
    };
    const poll = () => document.hidden || busy || load();
    const timer = every ? setInterval(poll, every) : undefined;
    if (every) document.addEventListener("visibilitychange", poll, { signal: abort.signal });
    addEventListener(changed, load, { signal: abort.signal });
    refresh.current = load;
    load();
    return () => {
      abort.abort();
      clearInterval(timer);
      refresh.current = undefined;
    };
  }, [path, every]);

  return result.path === path ? { ...result, reload } : { reload };
}

/** Runs what a button does, one at a time, and keeps its error for showing. */
export function useAction() {
  const [state, setState] = useState<{ busy?: boolean; error?: Error }>({});
  const running = useRef(false);
  async function run(work: () => Promise<unknown>) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({});
    } catch (error) {
      setState({ error: error as Error });
    }
    running.current = false;
    reloadAll();
  }
  return { ...state, run };
}
