import { isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";

/** JSON in which a number that JavaScript would round or respell keeps its text. */
export type Json = null | boolean | number | LosslessNumber | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function parseNumber(text: string): number | LosslessNumber {
  const number = Number(text);
  return String(number) === text ? number : new LosslessNumber(text);
}

export function parseJson(text: string): Json {
  return parse(text.replace(/^\uFEFF/, ""), null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue }) as Json;
}

export function printJson(value: unknown, indent?: number): string {
  return stringify(value, null, indent) ?? "";
}

export function isNumber(value: unknown): value is number | LosslessNumber {
  return typeof value === "number" || isLosslessNumber(value);
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isLosslessNumber(value);
}

/** Reads a member by a name that came from data, such as "constructor", without meeting the prototype. */
export function member<T>(object: Record<string, T> | undefined, key: string): T | undefined {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Returns a copy with one member set, or removed if the value is undefined. */
export function withMember(object: JsonObject, key: string, value: Json | undefined): JsonObject {
  if (value !== undefined) return { ...object, [key]: value };
  return Object.fromEntries(Object.entries(object).filter(([name]) => name !== key));
}

export function sameJson(a: Json | undefined, b: Json | undefined): boolean {
  return a === b || printJson(a) === printJson(b);
}
