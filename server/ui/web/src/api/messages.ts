import { isObject, type Json, type JsonObject, printJson } from "../lib/json";

export interface ToolCall {
  id: string;
  name: string;
  args?: string;
}

/** An llm.Image or an llm.File. Its data is base64. */
export type Attachment = {
  name?: string;
  url?: string;
  media_type?: string;
  data?: string;
};

/** A message as llm.Message stores it. */
export interface Message {
  id: string;
  role: "system" | "user" | "assistant" | "tool";
  name?: string;
  text?: string;
  images?: Attachment[];
  files?: Attachment[];
  reasoning?: { text?: string }[];
  tool_calls?: ToolCall[];
  call_id?: string;
  is_error?: boolean;
}

/** A message, or a chunk of one, as streams send it. */
export interface Streamed {
  type: string;
  id: string;
  name?: string;
  content: Json;
  status?: string;
  tool_call_id?: string;
  tool_calls?: { id: string; name: string; args: Json }[];
  tool_call_chunks?: { index: number; id?: string; name?: string; args: string }[];
  additional_kwargs?: { reasoning_content?: string };
  response_metadata?: { fermata?: { discard?: boolean } };
}

const roles: Record<string, Message["role"]> = { human: "user", system: "system", tool: "tool" };

/** Returns what a message becomes with one more piece. */
export function grow(before: Message | undefined, piece: Streamed): Message {
  const calls = before?.tool_calls?.slice() ?? [];
  for (const { id, name, args } of piece.tool_calls ?? []) calls.push({ id, name, args: printJson(args) });
  for (const { index, id, name, args } of piece.tool_call_chunks ?? []) {
    const call = calls[index];
    calls[index] = { id: id ?? call?.id ?? "", name: name ?? call?.name ?? "", args: (call?.args ?? "") + args };
  }
  return {
    id: piece.id,
    role: roles[piece.type] ?? "assistant",
    name: piece.name ?? before?.name,
    text: (before?.text ?? "") + (typeof piece.content === "string" ? piece.content : ""),
    reasoning: [{ text: (before?.reasoning?.[0]?.text ?? "") + (piece.additional_kwargs?.reasoning_content ?? "") }],
    tool_calls: Array.from(calls, (call) => call ?? { id: "", name: "" }),
    call_id: piece.tool_call_id,
    is_error: piece.status === "error",
  };
}

function hasShape(value: Json | undefined, required: string[], optional: string[]): value is JsonObject {
  if (!isObject(value)) return false;
  const isText = (name: string) => typeof value[name] === "string";
  return required.every(isText) && optional.every((name) => isText(name) || value[name] === undefined);
}

function isListOf(value: Json | undefined, required: string[], optional: string[]): boolean {
  return value === undefined || (Array.isArray(value) && value.every((item) => hasShape(item, required, optional)));
}

const attachment = ["name", "url", "media_type", "data"];

function isMessage(value: Json | undefined): boolean {
  return (
    hasShape(value, ["role"], ["id", "name", "text", "call_id"]) &&
    ["system", "user", "assistant", "tool"].includes(String(value.role)) &&
    isListOf(value.tool_calls, ["id", "name"], ["args"]) &&
    isListOf(value.reasoning, [], ["text"]) &&
    isListOf(value.images, [], attachment) &&
    isListOf(value.files, [], attachment)
  );
}

/** Reports whether a message is the result of a call that a gate turned down. */
export function isRejection(result: Message | undefined): boolean {
  return result?.is_error === true && result.text?.startsWith("This call was rejected") === true;
}

/** Returns the arguments that a call ran with, if a person changed them at a gate. Its result starts by saying so. */
export function changedArguments(result: Message | undefined): string | undefined {
  return /^A person changed the arguments to (.*)\.\n/.exec(result?.text ?? "")?.[1];
}

export function asMessage(value: Json | undefined): Message | undefined {
  return isMessage(value) ? (value as unknown as Message) : undefined;
}

/** Returns a field's messages, or undefined if it holds anything else. */
export function messagesIn(value: Json | undefined): Message[] | undefined {
  return Array.isArray(value) && value.length > 0 && value.every(isMessage)
    ? (value as unknown as Message[])
    : undefined;
}
