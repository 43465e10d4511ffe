import { isObject, type Json, type JsonObject, member, printJson, withMember } from "../lib/json";

/** What a form makes of a JSON Schema. The server still checks the answer against all of it. */
export interface Shape {
  /** "json" is for a schema that no better control fits. */
  control: "choice" | "text" | "line" | "time" | "integer" | "number" | "null" | "object" | "list" | "json";
  schema: JsonObject;
  /** The schema that references start from. */
  root: JsonObject;
  choices: { value: Json; label: string }[];
  nullable: boolean;
}

/** The formats that browsers have an input for, with its type. */
export const lineTypes: Record<string, "date" | "email" | "url"> = { date: "date", email: "email", uri: "url" };

function follow(reference: string, root: JsonObject): Json | undefined {
  if (!/^#(\/|$)/.test(reference)) return undefined;
  let at: Json | undefined = root;
  for (const step of reference.split("/").slice(1)) {
    at = isObject(at) ? member(at, step.replaceAll("~1", "/").replaceAll("~0", "~")) : undefined;
  }
  return at;
}

function alternatives(schema: JsonObject): JsonObject[] {
  const list = schema.oneOf ?? schema.anyOf;
  return Array.isArray(list) ? list.filter(isObject) : [];
}

function choicesOf(schema: JsonObject, type: Json | undefined): Shape["choices"] {
  const choice = (value: Json, title?: Json) => {
    const label = title ?? (typeof value === "boolean" ? (value ? "Yes" : "No") : value);
    return { value, label: typeof label === "string" && label !== "" ? label : printJson(label) };
  };
  const options = alternatives(schema);
  if (Array.isArray(schema.enum)) return schema.enum.map((value) => choice(value));
  if (schema.const !== undefined) return [choice(schema.const)];
  if (options.length > 0 && options.every((option) => option.const !== undefined)) {
    return options.map((option) => choice(option.const ?? null, option.title));
  }
  return type === "boolean" ? [choice(true), choice(false)] : [];
}

function controlOf(schema: JsonObject, type: Json | undefined): Shape["control"] {
  if (type === "string" && schema.format === "date-time") return "time";
  if (type === "string") return member(lineTypes, String(schema.format)) ? "line" : "text";
  if (type === "integer" || type === "number" || type === "null") return type;
  if (type === "array" && isObject(schema.items)) return "list";
  return (type ?? "object") === "object" && isObject(schema.properties) ? "object" : "json";
}

export function shapeOf(given: Json | undefined, outer?: JsonObject): Shape {
  let schema = isObject(given) ? given : {};
  const root = outer && schema.$id === undefined ? outer : schema;
  let nullable = false;
  for (let hops = 0; hops < 16; hops++) {
    const { $ref, anyOf: _any, oneOf: _one, ...own } = schema;
    const options = alternatives(schema);
    const notNull = options.filter((option) => option.type !== "null");
    const next = typeof $ref === "string" ? follow($ref, root) : notNull.length === 1 ? notNull[0] : undefined;
    if (!isObject(next)) break;
    nullable ||= notNull.length < options.length;
    schema = { ...next, ...own };
  }
  const types = [schema.type].flat();
  const real = types.length > 1 ? types.filter((type) => type !== "null") : types;
  const type = real.length === 1 ? real[0] : "mixed";
  const choices = choicesOf(schema, type);
  const control = choices.length > 0 ? "choice" : controlOf(schema, type);
  return { control, schema, root, choices, nullable: nullable || real.length < types.length };
}

export interface Property {
  name: string;
  shape: Shape;
  required: boolean;
}

export function propertiesOf({ schema, root }: Shape): Property[] {
  const required = Array.isArray(schema.required) ? schema.required : [];
  return Object.entries(isObject(schema.properties) ? schema.properties : {}).map(([name, inner]) => {
    return { name, shape: shapeOf(inner, root), required: required.includes(name) };
  });
}

export function itemsOf({ schema, root }: Shape): Shape {
  return shapeOf(schema.items, root);
}

/** Fills in what was left blank and has an obvious empty value, since "" and [] are real answers. */
export function complete(shape: Shape, given: Json | undefined, depth = 0): Json {
  const value = given === undefined ? shape.schema.default : given;
  if (shape.control === "list") {
    return Array.isArray(value) ? value.map((item) => complete(itemsOf(shape), item ?? undefined, depth + 1)) : [];
  }
  if (value === undefined && (shape.nullable || depth > 32)) return null;
  if (shape.control !== "object" || value === null) return value ?? (shape.control === "text" ? "" : null);
  let object = isObject(value) ? value : {};
  for (const { name, shape: inner, required } of propertiesOf(shape)) {
    const own = member(object, name);
    if (required || own !== undefined) object = withMember(object, name, complete(inner, own, depth + 1));
  }
  return object;
}

/** Finds a null where the schema wants a scalar. Go would decode it as zero, with no error. */
export function strayNull(shape: Shape, value: Json): string[] | undefined {
  const { type, contentEncoding } = shape.schema;
  const isScalar = ["integer", "number", "boolean", "string"].includes(String(type)) && !contentEncoding;
  if (value === null && isScalar && !shape.nullable) return [];
  if (!Array.isArray(value) && !isObject(value)) return undefined;
  const { properties, additionalProperties, items } = shape.schema;
  for (const [name, inner] of Object.entries(value)) {
    const own = isObject(properties) ? member(properties, name) : undefined;
    const path = strayNull(shapeOf(Array.isArray(value) ? items : (own ?? additionalProperties), shape.root), inner);
    if (path) return [name, ...path];
  }
  return undefined;
}

/** Reports whether a field holds the messages of a conversation. */
export function isConversation(schema: Json | undefined): boolean {
  const names = propertiesOf(itemsOf(shapeOf(schema))).map((property) => property.name);
  return names.includes("role") && names.includes("tool_calls");
}
