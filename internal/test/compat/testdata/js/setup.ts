// A client of the server that the Go test started.
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

export const { FERMATA_URL: apiUrl, FERMATA_API_KEY: apiKey } = process.env;

export type State = { log: string[]; __interrupt__?: { id: string; value: unknown }[] };

export const client = new Client<State>({ apiUrl, apiKey });

export const input = { log: ["in"] };

export const patience = { timeout: 60_000 };

export const say = (content: string) => ({ messages: [{ type: "human", content }] });

export const newThread = async () => (await client.threads.create()).thread_id;

/** Releases the thread's held node, or breaks its streams. */
export async function steer(action: "release" | "cut", thread: string) {
  assert.ok((await fetch(`${apiUrl}/test/${action}/${thread}`, { method: "POST" })).ok);
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export function only<T>(items: readonly T[] | null | undefined): T {
  assert.equal(items?.length, 1, `want one item, got ${JSON.stringify(items)}`);
  return items?.[0] as T;
}
