import { parseJson, printJson } from "../lib/json";
import { type Query, queryString } from "../lib/route";
import { forTab } from "../lib/storage";
import type { Refusal } from "./types";

/** The page is at ui/ below the API, wherever that is mounted. */
const base = new URL("..", document.baseURI);
const storedAs = `credentials ${base.pathname}`;

let credentials: Record<string, string> = JSON.parse(forTab.get(storedAs) ?? "{}");

/** The event that says the server wants a key. */
export const unauthorized = "fermata:unauthorized";

export class ApiError extends Error {
  readonly code: string;

  constructor({ error, message }: Refusal) {
    super(message);
    this.code = error;
  }
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof ApiError && error.code === code;
}

export function apiPath(parts: string[], query: Query = {}): string {
  return parts.map(encodeURIComponent).join("/") + queryString(query);
}

async function refusalOf(response: Response): Promise<ApiError> {
  const body: Partial<Refusal> | null = await response.json().catch(() => null);
  return new ApiError({
    error: body?.error ?? "unknown",
    message: body?.message ?? `The server answered with status ${response.status}.`,
  });
}

export async function send(path: string, init: RequestInit): Promise<Response> {
  const headers = { ...credentials, ...init.headers };
  const response = await fetch(new URL(path, base), { ...init, headers }).catch(() => {
    throw new ApiError({ error: "unreachable", message: "The server cannot be reached." });
  });
  if (response.status === 401) dispatchEvent(new Event(unauthorized));
  if (!response.ok) throw await refusalOf(response);
  return response;
}

export async function request<T>(method: string, path: string, body?: object, signal?: AbortSignal): Promise<T> {
  const content = body && { body: printJson(body), headers: { "Content-Type": "application/json" } };
  const text = await (await send(path, { method, signal, ...content })).text();
  return (text.trim() ? parseJson(text) : undefined) as T;
}

/**
 * Keeps a key for this tab if the server takes it. The bearer form is tried
 * second, as it would displace the Basic credentials of a proxy in between.
 */
export async function signIn(key: string): Promise<void> {
  const forms: Record<string, string>[] = [{ "X-Api-Key": key }, { Authorization: `Bearer ${key}` }];
  for (const headers of /^[ -~]+$/.test(key) ? forms : []) {
    credentials = {};
    try {
      await send("info", { headers });
    } catch (error) {
      if (hasCode(error, "unauthorized")) continue;
      throw error;
    }
    credentials = headers;
    forTab.set(storedAs, JSON.stringify(headers));
    return;
  }
  throw new Error("The server does not accept this key.");
}

export function isSignedIn(): boolean {
  return Object.keys(credentials).length > 0;
}

export function signOut(): void {
  forTab.set(storedAs, undefined);
  location.reload();
}
