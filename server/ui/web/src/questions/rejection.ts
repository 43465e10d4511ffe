import { useMemo } from "preact/hooks";
import { ApiError } from "../api/client";
import type { Fault, Question } from "../api/types";
import { isNumber, isObject, type Json } from "../lib/json";

/** Go's error quotes the value that it could not decode, which finds its field. */
function faultsIn(value: Json | undefined, path: string[], why: string): Fault[] {
  if (Array.isArray(value) || isObject(value)) {
    return Object.entries(value).flatMap(([name, inner]) => faultsIn(inner, [...path, name], why));
  }
  if (isNumber(value) && why.includes(`number ${value} into`)) return [{ path, message: "is out of range" }];
  const quoted = typeof value === "string" && value !== "" && why.includes(JSON.stringify(value));
  return quoted ? [{ path, message: `could not be used: ${why}` }] : [];
}

/** Returns why a question is asked again, if it is because an answer met the schema and could not be decoded. */
export function useRejection({ rejected }: Question, previous: Json | undefined): Error | undefined {
  return useMemo(() => {
    if (!rejected) return undefined;
    const message = `The last answer could not be used: ${rejected}`;
    return new ApiError({ error: "rejected", message, faults: faultsIn(previous, [], rejected) });
  }, [rejected, previous]);
}
