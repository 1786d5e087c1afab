// Folds a session's events into the items of its transcript. It draws nothing and calls nothing.

import { remark } from "./remarks.js";

/**
 * An item is replaced when it changes, so the screen draws only those that are new.
 * @typedef {{key: string, seq: number, isRewound?: boolean} & Content} Item
 * @typedef {Prompt | Reply | Call | Remark | End} Content
 * @typedef {{type: "prompt", text: string, attachments?: string[]}} Prompt
 * @typedef {{type: "reply", text: string, reasoning?: string}} Reply
 * @typedef {{type: "remark", tone: Tone, text: string, details?: string}} Remark
 * @typedef {{type: "end", event: EventOf<"turn.finished">}} End
 * @typedef {{type: "call", callId: string, title?: string, kind?: Api.ToolKind, subject?: string, path?: string,
 *   arguments?: unknown, turnId?: string, onlyAsks?: boolean, stage: "queued" | "asking" | "running" | "ended",
 *   startedAt?: string, agentId?: string, result?: EventOf<"tool.finished">}} Call
 */

/** How much of a running command's output is kept. */
const MAX_LIVE_OUTPUT = 8000;

/** A text that arrives in pieces. After a new subscription, its start arrives again. */
class Draft {
  text = "";
  #end = 0;

  /** @param {{offset: number, text: string}} piece `offset` counts UTF-8 bytes. */
  add({ offset, text }) {
    const bytes = new TextEncoder().encode(text);
    this.text += offset >= this.#end ? text : new TextDecoder().decode(bytes.subarray(this.#end - offset));
    this.#end = Math.max(this.#end, offset + bytes.length);
  }
}

export class Transcript {
  /** @type {Item[]} */
  items = [];
  /** The prompts that the model has not been given yet. @type {EventOf<"prompt.queued">[]} */
  queued = [];
  /** The reply under way. @type {{id: string, turnId?: string, text: Draft, reasoning: Draft} | undefined} */
  reply;
  /** The output of each call under way. @type {Map<string, Draft>} */
  outputs = new Map();
  /** Whether the last change to the files was an undo. */
  canRedo = false;

  /** @type {Api.Event[]} */
  #stored = [];
  /** The position of each call's item. @type {Map<string, number>} */
  #calls = new Map();
  /** @type {Map<string, EventOf<"approval.requested">>} */
  #requests = new Map();

  /** @param {number} start The `seq` after which the transcript begins. */
  constructor(start) {
    this.start = start;
  }

  get lastSeq() {
    return this.#stored.at(-1)?.seq ?? this.start;
  }

  /** @param {Api.Event} event */
  add(event) {
    if (event.seq) this.#stored.push(event);
    this.#followDrafts(event);
    this.#followQueue(event);
    this.#followMessages(event);
    this.#followCalls(event);
    this.#followRemarks(event);
  }

  /**
   * Returns the transcript that also has these events, which come just before its own.
   * @param {Api.Event[]} earlier
   */
  withEarlier(earlier) {
    const whole = new Transcript(this.start - earlier.length);
    for (const event of [...earlier, ...this.#stored]) whole.add(event);
    whole.reply = this.reply;
    whole.outputs = this.outputs;
    return whole;
  }

  /** @param {Api.Event} event */
  #followDrafts(event) {
    switch (event.type) {
      case "message.delta":
        if (this.reply?.id !== event.messageId) {
          this.reply = { id: event.messageId, turnId: event.turnId, text: new Draft(), reasoning: new Draft() };
        }
        this.reply[event.channel]?.add(event);
        break;
      case "tool.output": {
        const output = this.outputs.get(event.callId) ?? new Draft();
        output.add(event);
        output.text = output.text.slice(-MAX_LIVE_OUTPUT);
        this.outputs.set(event.callId, output);
        break;
      }
      case "tool.finished":
        this.outputs.delete(event.callId);
        break;
      case "message.assistant":
      case "message.discarded":
        this.reply = undefined;
        break;
      case "turn.recovered":
      case "turn.started":
        this.reply = undefined;
        this.outputs.clear();
        break;
    }
  }

  /** @param {Api.Event} event */
  #followQueue(event) {
    if (event.type === "prompt.queued") this.queued.push(event);
    if (event.type === "message.user") this.queued = this.queued.filter((one) => one.messageId !== event.messageId);
    if (event.type === "turn.finished") this.queued = this.queued.filter((one) => one.turnId !== event.turnId);
  }

