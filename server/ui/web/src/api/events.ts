import { type Json, parseJson } from "../lib/json";
import { apiPath, send } from "./client";
import type { Run } from "./types";

export interface RunEvent {
  name: string;
  /** The nodes that lead to the subgraph that it came from. */
  within: string[];
  data: Json;
}

function parseFrame(frame: string): RunEvent | undefined {
  const field = (name: string) =>
    frame
      .split("\n")
      .find((line) => line.startsWith(`${name}: `))
      ?.slice(name.length + 2);
  const data = field("data");
  if (data === undefined) return undefined;
  const [name = "", ...namespace] = (field("event") ?? "").split("|");
  return { name, within: namespace.map((hop) => hop.slice(0, hop.lastIndexOf(":"))), data: parseJson(data) };
}

/** Yields a run's events from its first. EventSource is of no use, as it cannot send a key in a header. */
export async function* runEvents(
  run: Pick<Run, "thread_id" | "run_id">,
  signal?: AbortSignal,
): AsyncGenerator<RunEvent> {
  const path = apiPath(["threads", run.thread_id, "runs", run.run_id, "stream"]);
  const { body } = await send(path, { headers: { "Last-Event-ID": "-1" }, signal });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const frames = (rest + piece.value).split("\n\n");
      rest = frames.pop() ?? "";
      yield* frames.flatMap((frame) => parseFrame(frame) ?? []);
    }
  } finally {
    reader.cancel().catch(() => undefined);
  }
}
