import { itemsOf, propertiesOf, type Shape, shapeOf } from "../forms/schema";
import { isObject, type Json } from "../lib/json";

/** A tool call that waits for a decision. */
export interface Request {
  name: string;
  args: Json;
  description: string;
  allowed: string[];
}

/** Reads a question in the shape {action_requests, review_configs}, or returns undefined. */
export function requestsIn(question: Json): Request[] | undefined {
  if (!isObject(question)) return undefined;
  const { action_requests: actions, review_configs: configs } = question;
  if (!Array.isArray(actions) || !Array.isArray(configs) || actions.length === 0) return undefined;
  const requests: Request[] = [];
  for (const action of actions) {
    if (!isObject(action) || typeof action.name !== "string") return undefined;
    const allowed = configs.filter(isObject).find((config) => config.action_name === action.name)?.allowed_decisions;
    requests.push({
      name: action.name,
      args: action.args ?? {},
      description: typeof action.description === "string" ? action.description : "",
      allowed: Array.isArray(allowed) ? allowed.map(String) : ["approve", "reject"],
    });
  }
  return requests;
}

/** Finds the schema of a tool's arguments inside that of the answer. */
export function argumentShape(answerSchema: Json | undefined): Shape {
  const inside = (shape: Shape, name: string) =>
    propertiesOf(shape).find((property) => property.name === name)?.shape ?? shapeOf({});
  return inside(inside(itemsOf(inside(shapeOf(answerSchema), "decisions")), "edited_action"), "args");
}

/** What was decided about one request. */
export interface Choice {
  type: string;
  /** The arguments that it is to run with, if they were changed. */
  args?: Json;
  reason?: string;
}

/** Reads an answer in the shape {decisions}, or returns undefined. */
export function choicesIn(answer: Json | undefined): Choice[] | undefined {
  const decisions = isObject(answer) ? answer.decisions : undefined;
  if (!Array.isArray(decisions) || decisions.length === 0 || !decisions.every(isObject)) return undefined;
  return decisions.map(({ type, edited_action: edited, message }) => ({
    type: String(type),
    args: type === "edit" && isObject(edited) ? edited.args : undefined,
    reason: typeof message === "string" ? message : undefined,
  }));
}
