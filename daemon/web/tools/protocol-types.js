// Prints the protocol's types for tsc, from an OpenRPC document. The page sees them as the global namespace `Api`.

import { readFileSync } from "node:fs";

/** @typedef {Record<string, any>} Schema */

const document = JSON.parse(readFileSync(process.argv[2], "utf8"));
/** @type {Schema[]} */
const methods = document.methods;

const types = Object.entries(document.components.schemas).map(([name, schema]) => `type ${name} = ${type(schema)};`);
const params = methods.map((method) => {
  /** @type {Schema[]} */
  const all = method.params;
  const fields = all.map((param) => field(param.name, param.required, param.schema));
  return `"${method.name}": ${fields.length > 0 ? `{ ${fields.join(" ")} }` : "Record<string, never>"};`;
});
const results = methods.map((method) => `"${method.name}": ${type(method.result.schema)};`);

console.log(`declare namespace Api {
${types.join("\n")}
interface Params {\n${params.join("\n")}\n}
interface Results {\n${results.join("\n")}\n}
}`);

/**
 * @param {Schema | boolean} schema
 * @returns {string}
 */
function type(schema) {
  if (typeof schema === "boolean") return "any";
  if (schema.$ref) return schema.$ref.split("/").pop();
  if ("const" in schema) return JSON.stringify(schema.const);
  if (schema.enum) return union(schema.enum.map((/** @type {unknown} */ value) => JSON.stringify(value)));

  const parts = (schema.allOf ?? []).map(type);
  const choices = schema.oneOf ?? schema.anyOf;
  if (choices) parts.push(union(choices.map(type)));
  if (schema.properties || (schema.type && parts.length === 0)) {
    parts.push(union([schema.type].flat().map((name) => basicType(name, schema))));
  }
  return parts.join(" & ") || "any";
}

/**
 * @param {string} name
 * @param {Schema} schema
 */
function basicType(name, schema) {
  if (name === "integer") return "number";
  if (name === "array") return `Array<${type(schema.items ?? true)}>`;
  if (name !== "object") return name;
  if (schema.additionalProperties) return `Record<string, ${type(schema.additionalProperties)}>`;
  const fields = Object.entries(schema.properties ?? {});
  return `{ ${fields.map(([key, value]) => field(key, schema.required?.includes(key), value)).join(" ")} }`;
}

/**
 * @param {string} name
 * @param {boolean} isRequired
 * @param {Schema} schema
 */
function field(name, isRequired, schema) {
  return `${JSON.stringify(name)}${isRequired ? "" : "?"}: ${type(schema)};`;
}

/**
 * The daemon leaves an empty field out, and never sends null.
 * @param {string[]} types
 */
function union(types) {
  return `(${types.filter((name) => name !== "null").join(" | ") || "never"})`;
}
