import { parseJson, printJson } from "../lib/json";
import { forget, keep, kept } from "../lib/kept";
import { type Query, queryString } from "../lib/route";
import type { Fault, Refusal } from "./types";

/** The page is at ui/ below the API, wherever that is mounted. */
const base = new URL("..", document.baseURI);

/** How long a reply may take before it counts as lost. */
const patience = 30_000;

/** The event that says the server wants a key. */
export const unauthorized = "fermata:unauthorized";

export class ApiError extends Error {
  readonly code: string;
  readonly faults: Fault[];

  /** An error is uncertain if the request may have been carried out all the same. */
  constructor(
    { error, message, field, faults }: Refusal,
    readonly uncertain = false,
  ) {
    super(message);
    this.code = error;
    const reason = message.slice(message.indexOf(`"${field}": `) + `"${field}": `.length);
    const isAboutField = error === "invalid_state" && field;
    this.faults = faults ?? (isAboutField ? [{ path: field.split("."), message: `was refused: ${reason}` }] : []);
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

export function isUncertain(error: unknown): boolean {
  return error instanceof ApiError && error.uncertain;
}

/** A URL's path cannot hold the thread IDs "." and "..", so those go in its query. */
export function apiPath(parts: string[], query: Query = {}): string {
  const dots = parts.find((part) => part === "." || part === "..");
  const segments = parts.map((part) => (part === dots ? "-" : encodeURIComponent(part)));
  return segments.join("/") + queryString({ ...query, dots });
}

async function refusalOf(response: Response): Promise<ApiError> {
  const body: Partial<Refusal> | null = await response.json().catch(() => null);
  const fallback = { error: "unknown", message: `The server answered with status ${response.status}.` };
  return new ApiError({ ...fallback, ...body }, response.status >= 500);
}

function unreachable(): never {
  throw new ApiError({ error: "unreachable", message: "The server cannot be reached." }, true);
}

const credentials = ["credentials"];

export async function send(path: string, init: RequestInit): Promise<Response> {
  const headers = { ...kept<object>(credentials), ...init.headers };
  const response = await fetch(new URL(path, base), { ...init, headers }).catch(unreachable);
  if (response.status === 401) dispatchEvent(new Event(unauthorized));
  if (!response.ok) throw await refusalOf(response);
  return response;
}

interface RequestOptions {
  body?: unknown;
  /** The idempotency key. */
  key?: string;
  signal?: AbortSignal;
}

export async function request<T>(method: string, path: string, { body, key, signal }: RequestOptions = {}): Promise<T> {
  const response = await send(path, {
    method,
    body: body === undefined ? undefined : printJson(body),
    headers: {
      ...(body !== undefined && { "Content-Type": "application/json" }),
      ...(key && { "Idempotency-Key": key }),
    },
    signal: AbortSignal.any([AbortSignal.timeout(patience), ...(signal ? [signal] : [])]),
  });
  const text = await response.text().catch(unreachable);
  return (text.trim() ? parseJson(text) : undefined) as T;
}

/**
 * Keeps a key for this tab if the server takes it. The bearer form is tried
 * second, as it would displace the Basic credentials of a proxy in between.
 */
export async function signIn(key: string): Promise<void> {
  const forms: Record<string, string>[] = [{ "X-Api-Key": key }, { Authorization: `Bearer ${key}` }];
  forget(credentials);
  for (const headers of /^[ -~]+$/.test(key) ? forms : []) {
    try {
      await send("info", { headers });
    } catch (error) {
      if (hasCode(error, "unauthorized")) continue;
      throw error;
    }
    return keep(credentials, headers);
  }
  throw new Error("The server does not accept this key.");
}

export function isSignedIn(): boolean {
  return kept(credentials) !== undefined;
}

/** Drafts and answers go with the key, as the next person at this tab must not see them. */
export function signOut(): void {
  forget([]);
  location.reload();
}