  /** @param {Api.Event} event */
  #followMessages(event) {
    switch (event.type) {
      case "message.user":
        return this.#push(event, { type: "prompt", text: event.text, attachments: event.attachments });
      case "message.assistant":
        if (!event.text.trim() && !event.reasoning) return;
        return this.#push(event, { type: "reply", text: event.text, reasoning: event.reasoning });
      case "turn.finished":
        if (event.files) this.canRedo = false;
        // A queued turn that is withdrawn also finishes, while another turn's reply may be under way.
        if (this.reply?.turnId === event.turnId) this.reply = undefined;
        return this.#push(event, { type: "end", event });
      case "files.restored":
        this.canRedo = !event.redo;
        return;
      case "session.rewound":
        this.items = this.items.map((item) => (item.seq > event.toSeq ? { ...item, isRewound: true } : item));
    }
  }

  /** @param {Api.Event} event */
  #followCalls(event) {
    switch (event.type) {
      case "message.assistant":
        for (const call of event.toolCalls ?? []) this.#open(event, call);
        return;
      case "call.queued":
        return this.#open(event, { ...labelOf(event), onlyAsks: event.asks !== undefined });
      case "approval.requested":
        return this.#change(event.agentId ? "" : event.callId, { stage: "asking" });
      case "tool.started":
        if (!this.#calls.has(event.callId)) this.#open(event, labelOf(event));
        return this.#change(event.callId, { ...labelOf(event), stage: "running", startedAt: event.at });
      case "agent.started":
        return this.#change(event.callId, { agentId: event.agentId });
      case "tool.finished":
        // The call's start may lie before the transcript's.
        if (!this.#calls.has(event.callId)) this.#open(event, { callId: event.callId, title: event.name });
        this.#change(event.callId, { stage: "ended", result: event });
        return void this.#calls.delete(event.callId);
      case "turn.finished":
        // A call that was withdrawn with its turn gets no result.
        for (const [callId, position] of this.#calls) {
          if (/** @type {Call} */ (this.items[position]).turnId !== event.turnId) continue;
          this.#change(callId, { stage: "ended" });
          this.#calls.delete(callId);
        }
    }
  }

  /** @param {Api.Event} event */
  #followRemarks(event) {
    if (event.type === "approval.requested") this.#requests.set(event.approvalId, event);
    const said = remark(event, event.type === "approval.answered" ? this.#requests.get(event.approvalId) : undefined);
    if (said) this.#push(event, { type: "remark", ...said });
  }

  /**
   * @param {Api.Event} event
   * @param {Partial<Call> & {callId: string}} call
   */
  #open(event, call) {
    this.#calls.set(call.callId, this.items.length);
    this.#push(event, { ...call, type: "call", stage: "queued", turnId: event.turnId }, call.callId);
  }

  /**
   * @param {string} callId
   * @param {Partial<Call>} changes
   */
  #change(callId, changes) {
    const position = this.#calls.get(callId);
    if (position !== undefined) this.items[position] = /** @type {Item} */ ({ ...this.items[position], ...changes });
  }

  /**
   * @param {Api.Event} event
   * @param {Content} content
   * @param {string} [name] Tells the items of one event apart.
   */
  #push(event, content, name = content.type) {
    const key = `${event.seq ?? `live ${this.items.length}`} ${name}`;
    this.items.push({ ...content, key, seq: this.lastSeq });
  }
}

/** @param {EventOf<"call.queued" | "tool.started">} event */
function labelOf({ callId, title, kind, subject, path, arguments: given }) {
  return { callId, title, kind, subject, path, arguments: given };
}
