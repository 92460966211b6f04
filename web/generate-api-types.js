/** Writes src/api/types.ts from the service's OpenAPI description. With --check, fails if that file is stale. */

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const TYPES = new URL("src/api/types.ts", import.meta.url);
const python = process.env.MILSCOPE_PYTHON ?? "python";
const { components } = JSON.parse(execFileSync(python, ["-m", "milscope_service.openapi"]));

/** A field's title would become a type of its own, and tuples are spelled as in JSON Schema's draft 7. */
function simplified(schema) {
  return JSON.parse(JSON.stringify(schema).replaceAll("#/components/schemas/", "#/$defs/"), (key, value) => {
    if (key === "title" && typeof value === "string") return undefined;
    if (value?.$ref) return { $ref: value.$ref };
    return value?.prefixItems ? { ...value, items: value.prefixItems } : value;
  });
}

const $defs = simplified(components.schemas);
const text = await compile({ type: "object", $defs }, "Api", {
  additionalProperties: false,
  bannerComment: "// Generated from the service's OpenAPI description by `make api-types`. Do not edit.",
  ignoreMinAndMaxItems: true,
  style: { printWidth: 110 },
  unreachableDefinitions: true,
});
// The generator says of every type where it found it.
const types = text
  .replace(/( \*\n)? \* This interface was referenced by.*\n.*\n/g, "")
  .replaceAll("/**\n */\n", "")
  .replace("export interface Api {}\n", "");

if (!process.argv.includes("--check")) {
  writeFileSync(TYPES, types);
} else if (readFileSync(TYPES, "utf8") !== types) {
  console.error("web/src/api/types.ts is stale. Run `make api-types`.");
  process.exit(1);
}
