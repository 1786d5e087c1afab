// An editor on the official ACP SDK, which a test works by remote control: JSON-RPC lines on standard input, and a
// feed of all that the editor is told on standard output. It starts the agent that its arguments name, and exits
// with 1 at the first message from it that the protocol's schema forbids.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { Ajv2020 } from "ajv/dist/2020.js";

/** @type {{$defs: Record<string, Record<string, unknown>>}} */
const schema = JSON.parse(
  readFileSync(new URL("node_modules/@agentclientprotocol/sdk/schema/v1/schema.json", import.meta.url), "utf8"),
);
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(schema, "acp");

/** @param {object} message */
const print = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

/** @param {string} type @param {object} fields */
const report = (type, fields) => print({ params: { subscription: "editor", result: { type, ...fields } } });

/** The SDK forgives much that the schema does not. @param {string} method @param {RegExp} role @param {unknown} value */
function check(method, role, value) {
  const found = Object.entries(schema.$defs).find(([name, type]) => type["x-method"] === method && role.test(name));
  if (!found || !ajv.validate(`acp#/$defs/${found[0]}`, value)) {
    console.error(`${method} breaks the schema: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
    process.exit(1);
  }
}

const [program, ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
child.on("exit", (code) => report("exit", { code }));
const wire = acp.ndJsonStream(
  Writable.toWeb(child.stdin),
  /** @type {ReadableStream} */ (Readable.toWeb(child.stdout)),
);

/** The method of each request that was sent, by its id. @type {Map<unknown, string>} */
const sent = new Map();
/** @type {TransformStream<acp.AnyMessage, acp.AnyMessage>} */
const outgoing = new TransformStream({
  transform(message, next) {
    if ("method" in message && "id" in message) sent.set(message.id, message.method);
    next.enqueue(message);
  },
});
outgoing.readable.pipeTo(wire.writable).catch(() => {});
/** @type {TransformStream<acp.AnyMessage, acp.AnyMessage>} */
const incoming = new TransformStream({
  transform(message, next) {
    if ("method" in message) {
      check(message.method, /(Request|Notification)$/, message.params);
    } else {
      // A second answer to one request finds no method.
      const method = sent.get(message.id) ?? "an answer to nothing";
      if ("result" in message || !sent.has(message.id))
        check(method, /Response$/, "result" in message && message.result);
      sent.delete(message.id);
    }
    next.enqueue(message);
  },
});

/** Files that are open, by path. @type {Map<string, string>} */
const buffers = new Map();
/** The permission requests that are on the screen. @type {Map<unknown, (outcome: acp.RequestPermissionOutcome) => void>} */
const dialogs = new Map();

const { agent } = acp
  .client({ name: "test-editor" })
  .onNotification("session/update", ({ params }) => {
    report(params.update.sessionUpdate, { sessionId: params.sessionId, ...params.update });
  })
  .onRequest("session/request_permission", async ({ params, requestId, signal }) => {
    /** @type {Promise<acp.RequestPermissionOutcome>} */
    const chosen = new Promise((resolve) => dialogs.set(requestId, resolve));
    report("permission", { requestId, ...params });
    signal.addEventListener("abort", () => {
      if (dialogs.has(requestId)) report("withdrawn", { requestId });
      dialogs.get(requestId)?.({ outcome: "cancelled" });
    });
    const outcome = await chosen;
    dialogs.delete(requestId);
    return { outcome };
  })
  .onRequest("fs/read_text_file", ({ params }) => ({
    content: buffers.get(params.path) ?? readFileSync(params.path, "utf8"),
  }))
  .onRequest("fs/write_text_file", ({ params }) => {
    report("write", params);
    return {};
  })
  .connect({ readable: wire.readable.pipeThrough(incoming), writable: outgoing.writable });

/** @param {string} method @param {unknown} params */
const ask = (method, params) =>
  agent.request(method, params).then(
    (result) => ({ result }),
    (/** @type {acp.RequestError} */ { code, message }) => ({ error: { code, message } }),
  );

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  switch (method) {
    case "editor/begin":
      ask(params.method, params.params).then((answer) => report("answer", { id, ...answer }));
      break;
    case "editor/choose":
      dialogs.get(params.requestId)?.(params.outcome);
      break;
    case "editor/buffer":
      buffers.set(params.path, params.text);
      break;
    case "editor/quit":
      child.stdin.end();
      break;
    case "session/cancel":
      await agent.notify(method, params);
      break;
    case "editor/subscribe":
      print({ id, result: "editor" });
      continue;
    default:
      ask(method, params).then((answer) => print({ id, ...answer }));
      continue;
  }
  print({ id, result: id });
}
child.stdin.end();
