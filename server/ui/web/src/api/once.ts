import { printJson } from "../lib/json";
import { forget, type Key, keep, kept } from "../lib/kept";
import { ApiError, hasCode, isUncertain, request } from "./client";

export type Post = <T>(path: string, body?: unknown) => Promise<T>;

/** An action whose outcome is not known yet. */
interface Attempt {
  intent: string;
  key: string;
  /** What was first sent to each path. A retry must be the same, though the first try may have changed the thread. */
  bodies: Record<string, unknown>;
}

const retryAfter = [400, 1600];

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** crypto.randomUUID is missing on a page that is served over plain HTTP. */
function newKey(): string {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(36)).join("-");
}

async function persist<T>(path: string, body: unknown, key: string): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await request<T>("POST", path, { body, key });
    } catch (error) {
      if (!isUncertain(error)) throw error;
      const wait = retryAfter[tries];
      const advice = "It is not known whether this arrived. It is safe to try again: it will not be done twice.";
      const message = `${(error as Error).message.replace(/\.?$/, ".")} ${advice}`;
      if (wait === undefined) throw new ApiError({ error: "unconfirmed", message }, true);
      await sleep(wait);
    }
  }
}

function slotOf(control: Key): Key {
  return ["unconfirmed", ...control];
}

/** Reports whether an action has been tried, and it is not known what came of it. */
export function isUnconfirmed(control: Key, intent: unknown): boolean {
  return kept<Attempt>(slotOf(control))?.intent === printJson(intent);
}

/**
 * Carries out one of the user's actions. Its requests have an idempotency key, which is
 * used again for the same intent at the same control until the server has said yes or no.
 */
export async function once<T>(control: Key, intent: unknown, work: (post: Post) => Promise<T>): Promise<T> {
  const slot = slotOf(control);
  const earlier = kept<Attempt>(slot);
  const attempt: Attempt =
    earlier?.intent === printJson(intent) ? earlier : { intent: printJson(intent), key: newKey(), bodies: {} };
  try {
    const result = await work((path, body) => {
      attempt.bodies[path] ??= body;
      keep(slot, attempt);
      return persist(path, attempt.bodies[path], attempt.key);
    });
    forget(slot);
    return result;
  } catch (error) {
    if (!isUncertain(error) && !hasCode(error, "unauthorized")) forget(slot);
    throw error;
  }
}
