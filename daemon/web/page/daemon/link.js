// JSON-RPC on one WebSocket. A link that has closed is never used again.

/** The code of a call that got no answer. The daemon's own codes are never zero. */
export const NO_CONNECTION = 0;
export const NOT_FOUND = 1001;
export const CONFLICT = 1002;

export class RpcError extends Error {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @typedef {(params: {result?: Api.Event, error?: unknown}) => void} Listener */

export class Link {
  #socket;
  #onClose;
  #lastId = 0;
  #isOpen = true;
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: RpcError) => void}>} */
  #requests = new Map();
  /** The listener of each subscription, by the subscription's id. @type {Map<string, Listener>} */
  listeners = new Map();
  /** How many messages have arrived. */
  received = 0;

  /**
   * @param {WebSocket} socket An open socket.
   * @param {() => void} onClose
   */
  constructor(socket, onClose) {
    this.#socket = socket;
    this.#onClose = onClose;
    socket.onmessage = (message) => this.#receive(JSON.parse(message.data));
    socket.onclose = () => this.close();
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  request(method, params) {
    if (!this.#isOpen) return Promise.reject(lost());
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return new Promise((resolve, reject) => this.#requests.set(id, { resolve, reject }));
  }

  /** Gives the link up at once. A dead socket may take minutes to report that it has closed. */
  close() {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#socket.onmessage = null;
    this.#socket.close();
    this.#onClose();
    for (const request of this.#requests.values()) request.reject(lost());
  }

  /** @param {any} message */
  #receive(message) {
    this.received += 1;
    if (message.method) return this.listeners.get(message.params?.subscription)?.(message.params);
    const request = this.#requests.get(message.id);
    this.#requests.delete(message.id);
    if (message.error) request?.reject(new RpcError(message.error.code, message.error.message));
    else request?.resolve(message.result);
  }
}

/**
 * @param {unknown} error
 * @param {number} code
 */
export function hasCode(error, code) {
  return error instanceof RpcError && error.code === code;
}

function lost() {
  return new RpcError(NO_CONNECTION, "The connection was lost before the daemon answered.");
}
